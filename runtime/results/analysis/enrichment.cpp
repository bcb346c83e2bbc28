// A competitive test after CAMERA (Wu and Smyth, 2012). The members of a set are no independent witnesses, as
// far as they vary together for reasons other than the factor, so the variance of their mean is inflated by
// that.

#include "runtime/results/analysis/enrichment.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "runtime/data/read.hpp"
#include "runtime/infer/decompose/centred.hpp"
#include "runtime/results/analysis/places.hpp"
#include "runtime/results/analysis/significance.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

constexpr std::size_t fewest_members = 5;
/// Correlations are taken over at most this many samples, which give an inflation to within 5%.
constexpr std::size_t most_samples = 1000;

struct Set {
  std::size_t index = 0;
  Places members;
};

/// The sets with enough members in the view, and enough features outside them.
std::vector<Set> sets_in(const ViewMatrices& view, const LabelledArray& sets) {
  const std::vector<std::string>& members = sets.dimensions[1].labels;
  const std::span<const std::string> features = view.loadings.labels;
  const LabelMatch match = match_labels(features, members);
  if (too_few_match(match.count, features.size(), members.size())) return {};
  if (!match.note.empty()) notify(fmt::format("note: {}: {}", sets.path, match.note));
  const std::vector<std::int32_t>& places = match.places;
  std::vector<Places> features_of(members.size());
  for (std::size_t feature = 0; feature < places.size(); ++feature) {
    if (places[feature] >= 0) features_of[places[feature]].push_back(feature);
  }
  std::vector<Set> found;
  const SparseRows& rows = *sets.sparse;
  for (std::size_t index = 0; index + 1 < rows.offsets.size(); ++index) {
    Set set{index};
    for (std::int64_t at = rows.offsets[index]; at < rows.offsets[index + 1]; ++at)
      std::ranges::copy(features_of[rows.columns[at]], std::back_inserter(set.members));
    if (std::min(set.members.size(), features.size() - set.members.size()) >= fewest_members)
      found.push_back(std::move(set));
  }
  return found;
}

/// Centres each row and gives it the length 1, unless it is constant. Returns each one's squared length.
std::vector<double> standardise_rows(Matrix& a) {
  std::vector<double> lengths(a.rows);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    const std::span values(a[row], a.columns);
    const auto [least, most] = std::ranges::minmax(values);
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(a.columns);
    double squares = 0;
    for (const float value : values) squares += (value - mean) * (value - mean);
    lengths[row] = least < most ? 1 : 0;
    for (float& value : values)
      value = least < most ? static_cast<float>((value - mean) / std::sqrt(squares)) : 0;
  }
  return lengths;
}

/// Sums over some features.
struct Sums {
  double count = 0;
  std::vector<double> profile;  ///< of their standardised data, for each sample
  /// The others are for each factor.
  std::vector<double> correlation;
  std::vector<double> residual;  ///< the variance that the factor leaves them
  std::vector<double> score;
  std::vector<double> squared_score;
};

/// All that the tests of one view need.
class Evidence {
 public:
  Evidence(Model& model, const Dataset& data, const Posterior& posterior, const FactorMatrices& factors,
           std::size_t view, const Weights& weights, const Places& active) {
    const FactorView& own = factors.set.views[view];
    const auto observed = std::make_shared<const ObservedRuns>(model, data, own, factors.scores.axis);
    const std::vector<std::int64_t> present = observed->rows_by_group(model, data, -1).at(0);
    const auto samples = static_cast<std::int64_t>(std::min(present.size(), most_samples));
    require_room(Work::Decompose, 4.0 * observed->columns * samples, "the correlations within sets");
    Places rows;
    for (std::int64_t i = 0; i < samples; ++i) rows.push_back(present[i * std::ssize(present) / samples]);
    const auto transform = std::make_shared<Transform>(transform_for(*observed, factors.views[view].support));
    profiles_ =
        multiply_transposed(Centred(observed, transform, {rows.begin(), rows.end()}), identity_of(samples));
    lengths_ = standardise_rows(profiles_);

    const std::size_t width = factors.table.factors.size();
    const std::vector<float> means = summarise_rows(model, data, posterior, {factors.scores.mean}, rows)[0];
    Matrix tested(std::ssize(active), samples);
    std::vector<float> column(profiles_.rows);
    for (std::int64_t k = 0; k < tested.rows; ++k) {
      for (std::int64_t i = 0; i < samples; ++i) tested[k][i] = means[(i * width) + active[k]];
      for (std::size_t feature = 0; feature < column.size(); ++feature)
        column[feature] = weights.means[(feature * width) + active[k]];
      scores_.push_back(normal_scores(column));
    }
    standardise_rows(tested);
    correlations_ =
        multiply(strided(profiles_), multiply(transposed(strided(tested)), identity_of(tested.rows)));
    all_ = sums_over(all_places(column.size()));
  }

