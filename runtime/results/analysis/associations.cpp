#include "runtime/results/analysis/associations.hpp"

#include <fmt/format.h>

#include <cmath>

#include "runtime/data/formats/hdf5.hpp"
#include "runtime/data/read.hpp"
#include "runtime/results/analysis/network_model.hpp"
#include "runtime/results/analysis/significance.hpp"

namespace famc {
namespace {

void take_as_categories(Annotation& column) {
  const std::vector<float> codes = distinct_values(column.values);
  for (const float code : codes) column.levels.push_back(fmt::to_string(code));
  for (float& value : column.values) {
    if (!std::isnan(value))
      value = static_cast<float>(std::ranges::lower_bound(codes, value) - codes.begin());
  }
}

bool holds_categories(const Source& source, const std::string& name) {
  if (!is_hdf5(source.path)) return false;
  Hdf5Node object = Hdf5Node::open(source.path);
  const std::string modality = source.selector.substr(0, source.selector.find('/'));
  if (object.has("mod") && object["mod"].has(modality)) object = object["mod"][modality];
  return object.has("obs") && object["obs"].has(name) &&
         (object["obs"][name].has("codes") || object["obs"][name].attribute("categories"));
}

/// The regression of a factor on one column.
class Design {
 public:
  explicit Design(const Annotation& column) : column_(column), sizes_(column.levels.size()) {
    for (const float value : column.values) {
      if (!std::isfinite(value)) continue;
      // Welford's update, since a year or a date is large beside its spread.
      const double before = value - mean_;
      mean_ += before / ++count_;
      squares_ += before * (value - mean_);
      if (!sizes_.empty()) ++sizes_[static_cast<std::size_t>(value)];
    }
    const auto groups = std::ranges::count_if(sizes_, [](double size) { return size > 0; });
    predictors_ = sizes_.empty() ? 1 : static_cast<double>(groups - 1);
  }

  bool is_testable() const { return squares_ > 0 && freedom() > 0; }
  double p(double r2) const { return f_test(r2, predictors_, freedom()); }

  template <class Value>
  double r2(const std::vector<Value>& factor) const {
    const std::vector<float>& values = column_.values;
    double centre = 0;
    for (std::size_t row = 0; row < values.size(); ++row)
      centre += std::isfinite(values[row]) ? factor[row] : 0;
    centre /= count_;
    double total = 0;
    double cross = 0;
    std::vector<double> sums(sizes_.size());
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!std::isfinite(values[row])) continue;
      const double deviation = factor[row] - centre;
      total += deviation * deviation;
      if (sums.empty()) {
        cross += deviation * (values[row] - mean_);
      } else {
        sums[static_cast<std::size_t>(values[row])] += deviation;
      }
    }
    double explained = cross * cross / squares_;
    for (std::size_t level = 0; level < sums.size(); ++level)
      explained += sums[level] * sums[level] / std::max(sizes_[level], 1.0);
    return total == 0 ? 0 : explained / total;
  }

 private:
  double freedom() const { return count_ - predictors_ - 1; }

  const Annotation& column_;
  std::vector<double> sizes_;  ///< of the categories
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
  double predictors_ = 1;
};

}  // namespace

Table Associations::table() const {
  Table table{{"factor", "column", "r2", "p", "fdr"}};
  for (const Association& one : tests) table.rows.push_back({one.factor, one.column, one.r2, one.p, one.fdr});
  return table;
}

TestedScores tested_scores(const Model& model, const FactorMatrices& factors) {
  TestedScores scores{factors.scores.mean, factors.table.factors, factors.table.active};
  const auto activity = std::ranges::find(model.quantities, "activity", &Quantity::name);
  if (is_network(model) && activity != model.quantities.end() &&
      Axes(activity->axes) == Axes(scores.mean.axes)) {
    scores.mean.value = activity->value;
    scores.is_tested.assign(scores.labels.size(), true);
  }
  return scores;
}

std::optional<std::string> add_sample_columns(const std::string& source, std::span<const std::string> labels,
                                              std::vector<Annotation>& columns) {
  const std::size_t before = columns.size();
  const std::size_t matched = add_annotations(source, labels, columns);
  for (Annotation& column : std::span(columns).subspan(before)) {
    if (column.levels.empty() && holds_categories(parse_source(source), column.name))
      take_as_categories(column);
  }
  if (matched == labels.size()) return std::nullopt;
  return fmt::format("{} covers {} of the {} samples", source, matched, labels.size());
}

bool take_codes_as_categories(Annotation& column) {
  if (!column.levels.empty() || !look_like_codes(column.values)) return false;
  take_as_categories(column);
  return true;
}

bool can_be_tested(const Annotation& column) { return Design(column).is_testable(); }

Associations test_associations(const TestedScores& scores, const std::vector<float>& means,
                               const std::vector<Annotation>& columns) {
  const std::vector<Design> designs(columns.begin(), columns.end());
  const std::size_t width = scores.labels.size();
  std::vector<std::vector<Association>> by_factor(width);
#pragma omp parallel for schedule(dynamic)
  for (std::size_t k = 0; k < width; ++k) {
    if (!scores.is_tested[k]) continue;
    std::vector<float> factor(means.size() / width);
    for (std::size_t row = 0; row < factor.size(); ++row) factor[row] = means[(row * width) + k];
    // The F test is exact for a Normal response, whatever the column is like. Factors are often far from
    // Normal.
    const std::vector<double> ranked = normal_scores(factor);
    for (std::size_t at = 0; at < columns.size(); ++at) {
      const Design& design = designs[at];
      if (design.is_testable())
        by_factor[k].push_back(
            {scores.labels[k], columns[at].name, design.r2(factor), design.p(design.r2(ranked))});
    }
  }
  Associations found;
  for (const std::vector<Association>& own : by_factor)
    found.tests.insert(found.tests.end(), own.begin(), own.end());
  set_false_discovery_rates(found.tests);
  return found;
}

}  // namespace famc
