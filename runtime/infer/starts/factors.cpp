#include "runtime/infer/starts/factors.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/infer/decompose/rotation.hpp"
#include "runtime/infer/decompose/units.hpp"
#include "runtime/infer/starts/sides.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// What the decomposition says about one view, in the units of its transformed data.
struct ViewStart {
  const FactorView* view = nullptr;
  std::shared_ptr<const ObservedRuns> observed;
  bool transformed = false;
  std::vector<double> counts;     ///< of each feature's observed entries
  std::vector<double> variances;  ///< of each feature
  Matrix loadings;                ///< a column for each factor
};

struct Decomposition {
  Matrix scores;  ///< a column for each factor
  std::vector<ViewStart> views;
  int clear = 0;          ///< of the leading factors, those that stand clear of the noise
  bool is_clear = false;  ///< all do
};

/// The label column, if the mean has terms of its own for each group: the factors need not explain those.
int groups_with_means(Model& model, const FactorView& view) {
  const int groups = usable_groups(model, view);
  const Node mean = model.observations[view.observation].mean;
  if (groups < 0 || !mean) return -1;
  const std::vector<Node> rest = reachable({substitute(mean, {{view.product, model.graph->constant(0)}})});
  return std::ranges::find(rest, model.inputs[groups].values) != rest.end() ? groups : -1;
}

/// Gives the features, in their `units`, a mean variance of 1, or each a variance near 1. Fills in the
/// moments of `start`.
WeightedView weigh(Model& model, const Dataset& data, bool each_feature, const Matrix& known,
                   const std::vector<float>& units, ViewStart& start) {
  const auto transform = std::make_shared<Transform>(
      transform_for(*start.observed, underlying_support(model.observations[start.view->observation])));
  start.transformed = transform->kind != Transform::Kind::None;
  WeightedView weighted;
  for (auto& rows : start.observed->rows_by_group(model, data, groups_with_means(model, *start.view))) {
    weighted.groups.emplace_back(start.observed, transform, std::move(rows));
  }
  weighted.weights.assign(start.observed->columns, 1);
  weighted.explained = explained_squares(weighted, known);
  weighted.weights.clear();
  for (std::int64_t column = 0; column < start.observed->columns; ++column) {
    double count = 0;
    double square = -weighted.explained[column];
    for (const Centred& group : weighted.groups) {
      count += group.counts[column];
      square += group.squares[column];
    }
    start.counts.push_back(std::max(count, 1.0));
    start.variances.push_back(std::max(square, 0.0) / start.counts.back());
  }
  double usual = 0;
  for (std::size_t column = 0; column < units.size(); ++column) {
    if (units[column] != 0) usual += start.variances[column] / std::pow(units[column], 2.0);
  }
  usual /= static_cast<double>(units.size());
  for (std::size_t column = 0; column < units.size(); ++column) {
    const double expected = usual * std::pow(units[column], 2.0);
    const double unit = each_feature ? (0.9 * start.variances[column]) + (0.1 * expected) : expected;
    weighted.weights.push_back(expected > 0 ? static_cast<float>(1 / std::sqrt(unit)) : 1);
  }
  return weighted;
}

/// What sets one attempt apart from another.
struct Attempt {
  Rotation rotation;
  /// Multiplies both sides of the components that may be noise. At full size they go on fitting it, and near
  /// zero they stay off even if they are real, so attempts try both and the ELBO decides.
  float doubtful_size = 1;
};

Attempt recipe_for(const Components& components, std::uint64_t seed, int attempt) {
  if (attempt == 0) return {{.count = components.clear}, 0.01F};
  const std::uint64_t key = mix_keys(seed, attempt);
  switch (attempt % 3) {
    case 1: return {{.count = components.scores.columns, .seed = key, .equal_rows = true}, 0.1F};
    case 2: return {{.count = components.scores.columns, .seed = key}, 1};
    default: return {{.count = components.clear, .seed = key, .varimax = false}, 0.01F};
  }
}

