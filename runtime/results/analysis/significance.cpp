#include "runtime/results/analysis/significance.hpp"

#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/SpecialFunctions>

namespace famc {
namespace {

/// The values that are numbers, increasing, each with its place.
template <class Value>
std::vector<std::pair<Value, std::size_t>> in_order(std::span<const Value> values) {
  std::vector<std::pair<Value, std::size_t>> order;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) order.emplace_back(values[i], i);
  }
  std::ranges::sort(order);
  return order;
}

}  // namespace

std::vector<double> normal_scores(std::span<const float> values) {
  const auto order = in_order(values);
  std::vector<double> scores(values.size(), NAN);
  for (std::size_t first = 0, beyond = 0; first < order.size(); first = beyond) {
    while (beyond < order.size() && order[beyond].first == order[first].first) ++beyond;
    const double score =
        Eigen::numext::ndtri(static_cast<double>(first + beyond) / 2 / static_cast<double>(order.size()));
    for (std::size_t i = first; i < beyond; ++i) scores[order[i].second] = score;
  }
  return scores;
}

double f_test(double r2, double predictors, double freedom) {
  // A p of 0 would have no logarithm, and spreadsheets read nothing below the smallest normal number.
  return std::max(Eigen::numext::betainc(freedom / 2, predictors / 2, std::clamp(1 - r2, 0.0, 1.0)), 1e-300);
}

std::vector<double> false_discovery_rates(const std::vector<double>& p) {
  const auto order = in_order(std::span(p));
  std::vector<double> rates(p.size(), NAN);
  double least = 1;
  for (std::size_t rank = order.size(); rank > 0; --rank) {
    const auto [value, place] = order[rank - 1];
    rates[place] = least =
        std::min(least, value * static_cast<double>(order.size()) / static_cast<double>(rank));
  }
  return rates;
}

}  // namespace famc
