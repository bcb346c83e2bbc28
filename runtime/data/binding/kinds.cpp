#include "runtime/data/binding/kinds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/error.hpp"
#include "compiler/model/kinds.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// As a share of the positive entries.
constexpr double most_stray = 0.01;

/// The non-zero entries of an array whose last axis holds the features.
class Census {
 public:
  explicit Census(std::size_t features) : totals_(features), squares_(features) {}

  void add(const Array& run) {
    const std::span<const float> values = run.sparse ? run.sparse->values : run.dense;
    marks_[Negatives] += static_cast<double>(count_values(values, [](float x) { return x < 0; }));
    marks_[Fractions] += static_cast<double>(count_values(values, has_fraction));
    // They are continuous, and no spoilt counts, whatever else they hold.
    if (marks_[Negatives] > 0 && marks_[Fractions] > 0) return;
    marks_[Ones] += static_cast<double>(count_values(values, [](float x) { return x == 1; }));
    marks_[OverPercent] += static_cast<double>(count_values(values, [](float x) { return x > 100; }));
    for (std::size_t at = 0, column = 0; at < values.size(); ++at) {
      const std::size_t feature = run.sparse ? run.sparse->columns[at] : column;
      column = column + 1 == totals_.size() ? 0 : column + 1;
      const double value = values[at];
      if (value <= 0) continue;
      totals_[feature] += value;
      squares_[feature] += value * value;
      ++sizes_[std::bit_cast<std::uint32_t>(values[at]) >> dropped_bits];
    }
  }

  void join_ranks() {
    for (const auto sums : std::array<std::span<double>, 4>{totals_, squares_, marks_, sizes_})
      team::sum(sums);
  }

  /// `seen` counts each feature's entries, zeros included. Quantiles decide, so that one wild entry does not.
  std::pair<std::string_view, const char*> judge(const std::vector<double>& seen) const {
    if (marks_[Negatives] > 0) return {kinds::continuous, "some are negative"};
    return judge_the_rest(seen);
  }

  /// Of counts, a few that are negative are more likely a code for a missing value than a sign of other data.
  bool are_spoilt_counts(const std::vector<double>& seen) const {
    return marks_[Negatives] > 0 &&
           marks_[Negatives] < most_stray * std::reduce(sizes_.begin(), sizes_.end()) &&
           marks_[Fractions] == 0 && judge_the_rest(seen).first == kinds::counts;
  }

 private:
  std::pair<std::string_view, const char*> judge_the_rest(const std::vector<double>& seen) const {
    const double non_zeros = std::reduce(sizes_.begin(), sizes_.end());
    if (marks_[Ones] == non_zeros) return {kinds::binary, "all are 0 or 1"};
    const bool are_whole = 2 * marks_[Fractions] < non_zeros;
    const bool are_unlogged =
        marks_[OverPercent] > 0 && quantile(0.95) > largest_log && quantile(0.9) > 8 * quantile(0.1);
    if (!are_whole && !are_unlogged) return {kinds::continuous, "they look like logs, shares or scores"};
    // A quantifier's estimates run down to zero, where an instrument's readings stop at its limit. Counts per
    // million of shallow cells stop early too, but are mostly zero.
    const double entries = std::reduce(seen.begin(), seen.end());
    const bool reach_zero = are_whole || 2 * non_zeros < entries ? quantile(0.01) < 1000
                                                                 : non_zeros < entries && quantile(0.01) < 16;
    if (are_unlogged && !reach_zero)
      return {kinds::intensities, "they span orders of magnitude, and do not run down to zero as counts do"};
    if (!vary_as_counts(seen)) return {kinds::continuous, "they vary less than counts do"};
    return {kinds::counts, marks_[Fractions] == 0 ? "all are whole numbers from 0"
                                                  : "they look like estimated or rescaled counts"};
  }

  enum Mark : std::uint8_t { Negatives, Fractions, Ones, OverPercent, MarkCount };
  /// What is left of a float tells its size to within an eighth.
  static constexpr unsigned dropped_bits = 20;

  float quantile(double share) const {
    double below = share * std::reduce(sizes_.begin(), sizes_.end());
    std::uint32_t bin = 0;
    while ((below -= sizes_[bin]) > 0) ++bin;
    return std::bit_cast<float>(bin << dropped_bits);
  }