/// As many components as are not clear of the noise, the weakest after rotation, are multiplied by `size`.
void shrink_doubtful(Components& components, float size) {
  const Matrix& loadings = components.loadings;
  std::vector<std::pair<double, std::int64_t>> strengths;
  strengths.reserve(loadings.columns);
  for (std::int64_t k = 0; k < loadings.columns; ++k) strengths.emplace_back(0, k);
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    for (auto& [square, k] : strengths) square += loadings[row][k] * loadings[row][k];
  }
  std::ranges::sort(strengths);
  strengths.resize(loadings.columns - components.clear);
  for (Matrix* side : {&components.scores, &components.loadings}) {
    for (std::int64_t row = 0; row < side->rows; ++row) {
      for (const auto& [square, k] : strengths) (*side)[row][k] *= size;
    }
  }
}

/// Gives each column of `lead` its longer tail on the positive side, where a positive variable can follow it.
void orient(Matrix& lead, Matrix& other) {
  std::vector<double> cubes(lead.columns);
  for (std::int64_t row = 0; row < lead.rows; ++row) {
    for (std::int64_t k = 0; k < lead.columns; ++k) cubes[k] += lead[row][k] * lead[row][k] * lead[row][k];
  }
  for (Matrix* side : {&lead, &other}) {
    for (std::int64_t row = 0; row < side->rows; ++row) {
      for (std::int64_t k = 0; k < lead.columns; ++k) (*side)[row][k] *= cubes[k] < 0 ? -1 : 1;
    }
  }
}

/// The factors beyond the data's rank get random scores and no loadings.
void fill_scores(const Matrix& found, const std::vector<std::uint64_t>& keys, Matrix& scores) {
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    for (std::int64_t k = 0; k < scores.columns; ++k) {
      scores[row][k] = k < found.columns ? found[row][k] : draw_for(mix_keys(~keys[row], k));
    }
  }
}

/// `taken` counts, for each observation, the leading components that earlier sets of factors start from.
Decomposition decompose(Model& model, const Dataset& data, const FactorSet& set, std::uint64_t seed,
                        int attempt, bool positive_scores, std::map<int, std::int64_t>& taken,
                        const Matrix& known = {}) {
  const Graph& graph = *model.graph;
  const std::int64_t factors = graph.size(set.factor);
  Decomposition result{Matrix(graph.size(set.scores.axis), factors), {}};
  std::vector<WeightedView> weighted;
  std::int64_t skipped = result.scores.rows;
  for (const FactorView& view : set.views) {
    // Of several products in one likelihood, the one in its mean gets the loadings.
    const auto same = std::ranges::find(result.views, view.observation,
                                        [](const ViewStart& other) { return other.view->observation; });
    if (same != result.views.end()) {
      if (!same->view->multiplier) same->view = &view;
      continue;
    }
    result.views.push_back({&view, std::make_shared<ObservedRuns>(model, data, view, set.scores.axis)});
    const auto units = evaluate(model, data, {}, {{feature_units(model, set, view), view.columns()}});
    weighted.push_back(
        weigh(model, data, attempt % 2 == 1 || known.columns > 0, known, units[0], result.views.back()));
    skipped = std::min(skipped, std::exchange(taken[view.observation], taken[view.observation] + factors));
  }

  auto keys = label_keys(data.labels[graph.original(set.scores.axis)], result.scores.rows);
  for (std::uint64_t& key : keys) key = mix_keys(mix_keys(seed, attempt), key);
  Components components = truncated_svd(weighted, keys, skipped + factors, known);
  if (skipped > 0) {
    skipped = std::min(skipped, components.scores.columns);
    const std::int64_t left = components.scores.columns - skipped;
    components = {select_columns(components.scores, skipped, left),
                  select_columns(components.loadings, skipped, left),
                  std::max(components.clear - static_cast<int>(skipped), 0)};
  }
  result.clear = components.clear;
  result.is_clear = components.clear == components.scores.columns;
  const Attempt recipe = recipe_for(components, seed, attempt);
  rotate(components, recipe.rotation);
  // Positive scores cannot be near zero, and a likelihood for counts sees factors that their logs hide.
  const auto is_transformed = [](const ViewStart& view) { return view.transformed; };
  if (!positive_scores && std::ranges::none_of(result.views, is_transformed)) {
    shrink_doubtful(components, recipe.doubtful_size);
  }
  if (positive_scores) {
    orient(components.scores, components.loadings);
  } else {
    orient(components.loadings, components.scores);
  }

  fill_scores(components.scores, keys, result.scores);
  std::int64_t next = 0;
  for (std::size_t index = 0; index < weighted.size(); ++index) {
    ViewStart& view = result.views[index];
    view.loadings = Matrix(view.observed->columns, factors);
    for (std::int64_t row = 0; row < view.loadings.rows; ++row, ++next) {
      // Missing entries counted as zeros, which shrank the loadings by the share that is observed.
      const auto unit = static_cast<float>(static_cast<double>(result.scores.rows) / view.counts[row]) /
                        weighted[index].weights[row];
      for (std::int64_t k = 0; k < components.loadings.columns; ++k) {
        view.loadings[row][k] = unit * components.loadings[next][k];
      }
    }
  }
  return result;
}

