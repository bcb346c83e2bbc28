#include "runtime/results/analysis/measured_factors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/infer/decompose/units.hpp"
#include "runtime/results/analysis/twins.hpp"
#include "runtime/results/analysis/variance.hpp"
#include "runtime/system/context.hpp"

namespace famc {

std::vector<FactorSet> measurable_sets(const Model& model) {
  std::vector<FactorSet> sets = find_factor_sets(model);
  for (FactorSet& set : sets) {
    std::vector<FactorView> kept;
    for (const FactorView& view : set.views) {
      // Given loadings are covariates of the features, unless the model learns a scale for them.
      if (view.loadings.variables.empty() && !(view.multiplier && view.multiplier->is_random())) continue;
      if (kept.empty() || kept.back().observation != view.observation) {
        kept.push_back(view);
      } else if (!kept.back().multiplier && view.multiplier) {
        kept.back() = view;
      }
    }
    set.views = std::move(kept);
  }
  std::erase_if(sets, [](const FactorSet& set) { return set.scores.variables.empty() || set.views.empty(); });
  return sets;
}

namespace {

/// As `multiplier_of`, but a positive operand along both axes, such as a covariate's effect, is taken as the
/// product of its margins.
std::optional<Separated> nearest_multiplier(const FactorSet& set, const FactorView& view) {
  if (!view.multiplier) return std::nullopt;
  Graph& graph = view.multiplier.graph();
  const Axes rows{set.scores.axis};
  const Axes columns(view.columns());
  const auto mean = [&](const Axes& over, Node node) { return sum(over, node) / graph.volume(over); };
  Node nearest = graph.constant(1);
  for (const Node part : multiplicands(view.multiplier)) {
    const bool stays = part->sign != Sign::Positive || separate(part, set.scores.axis, columns);
    nearest =
        nearest * (stays ? part : mean(columns, part) * (mean(rows, part) / mean(rows | columns, part)));
  }
  return separate(nearest, set.scores.axis, columns);
}

/// For each set its scores; then for each of its views both sides, with the multiplier where it is known, and
/// the features' units.
std::vector<Matrix> posterior_sides(Model& model, const Dataset& data, const Posterior& posterior,
                                    const std::vector<FactorSet>& sets) {
  std::vector<Request> requests;
  std::vector<std::pair<std::int64_t, std::int64_t>> places;
  const auto request = [&](Node value, std::vector<Axis> axes, Axis factor) {
    if (factor != no_axis) axes.push_back(factor);
    const auto same = std::ranges::find_if(
        requests, [&](const Request& one) { return one.value == value && one.axes == axes; });
    places.emplace_back(same - requests.begin(), factor == no_axis ? 1 : model.graph->size(factor));
    if (same == requests.end()) requests.push_back({value, axes});
  };
  const Node one = model.graph->constant(1);
  for (const FactorSet& set : sets) {
    request(set.scores.value, {set.scores.axis}, set.factor);
    for (const FactorView& view : set.views) {
      const Separated multiplier = nearest_multiplier(set, view).value_or(Separated{one, one});
      request(multiplier.along_rows * set.scores.value, {set.scores.axis}, set.factor);
      request(multiplier.along_columns * view.unfolded(), view.columns(), set.factor);
      request(feature_units(model, set, view), view.columns(), no_axis);
    }
  }
  const auto means = summarise(model, data, posterior, requests);
  std::vector<Matrix> sides;
  for (const auto& [place, width] : places) {
    Matrix& side = sides.emplace_back(std::ssize(means[place]) / width, width);
    for (std::int64_t row = 0; row < side.rows; ++row) {
      std::copy_n(means[place].data() + (row * side.columns), side.columns, side[row]);
    }
  }
  return sides;
}

/// A link's slope is at most 1 on the transformed scale; real data may also have been divided by their
/// spread.
double largest_slope(const Centred& group, const Transform& transform) {
  if (transform.kind != Transform::Kind::None) return 1;
  const double squares = std::accumulate(group.squares.begin(), group.squares.end(), 0.0);
  const double entries = std::accumulate(group.counts.begin(), group.counts.end(), 0.0);
  return std::max(std::sqrt(squares / std::max(entries, 1.0)), 1.0);
}

/// Library size is divided out only if the model's mean has a term for it: otherwise it is the factors' to
/// explain.
Transform transform_like_model(const Observation& observation, const FactorView& view, Axis rows,
                               const ObservedRuns& observed) {
  // Raw counts would be all library size and abundant genes, even where their mean is linear in the factors.
  if (view.multiplier && observation.support != Support::Count) return {};
  Transform transform = transform_for(observed, underlying_support(observation));
  const Node zero = view.product.graph().constant(0);
  const Node rest = view.multiplier || !observation.mean
                        ? view.multiplier
                        : substitute(observation.mean, {{view.product, zero}});
  if (rest && !rest->axes.has(rows)) std::ranges::fill(transform.row_factors, 1);
  return transform;
}

void mark_active(const SumsOfSquares& sums, std::vector<bool>& active) {
  for (std::size_t k = 0; k < active.size(); ++k) {
    if (sums.is_active(k)) active[k] = true;
  }
}

ViewSummary measure_view(const Model& model, const Dataset& data, const FactorView& view,
                         const std::shared_ptr<const ObservedRuns>& observed, Matrix scores,
                         const Matrix& loadings, const Matrix& units, MeasuredFactors& measured) {
  const Observation& observation = model.observations[view.observation];
  const bool is_linear = nearest_multiplier(measured.set, view).has_value();
  ViewSummary summary{observation.name,
                      !multiplier_of(measured.set, view) || observation.support == Support::Count,
                      {},
                      {},
                      {}};
  const auto transform = std::make_shared<Transform>(
      transform_like_model(observation, view, measured.set.scores.axis, *observed));
  // These scores predict the counts themselves, and so are scaled as those are.
  for (std::int64_t row = 0; is_linear && row < std::ssize(transform->row_factors); ++row) {
    for (float& score : std::span(scores[row], scores.columns)) score *= transform->row_factors[row];
  }
  const int groups = usable_groups(model, view);
  if (groups >= 0) summary.groups = data.labels[model.graph->original(model.inputs[groups].label_axis)];
  SumsOfSquares overall;
  for (auto& rows : observed->rows_by_group(model, data, groups)) {
    const Centred group(observed, transform, std::move(rows));
    const auto slope = summary.approximate ? std::optional(largest_slope(group, *transform)) : std::nullopt;
    const SumsOfSquares sums = sums_of_squares(group, scores, loadings, units, slope);
    if (groups >= 0) summary.per_group.push_back(sums.shares());
    mark_active(sums, measured.table.active);
    if (view.loadings.variables.empty()) mark_coherent(group, loadings, measured.table.active);
    overall += sums;
  }
  mark_active(overall, measured.table.active);
  summary.overall = overall.shares();
  return summary;
}

/// Counts, and what is often made from them: values that are never negative and often zero.
bool has_library_size(const ObservedRuns& observed, Support support) {
  if (support == Support::Count) return true;
  if (support != Support::Real && support != Support::Mixed) return false;
  std::int64_t entries = 0;
  std::int64_t non_zeros = 0;
  bool has_negatives = false;
  observed.for_each([&](std::int64_t, const Observed& run) {
    const Entries<float>& values = run.array.sparse ? run.array.sparse->values : run.array.dense;
    has_negatives = has_negatives || std::ranges::any_of(values, [](float value) { return value < 0; });
    if (has_negatives) return;
    non_zeros += std::ssize(values) - std::ranges::count(values, 0);
    entries -= std::ssize(run.array.missing.holes);
    for (std::int64_t row = 0; row < run.rows; ++row) entries += run.is_present(0, row) ? run.columns : 0;
  });
  return !has_negatives && 10 * non_zeros < 9 * entries;
}

/// With the log of each row's total, over the rows that have one.
std::vector<double> size_correlations(const ObservedRuns& observed, const Matrix& scores) {
  const std::vector<double> totals = observed.row_totals();
  Matrix table(std::ranges::count_if(totals, [](double total) { return total > 0; }), scores.columns + 1);
  for (std::int64_t row = 0, next = 0; row < observed.rows; ++row) {
    if (!(totals[row] > 0)) continue;
    table[next][0] = static_cast<float>(std::log(totals[row]));
    std::copy_n(scores[row], scores.columns, table[next++] + 1);
  }
  const std::vector<double> correlations = column_correlations(table);
  return {correlations.begin() + 1, correlations.begin() + table.columns};
}

/// The entry of largest magnitude in each column.
std::vector<float> extremes(const Matrix& a, const Matrix& units) {
  std::vector<float> largest(a.columns);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t k = 0; k < a.columns; ++k) {
      const float weight = units[row][0] == 0 ? 0 : a[row][k] / std::abs(units[row][0]);
      if (std::abs(weight) > std::abs(largest[k])) largest[k] = weight;
    }
  }
  return largest;
}