  /// A count's variance is at least its mean. That of a genotype or a grade is less.
  bool vary_as_counts(const std::vector<double>& seen) const {
    double means = 0;
    double variances = 0;
    for (std::size_t feature = 0; feature < seen.size(); ++feature) {
      if (seen[feature] < 2) continue;
      const double mean = totals_[feature] / seen[feature];
      means += mean;
      variances += (squares_[feature] - (mean * totals_[feature])) / (seen[feature] - 1);
    }
    return variances >= 0.9 * means;
  }

  std::vector<double> totals_;
  std::vector<double> squares_;
  std::array<double, MarkCount> marks_{};
  std::vector<double> sizes_ = std::vector<double>(std::size_t{1} << (31 - dropped_bits));
};

/// How many entries each feature has.
std::vector<double> count_seen(const Missing& missing, const std::vector<std::int64_t>& shape) {
  const std::size_t last = shape.size() - 1;
  const auto lacking = [&](std::size_t side) {
    return missing.present.empty() ? 0 : std::ranges::count(missing.present[side], 0);
  };
  double rows = 1;
  for (std::size_t side = 0; side < last; ++side) rows *= static_cast<double>(shape[side] - lacking(side));
  std::vector<double> seen(shape[last], rows);
  if (lacking(last) > 0) std::ranges::transform(seen, missing.present[last], seen.begin(), std::multiplies());
  for (const std::int64_t hole : missing.holes) --seen[hole % shape[last]];
  return seen;
}

JudgedKind judge_input(const Model& model, const Input& input, const Array& array) {
  std::vector<std::int64_t> shape = sizes_of(*model.graph, input.axes);
  const bool has_features = shape.size() > 1;
  std::vector<double> seen = shape.empty() ? std::vector<double>{1} : count_seen(array.missing, shape);
  if (!has_features) seen = {std::reduce(seen.begin(), seen.end())};
  Census census(seen.size());
  if (array.streamed) {
    const std::int64_t first = first_row_of(team::rank(), team::size(), shape[0]);
    std::vector<std::int64_t> own(first_row_of(team::rank() + 1, team::size(), shape[0]) - first);
    std::iota(own.begin(), own.end(), first);
    for_each_run(stream_rows(array, shape, own), std::ssize(own), shape[1],
                 [&](std::int64_t, const Array& run) { census.add(run); });
    census.join_ranks();
  } else {
    census.add(array);
  }
  if (input.seen && census.are_spoilt_counts(seen)) {
    throw UserError(fmt::format("the values of '{}' look like counts, but a few are negative", input.name),
                    "write NA for a missing value; if the signs are real, set the likelihood to Gaussian");
  }
  const auto [kind, reason] = census.judge(seen);
  return {input.name, std::string(kind), reason};
}

bool is_set(const Problem& problem, const std::string& name) {
  return std::ranges::count(problem.choices.settings, name, &Settings::value_type::first) > 0;
}

}  // namespace

std::vector<JudgedKind> judge_kinds(const Problem& problem) {
  const Model& model = problem.model;
  std::vector<JudgedKind> judged;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::string name = kinds::setting_for(model.inputs[i].name);
    if (model.options.contains(name) && !is_set(problem, name) && model.inputs[i].used)
      judged.push_back(judge_input(model, model.inputs[i], problem.data.arrays[i]));
  }
  return judged;
}

bool zero_is_missing(const Model& model, const Input& input) {
  const auto kind = model.options.find(kinds::setting_for(input.name));
  return input.seen && kind != model.options.end() && kind->second == kinds::intensities;
}

void note_kinds(const std::vector<JudgedKind>& kinds, Problem& problem) {
  for (const auto& [input, kind, reason] : kinds) {
    if (!std::ranges::find(problem.model.inputs, input, &Input::name)->seen) continue;
    const auto report = std::ranges::find(problem.inputs, input, &InputReport::name);
    report->notes.push_back(fmt::format("the values are taken as {}, since {}{}", kind, reason,
                                        kind == kinds::intensities ? "; a 0 is read as missing" : ""));
    const std::string name = input.substr(0, input.rfind('.') + 1) + "likelihood";
    if (problem.model.options.contains(name) && !is_set(problem, name) && !is_set(problem, "likelihood")) {
      report->notes.push_back(
          fmt::format("so {} is {}, unless you set it", name, problem.model.options.at(name)));
    }
  }
}

}  // namespace famc
