#include "runtime/results/analysis/variance.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/infer/decompose/eigen.hpp"

namespace famc {
namespace {

Matrix centre_columns(Matrix a) {
  std::vector<double> sums(a.columns);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t k = 0; k < a.columns; ++k) sums[k] += a[row][k];
  }
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t k = 0; k < a.columns; ++k) {
      a[row][k] = static_cast<float>(a[row][k] - (sums[k] / static_cast<double>(a.rows)));
    }
  }
  return a;
}

/// What the rows at which each feature is missing add to the sums over all rows.
struct HoleSums {
  Matrix scores;                    ///< features by factors
  Matrix squares;                   ///< of the scores, likewise
  std::vector<double> predictions;  ///< squared, for each feature
};

void add_holes(const CentredRun& run, const Matrix& scores, const Matrix& loadings, HoleSums& sums) {
  constexpr std::int64_t strip_width = 512;
#pragma omp parallel for schedule(dynamic) if (loadings.rows > strip_width)
  for (std::int64_t left = 0; left < loadings.rows; left += strip_width) {
    for (std::int64_t i = 0; i < std::ssize(run.holes); ++i) {
      const std::span<const std::int64_t> holes = run.holes[i];
      const std::int64_t first = holes.empty() ? 0 : holes[0] / loadings.rows * loadings.rows;
      for (auto at = std::ranges::lower_bound(holes, first + left);
           at != holes.end() && *at < first + left + strip_width; ++at) {
        const std::int64_t feature = *at - first;
        const float* score = scores[run.first + i];
        const float* loading = loadings[feature];
        float* total = sums.scores[feature];
        float* square = sums.squares[feature];
        float prediction = 0;
#pragma omp simd reduction(+ : prediction)
        for (std::int64_t k = 0; k < scores.stride; ++k) {
          total[k] += score[k];
          square[k] += score[k] * score[k];
          prediction += score[k] * loading[k];
        }
        sums.predictions[feature] += static_cast<double>(prediction) * prediction;
      }
    }
  }
}

}  // namespace

SumsOfSquares& SumsOfSquares::operator+=(const SumsOfSquares& other) {
  data += other.data;
  explained += other.explained;
  rows += other.rows;
  columns = other.columns;
  for (const auto member : {&SumsOfSquares::explained_by_factor, &SumsOfSquares::predicted_by_factor,
                            &SumsOfSquares::signal_by_factor}) {
    std::vector<double>& sums = this->*member;
    sums.resize((other.*member).size());
    std::ranges::transform(sums, other.*member, sums.begin(), std::plus());
  }
  // Groups have the same loadings, so each feature's signals are in proportion and their lengths add.
  squared_signal_by_factor.resize(signal_by_factor.size());
  for (std::size_t k = 0; k < signal_by_factor.size(); ++k) {
    double& square = squared_signal_by_factor[k];
    square = std::pow(std::sqrt(square) + std::sqrt(other.squared_signal_by_factor[k]), 2);
  }
  return *this;
}

VarianceExplained SumsOfSquares::shares() const {
  const auto share = [&](double part) { return data > 0 ? part / data : 0; };
  VarianceExplained result{share(explained), explained_by_factor};
  for (double& part : result.per_factor) part = share(part);
  return result;
}

bool SumsOfSquares::is_active(std::size_t factor) const {
  constexpr double least_share = 1e-4;
  const double signal = signal_by_factor[factor];
  if (!(signal > 0) || predicted_by_factor[factor] < least_share * data) return false;
  // The largest squared singular value of unit noise, over as many features as the factor in effect uses.
  // Loadings fitted to noise are Normal, and this ratio is then a third of their number.
  const double features = std::min(3 * signal * signal / squared_signal_by_factor[factor], columns);
  return signal > std::pow(std::sqrt(rows) + std::sqrt(features), 2);
}