void set_scores(const Handle& handle, Matrix scores, Posterior& posterior) {
  if (!posterior[handle.variable][GateLogit].empty()) {
    Matrix evidence = scores;
    for (float& value : evidence.values) value = 4 * value * value;
    add_evidence(handle, evidence, posterior);
  }
  if (handle.is_positive()) {
    const float top = handle.link == Link::Sigmoid ? 0.4F : 1;
    for (float& value : scores.values) value = top * (0.05F + (0.5F * (value + std::hypot(value, 0.5F))));
  }
  set_values(handle, scores, posterior);
}

/// The log Bayes factor for each loading, by the Bayesian information criterion.
Matrix loading_evidence(const ViewStart& start) {
  Matrix evidence = start.loadings;
  for (std::int64_t row = 0; row < evidence.rows; ++row) {
    const std::span values(evidence[row], evidence.columns);
    const double explained = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    const double noise = std::max(start.variances[row] - explained, 0.01 * start.variances[row]);
    const double precision = noise > 0 ? start.counts[row] / noise : 0;
    const double penalty = std::log(start.counts[row]);
    for (float& value : values) value = static_cast<float>(0.5 * ((precision * value * value) - penalty));
  }
  return evidence;
}

/// How what the model multiplies the loadings by, factor by factor, relates to the decomposition's scores.
struct ScoreUnits {
  std::vector<double> means;
  std::vector<double> slopes;  ///< of the decomposition's scores on the model's
  bool positive = true;
};

ScoreUnits score_units(const Matrix& scores, const std::vector<float>& actual, bool scores_are_set) {
  const auto rows = static_cast<double>(scores.rows);
  ScoreUnits units{{}, {}, std::ranges::all_of(actual, [](float value) { return value >= 0; })};
  for (std::int64_t k = 0; k < scores.columns; ++k) {
    double mean = 0;
    for (std::int64_t row = 0; row < scores.rows; ++row) mean += actual[(row * scores.columns) + k] / rows;
    double square = 0;
    double product = 0;
    for (std::int64_t row = 0; row < scores.rows; ++row) {
      const double centred = actual[(row * scores.columns) + k] - mean;
      square += centred * centred;
      product += centred * scores[row][k];
    }
    units.means.push_back(mean);
    units.slopes.push_back(scores_are_set && square > 0 ? product / square : 1);
  }
  return units;
}

/// Keeps the positive part, with a floor that leaves every entry room to grow.
void make_positive(Matrix& loadings) {
  const double square =
      std::inner_product(loadings.values.begin(), loadings.values.end(), loadings.values.begin(), 0.0);
  const auto usual =
      static_cast<float>(std::sqrt(square / static_cast<double>(loadings.rows * loadings.columns)));
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    for (std::int64_t k = 0; k < loadings.columns; ++k)
      loadings[row][k] = std::max(loadings[row][k], 0.1F * usual);
  }
}