/// `side` is at the set's first matrix, and is left after its last.
MeasuredFactors measure_set(Model& model, const Dataset& data, const FactorSet& set,
                            std::vector<Matrix>::iterator& side) {
  const Graph& graph = *model.graph;
  const Matrix& scores = *side++;
  const std::int64_t factors = scores.columns;
  MeasuredFactors measured{set,
                           {graph.axes[set.factor].name,
                            data.labels[graph.original(set.factor)],
                            set.labelled,
                            std::vector<bool>(factors),
                            {}},
                           std::vector<float>(factors, 1),
                           column_correlations(scores),
                           {}};
  measured.twins = find_twins(model, data, set.factor);
  std::vector<double> best_shares(factors, -HUGE_VAL);
  for (const FactorView& view : set.views) {
    Matrix& scaled_scores = *side++;
    const Matrix& loadings = *side++;
    const Matrix& units = *side++;
    const auto observed = std::make_shared<const ObservedRuns>(model, data, view, set.scores.axis);
    const ViewSummary summary =
        measure_view(model, data, view, observed, std::move(scaled_scores), loadings, units, measured);
    measured.table.views.push_back(summary);
    const bool has_size =
        !set.labelled && has_library_size(*observed, model.observations[view.observation].support);
    measured.size_correlations.push_back(has_size ? size_correlations(*observed, scores)
                                                  : std::vector<double>());
    const std::vector<float> largest = extremes(loadings, units);
    for (std::int64_t k = 0; k < factors; ++k) {
      if (summary.overall.per_factor[k] <= best_shares[k]) continue;
      best_shares[k] = summary.overall.per_factor[k];
      measured.signs[k] = largest[k] < 0 ? -1 : 1;
    }
  }
  return measured;
}