SumsOfSquares sums_of_squares(const Centred& group, const Matrix& scores, const Matrix& loadings,
                              const Matrix& units, std::optional<double> largest_slope) {
  const std::int64_t factors = scores.columns;
  const std::vector<double> zeros(factors);
  SumsOfSquares sums{
      0, 0, zeros, zeros, zeros, zeros, std::ranges::max(group.counts), static_cast<double>(group.columns)};
  if (group.rows.empty()) return sums;
  const Matrix centred = centre_columns(select_rows(scores, group.rows));
  const Small products = gram(centred);
  const Matrix with_data = multiply_transposed(group, centred);
  const Matrix with_predictions = multiply(loadings, products);
  HoleSums holes{Matrix(loadings.rows, factors), Matrix(loadings.rows, factors),
                 std::vector<double>(loadings.rows)};
  if (std::ranges::min(group.counts) < static_cast<double>(group.rows.size()))
    group.for_each([&](const CentredRun& run) { add_holes(run, centred, loadings, holes); });

  const auto slope_of = [&](double cross, double square) {
    return !largest_slope ? 1 : square > 0 ? std::clamp(cross / square, 0.0, *largest_slope) : 0;
  };
  std::vector<double> squares(factors);
  for (std::int64_t feature = 0; feature < group.columns; ++feature) {
    if (group.counts[feature] < 2) continue;
    const double per_entry = 1 / group.counts[feature];
    const float* loading = loadings[feature];
    double cross = 0;
    double square = -holes.predictions[feature];
    double total = 0;
    for (std::int64_t k = 0; k < factors; ++k) {
      cross += static_cast<double>(loading[k]) * with_data[feature][k];
      square += static_cast<double>(loading[k]) * with_predictions[feature][k];
      squares[k] = products(k, k);
      // The scores add up to zero over all rows, so the observed rows' sum is minus the holes'.
      const double missing = holes.scores[feature][k];
      squares[k] -= holes.squares[feature][k] + (missing * missing * per_entry);
      total += loading[k] * missing;
    }
    square = std::max(square - (total * total * per_entry), 0.0);
    const double slope = slope_of(cross, square);
    const double per_unit = units[feature][0] == 0 ? 0 : std::pow(units[feature][0], -2.0);
    sums.data += per_unit * group.squares[feature];
    const double explained = slope * ((2 * cross) - (slope * square));
    sums.explained += per_unit * explained;
    const double residual = std::max(group.squares[feature] - explained, 1e-6 * group.squares[feature]);
    const double precision = group.squares[feature] > 0 ? group.counts[feature] / residual : 0;
    for (std::int64_t k = 0; k < factors; ++k) {
      // Factors that partly cancel each overshoot when alone, unless each has a slope of its own.
      const double own = loading[k];
      const double alone = own * slope_of(own * with_data[feature][k], own * own * squares[k]);
      sums.explained_by_factor[k] += per_unit * alone * ((2 * with_data[feature][k]) - (alone * squares[k]));
      const double weight = slope * own;
      const double predicted = weight * weight * squares[k];
      sums.predicted_by_factor[k] += per_unit * predicted;
      sums.signal_by_factor[k] += precision * predicted;
      sums.squared_signal_by_factor[k] += precision * predicted * precision * predicted;
    }
  }
  return sums;
}

void mark_coherent(const Centred& group, const Matrix& loadings, std::vector<bool>& active) {
  // The length of unit noise has an sd of 0.7, so it is this far above its mean in one fit of 5,000.
  constexpr double margin = 2.5;
  if (group.rows.empty()) return;
  Matrix weights(loadings.rows, loadings.columns);
  std::vector<double> by_chance(loadings.columns);
  for (std::int64_t feature = 0; feature < loadings.rows; ++feature) {
    for (std::int64_t k = 0; group.squares[feature] > 0 && k < loadings.columns; ++k) {
      const double weight = loadings[feature][k] * group.counts[feature] / group.squares[feature];
      weights[feature][k] = static_cast<float>(weight);
      by_chance[k] += weight * weight * group.squares[feature];
    }
  }
  const Matrix sums = multiply(group, weights);
  std::vector<double> found(loadings.columns);
  for (std::int64_t row = 0; row < sums.rows; ++row) {
    for (std::int64_t k = 0; k < sums.columns; ++k)
      found[k] += static_cast<double>(sums[row][k]) * sums[row][k];
  }
  const double least_ratio = std::pow(1 + (margin / std::sqrt(static_cast<double>(sums.rows))), 2);
  for (std::size_t k = 0; k < active.size(); ++k) {
    if (found[k] > least_ratio * by_chance[k]) active[k] = true;
  }
}

std::vector<double> column_correlations(const Matrix& a) {
  const Small products = gram(centre_columns(a));
  std::vector<double> correlations;
  for (std::int64_t i = 0; i < a.columns; ++i) {
    for (std::int64_t j = 0; j < a.columns; ++j) {
      const double spread = std::sqrt(products(i, i) * products(j, j));
      correlations.push_back(spread > 0 ? products(i, j) / spread : 0);
    }
  }
  return correlations;
}

}  // namespace famc