/// Scales each feature's positive loadings so that the product has the feature's own mean.
void match_means(Model& model, const Dataset& data, const std::shared_ptr<const ObservedRuns>& observed,
                 const std::vector<double>& score_means, Matrix& loadings) {
  const std::vector<double> means =
      Centred(observed, std::make_shared<Transform>(), observed->rows_by_group(model, data, -1).front())
          .means;
  const double least =
      1e-3 * std::accumulate(means.begin(), means.end(), 0.0) / static_cast<double>(means.size());
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    const double level = std::inner_product(score_means.begin(), score_means.end(), loadings[row], 0.0);
    const auto scale = static_cast<float>(std::max(means[row], least) / level);
    for (std::int64_t k = 0; k < loadings.columns && scale > 0; ++k) loadings[row][k] *= scale;
  }
}

/// A view whose loadings can be put in the model's units.
struct Settable {
  const ViewStart* start = nullptr;
  Handle handle;
};

/// `coefficients` are what the model multiplies each loading by. Returns whether the units were known.
bool set_loadings(Model& model, const Dataset& data, const Settable& settable, const ScoreUnits& units,
                  const std::vector<float>& coefficients, Posterior& posterior) {
  const ViewStart& start = *settable.start;
  const std::vector<Node> mean = multiplicands(model.observations[start.view->observation].mean);
  const bool is_whole_mean = std::ranges::find(mean, start.view->product) != mean.end();
  const bool by_means =
      settable.handle.is_positive() && units.positive && (start.transformed || is_whole_mean);
  if (by_means ? !start.view->further.empty() : start.transformed) return false;

  Matrix loadings = start.loadings;
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    for (std::int64_t k = 0; k < loadings.columns; ++k)
      loadings[row][k] *= static_cast<float>(units.slopes[k]);
  }
  if (settable.handle.is_positive()) make_positive(loadings);
  if (by_means) match_means(model, data, start.observed, units.means, loadings);
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    for (std::int64_t k = 0; k < loadings.columns; ++k)
      loadings[row][k] /= coefficients[(row * loadings.columns) + k];
  }
  set_values(settable.handle, loadings, posterior);
  if (model.variables[settable.handle.variable].gate)
    add_evidence(settable.handle, loading_evidence(start), posterior);
  return true;
}

/// Null where the loadings are a product of several matrices of variables. Putting a whole loading on one of
/// them would start it far out in its prior.
std::optional<Handle> loadings_handle(const Model& model, const FactorView& view, Axis factor) {
  std::optional<Handle> handle = find_handle(model, view.loadings, factor);
  if (!handle) return handle;
  for (const int other : variables_in(model, handle->coefficient)) {
    const Axes axes(model.variables[other].axes);
    if (other != handle->variable && axes.covers({view.loadings.axis, factor})) return std::nullopt;
  }
  return handle;
}

/// Returns the variables that it set.
std::vector<int> set_all_loadings(Model& model, const Dataset& data, const FactorSet& set,
                                  const Decomposition& decomposition, bool scores_are_set,
                                  Posterior& posterior) {
  std::vector<Settable> settable;
  std::vector<Request> requests;
  for (const ViewStart& start : decomposition.views) {
    const FactorView& view = *start.view;
    const auto handle = loadings_handle(model, view, set.factor);
    if (!handle || !view.multiplier) continue;
    auto multiplier = multiplier_of(set, view);
    // One that varies along both axes, as a level for each group and feature does, stands at its mean.
    if (!multiplier) {
      multiplier = {model.graph->constant(1),
                    sum({set.scores.axis}, view.multiplier) / model.graph->size_of(set.scores.axis)};
    }
    settable.push_back({&start, *handle});
    requests.push_back({multiplier->along_rows * set.scores.value, {set.scores.axis, set.factor}});
    Node coefficient = multiplier->along_columns * handle->coefficient;
    for (const Side& side : view.further)
      coefficient = sum({side.axis}, coefficient) / model.graph->size_of(side.axis);
    requests.push_back({coefficient, {view.loadings.axis, set.factor}});
  }
  const auto values = evaluate(model, data, posterior, requests);
  std::vector<int> variables;
  for (std::size_t index = 0; index < settable.size(); ++index) {
    const ScoreUnits units = score_units(decomposition.scores, values[2 * index], scores_are_set);
    if (set_loadings(model, data, settable[index], units, values[(2 * index) + 1], posterior)) {
      variables.push_back(settable[index].handle.variable);
    }
  }
  return variables;
}

