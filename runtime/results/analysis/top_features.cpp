#include "runtime/results/analysis/top_features.hpp"

#include <cmath>
#include <numeric>

#include "runtime/results/analysis/places.hpp"

namespace famc {
namespace {

std::vector<double> totals_of(Model& model, const Dataset& data, const Posterior& posterior,
                              const NamedSide& scores) {
  std::vector<double> totals(model.graph->size(scores.mean.axes[1]));
  summarise_by_rows(model, data, posterior, {scores.mean}, [&](std::int64_t, const auto& run) {
    for (std::size_t at = 0; at < run[0].size(); ++at) totals[at % totals.size()] += run[0][at];
  });
  return totals;
}

/// Plain shares would favour features that were seen once. So each is given as much again as the average
/// feature has, made by the factors in their overall shares.
void turn_into_shares(Weights& weights, const std::vector<double>& totals) {
  const std::size_t width = totals.size();
  std::vector<double> of_features(weights.means.size() / width);
  std::vector<double>& overall = weights.overall_shares = std::vector<double>(width);
  for (std::size_t at = 0; at < weights.means.size(); ++at) {
    const double made = weights.means[at] * totals[at % width];
    of_features[at / width] += made;
    overall[at % width] += made;
  }
  const double all = std::reduce(overall.begin(), overall.end());
  const double average = all / static_cast<double>(of_features.size());
  for (double& share : overall) share /= all;
  for (std::size_t at = 0; at < weights.means.size(); ++at) {
    const double whole = of_features[at / width] + average;
    const double scale = totals[at % width] / whole;
    weights.means[at] =
        static_cast<float>((scale * weights.means[at]) + (overall[at % width] * average / whole));
    weights.sds[at] *= static_cast<float>(scale);
  }
}

}  // namespace

std::vector<Weights> weights_of(Model& model, const Dataset& data, const Posterior& posterior,
                                const FactorMatrices& factors) {
  std::vector<Weights> all;
  std::vector<double> totals;
  for (const ViewMatrices& view : factors.views) {
    all.push_back({view.means, view.sds});
    // A lone factor makes all of every feature.
    if (factors.scores.mean.value->sign == Sign::Any || view.loadings.mean.value->sign == Sign::Any ||
        factors.table.factors.size() == 1)
      continue;
    if (totals.empty()) totals = totals_of(model, data, posterior, factors.scores);
    turn_into_shares(all.back(), totals);
  }
  return all;
}

std::vector<std::size_t> heaviest(const Weights& weights, std::size_t factor, std::size_t width,
                                  std::size_t count) {
  return largest(weights.means.size() / width, count,
                 [&](std::size_t feature) { return std::abs(weights.means[(feature * width) + factor]); });
}

Table TopFeatures::table() const {
  Table table{{"factor", "view", "feature", "weight", "sd"}};
  for (const TopFeature& one : features)
    table.rows.push_back({one.factor, one.view, one.feature, one.weight, one.sd});
  return table;
}

}  // namespace famc