std::vector<MeasuredFactors> measure_sets(Model& model, const Dataset& data, const Posterior& posterior) {
  const std::vector<FactorSet> sets = measurable_sets(model);
  std::vector<Matrix> sides = posterior_sides(model, data, posterior, sets);
  auto side = sides.begin();
  std::vector<MeasuredFactors> all;
  all.reserve(sets.size());
  for (const FactorSet& set : sets) all.push_back(measure_set(model, data, set, side));
  return all;
}

/// Of the samples that the factors are measured on.
constexpr std::int64_t most_rows = 1 << 17;

}  // namespace

std::vector<MeasuredFactors> measure_factors(Model& model, const Dataset& data, const Posterior& posterior) {
  const std::vector<FactorSet> sets = measurable_sets(model);
  if (sets.empty()) return {};
  report_progress({"measuring the factors"});
  const Axis samples = sample_axis(model);
  Partition partition{.rows = model.graph->size(samples)};
  partition.groups = 1 + ((partition.rows - 1) / most_rows);
  if (partition.groups == 1 || find_tie(model, samples)) return measure_sets(model, data, posterior);

  const Excerpts excerpts = excerpts_of(model, data);
  const std::vector<std::int64_t> rows = partition.rows_in(1);
  Excerpt excerpt = excerpts.take(rows, true);
  std::vector<MeasuredFactors> all =
      measure_sets(excerpt.model, excerpt.data, excerpts.take(posterior, rows));
  require(all.size() == sets.size(), "an excerpt has the factors of the whole");
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].set = sets[i];
    all[i].measured_samples = std::ssize(rows);
  }
  return all;
}

}  // namespace famc