/// Gives a tensor's further sides their part of the unfolded loadings, which keep the rest.
void fold(const Model& model, Axis factor, ViewStart& start, Posterior& posterior) {
  for (const Side& side : start.view->further) {
    const std::int64_t size = model.graph->size(side.axis);
    const Matrix own = take_outer_side(start.loadings, size);
    if (const auto handle = find_handle(model, side, factor)) set_scores(*handle, own, posterior);
    const std::int64_t rest = start.loadings.rows;
    for (std::int64_t column = rest; column < rest * size; ++column) {
      start.counts[column % rest] += start.counts[column];
      start.variances[column % rest] += start.variances[column];
    }
    for (double& variance : start.variances) variance /= static_cast<double>(size);
  }
}

/// False if no variable could be set.
bool start_set(Model& model, const Dataset& data, const FactorSet& set, std::uint64_t seed, int attempt,
               std::map<int, std::int64_t>& taken, const Matrix& known, Start& start) {
  const auto scores = find_handle(model, set.scores, set.factor);
  const auto has_handle = [&](const FactorView& view) {
    return view.multiplier && loadings_handle(model, view, set.factor);
  };
  if (set.labelled || (!scores && std::ranges::none_of(set.views, has_handle))) return false;
  Decomposition found =
      decompose(model, data, set, seed, attempt, scores && scores->is_positive(), taken, known);
  start.has_doubtful_factors = start.has_doubtful_factors || !found.is_clear;
  start.clear_factors = found.clear;
  if (known.columns > 0 && found.clear == 0) return false;
  for (ViewStart& view : found.views) fold(model, set.factor, view, start.posterior);
  if (scores) set_scores(*scores, found.scores, start.posterior);
  std::vector<int> informed = set_all_loadings(model, data, set, found, scores.has_value(), start.posterior);
  // Where the scores cannot be set, as under a Gaussian process, the loadings lead instead.
  if (scores) informed = {scores->variable};
  start.informed.insert(start.informed.end(), informed.begin(), informed.end());
  return !informed.empty();
}

}  // namespace

std::vector<FactorSet> start_free_factors(Model& model, const Dataset& data, std::uint64_t seed, int attempt,
                                          Start& start) {
  std::vector<FactorSet> decomposed;
  std::map<int, std::int64_t> taken;
  for (const FactorSet& set : find_factor_sets(model)) {
    if (start_set(model, data, set, seed, attempt, taken, {}, start)) decomposed.push_back(set);
  }
  return decomposed;
}

Start start_from_residual(Model& model, const Dataset& data, std::uint64_t seed, const FactorSet& set,
                          const Posterior& fitted) {
  // All that multiplies loadings along the same samples is known, covariates too.
  std::vector<Request> requests;
  for (const FactorSet& other : find_factor_sets(model)) {
    const auto multiplier = multiplier_of(other, other.views[0]);
    if (other.scores.axis == set.scores.axis)
      requests.push_back({multiplier ? multiplier->along_rows * other.scores.value : other.scores.value,
                          {other.factor, set.scores.axis}});
  }
  std::vector<float> columns(model.graph->size(set.scores.axis), 1);
  for (const std::vector<float>& more : evaluate(model, data, fitted, requests))
    columns.insert(columns.end(), more.begin(), more.end());
  Matrix known(model.graph->size(set.scores.axis), std::ssize(columns) / model.graph->size(set.scores.axis));
  for (std::int64_t at = 0; at < std::ssize(columns); ++at)
    known[at % known.rows][at / known.rows] = columns[at];
  Start start{start_from_priors(model, data)};
  std::map<int, std::int64_t> taken;
  if (!start_set(model, data, set, seed, 0, taken, orthonormalise(known), start)) start.clear_factors = 0;
  return start;
}

}  // namespace famc