  /// For each active factor: whether the set's weights are the higher, and the two-sided p.
  std::vector<std::pair<bool, double>> test(const Places& members) const {
    const Sums in = sums_over(members);
    const double rest = all_.count - in.count;
    const auto contrast = [&](std::vector<double> Sums::* field, std::size_t at) {
      return ((in.*field)[at] / in.count) - (((all_.*field)[at] - (in.*field)[at]) / rest);
    };
    double together = 0;
    for (std::size_t i = 0; i < in.profile.size(); ++i) together += std::pow(contrast(&Sums::profile, i), 2);
    const double freedom = std::max(std::min<double>(in.profile.size(), all_.count) - 2, 1.0);
    std::vector<std::pair<bool, double>> results;
    for (std::size_t k = 0; k < scores_.size(); ++k) {
      // Other factors count among the reasons, since by chance each leaks into this one's weights.
      const double apart =
          (in.residual[k] / in.count / in.count) + ((all_.residual[k] - in.residual[k]) / rest / rest);
      const double shared = together - std::pow(contrast(&Sums::correlation, k), 2);
      const double inflation = apart > 0 ? std::max(shared / apart, 1.0) : 1;
      // Well-measured features have the larger weights of either sign, so a set of them has a spread of its
      // own.
      const double spread = (in.squared_score[k] - (in.score[k] * in.score[k] / in.count)) / (in.count - 1);
      const double difference = contrast(&Sums::score, k);
      const double t2 =
          difference * difference / (inflation * ((std::max(spread, 1.0) / in.count) + (1 / rest)));
      results.emplace_back(difference > 0, f_test(t2 / (t2 + freedom), 1, freedom));
    }
    return results;
  }

 private:
  static Matrix identity_of(std::int64_t size) {
    Matrix identity(size, size);
    for (std::int64_t i = 0; i < size; ++i) identity[i][i] = 1;
    return identity;
  }

  Sums sums_over(const Places& features) const {
    const std::vector<double> zeros(scores_.size());
    Sums sums{static_cast<double>(features.size()),
              std::vector<double>(profiles_.columns),
              zeros,
              zeros,
              zeros,
              zeros};
    for (const std::size_t feature : features) {
      const float* profile = profiles_[static_cast<std::int64_t>(feature)];
#pragma omp simd
      for (std::int64_t i = 0; i < profiles_.columns; ++i) sums.profile[i] += profile[i];
      for (std::size_t k = 0; k < scores_.size(); ++k) {
        const double correlation = correlations_[static_cast<std::int64_t>(feature)][k];
        sums.correlation[k] += correlation;
        sums.residual[k] += lengths_[feature] - (correlation * correlation);
        sums.score[k] += scores_[k][feature];
        sums.squared_score[k] += scores_[k][feature] * scores_[k][feature];
      }
    }
    return sums;
  }

  Matrix profiles_;  ///< features by samples, standardised
  std::vector<double> lengths_;
  Matrix correlations_;                      ///< features by active factors
  std::vector<std::vector<double>> scores_;  ///< the Normal scores of each active factor's weights
  Sums all_;
};

}  // namespace

Table Enrichment::table() const {
  Table table{{"factor", "view", "set", "size", "direction", "p", "fdr"}};
  for (const SetTest& one : tests) {
    table.rows.push_back({one.factor,
                          one.view,
                          one.set,
                          {static_cast<double>(one.size), 10},
                          one.is_up ? "up" : "down",
                          one.p,
                          one.fdr});
  }
  return table;
}

LabelledArray read_sets(const std::string& path) {
  LabelledArray sets = read_array(path, {.axes = {"set", "member"}});
  if (!sets.format.starts_with("GMT") || !sets.sparse) {
    throw UserError(path + " is not a GMT file",
                    "give each set a line of a file called *.gmt: its name, a description and its members, "
                    "with tabs between");
  }
  return sets;
}

Enrichment test_enrichment(Model& model, const Dataset& data, const Posterior& posterior,
                           const FactorMatrices& factors, const std::vector<Weights>& weights,
                           const LabelledArray& sets) {
  const std::vector<std::string>& names = sets.dimensions[0].labels;
  Places active = all_places(factors.table.active.size());
  std::erase_if(active, [&](std::size_t k) { return !factors.table.active[k]; });
  std::vector<std::vector<SetTest>> by_factor(active.size());
  std::string examples;
  bool has_view = false;
  for (std::size_t index = 0; index < factors.views.size(); ++index) {
    const ViewMatrices& view = factors.views[index];
    const std::vector<Set> found = sets_in(view, sets);
    examples += fmt::format("\n  {} has {}", view.name, some_of(view.loadings.labels));
    if (found.size() < names.size()) {
      notify(
          fmt::format("note: {} of the {} are left out for {}: a test needs {} of its features in a set, and "
                      "as many outside",
                      with_commas(std::ssize(names) - std::ssize(found)), counted(std::ssize(names), "set"),
                      view.name, fewest_members));
    }
    has_view = has_view || !found.empty();
    if (found.empty() || active.empty()) continue;
    if (!factors.set.views[index].further.empty()) {
      notify(fmt::format("note: {} is left out: it is a tensor, and sets are tested against matrices",
                         view.name));
      continue;
    }
    report_progress({"testing the sets in " + view.name});
    const Evidence evidence(model, data, posterior, factors, index, weights[index], active);
    std::vector<std::vector<std::pair<bool, double>>> results(found.size());
#pragma omp parallel for schedule(dynamic, 16)
    for (std::size_t at = 0; at < found.size(); ++at) results[at] = evidence.test(found[at].members);
    for (std::size_t at = 0; at < found.size(); ++at) {
      for (std::size_t k = 0; k < active.size(); ++k) {
        by_factor[k].push_back({factors.table.factors[active[k]], view.name, names[found[at].index],
                                std::ssize(found[at].members), results[at][k].first, results[at][k].second});
      }
    }
  }
  if (!has_view) {
    throw UserError(
        fmt::format("{}: no set has enough of the fit's features\n  the sets have {}{}\n  to give the "
                    "features other names, fit with {}",
                    sets.path, some_of(sets.dimensions[1].labels), examples, option("labels")));
  }
  Enrichment enrichment;
  for (std::vector<SetTest>& own : by_factor) {
    std::ranges::stable_sort(own, {}, &SetTest::p);
    std::ranges::move(own, std::back_inserter(enrichment.tests));
  }
  set_false_discovery_rates(enrichment.tests);
  return enrichment;
}

}  // namespace famc
