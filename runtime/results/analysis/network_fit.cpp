#include "runtime/results/analysis/network_fit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/engine/blocks/block_model.hpp"

namespace famc {
namespace {

/// A criterion costs as much as many steps, so it is taken at steps that grow by this factor.
constexpr std::int64_t first_check = 20;
constexpr double check_growth = 1.6;
/// A fit gives up when it has taken this many times the steps of its best checkpoint, but never this early.
constexpr std::int64_t patience = 4;
constexpr std::int64_t fewest_steps = 500;

std::size_t prior_index(const Model& model) {
  const auto input = std::ranges::find(model.inputs, "network", &Input::name);
  if (input == model.inputs.end() || !input->used || input->axes.size() != 2 || input->seen)
    throw UserError("a network model uses data called network[gene, tf], which it does not observe");
  return input - model.inputs.begin();
}

}  // namespace

EdgeMatrix prior_of(const Problem& problem) {
  const Model& model = problem.model;
  const std::size_t index = prior_index(model);
  if (!edge_request(model, "edge", Statistic::Mean))
    throw UserError(
        "a network model has a latent or a let called edge[gene, tf], whose mean ranks the edges");
  const std::vector<Axis>& axes = model.inputs[index].axes;
  const auto has_genes = [&](const Observation& observation) { return Axes(observation.axes).has(axes[0]); };
  if (std::ranges::none_of(model.observations, has_genes))
    throw UserError("the first axis of the data called network must be the genes that are observed");
  EdgeMatrix prior{problem.data.labels[model.graph->original(axes[0])],
                   problem.data.labels[model.graph->original(axes[1])]};
  const Array& array = problem.data.arrays[index];
  const Entries<float> values = array.sparse ? to_dense(*array.sparse, prior.tfs.size()) : array.dense;
  prior.values.assign(values.begin(), values.end());
  return prior;
}

void replace_prior(Problem& problem, const std::vector<double>& values) {
  const std::size_t index = prior_index(problem.model);
  Array& array = problem.data.arrays[index] = {.dense = std::vector<float>(values.begin(), values.end())};
  const auto entries = static_cast<double>(values.size());
  if (!prefers_sparse(entries, entries - static_cast<double>(std::ranges::count(values, 0.0)))) return;
  append_rows(array.sparse.emplace(), std::exchange(array.dense, {}),
              problem.model.graph->size(problem.model.inputs[index].axes[1]));
}

std::optional<Request> edge_request(const Model& model, const std::string& name, Statistic statistic) {
  const std::vector<Axis>& axes = model.inputs[prior_index(model)].axes;
  const auto quantity = std::ranges::find(model.quantities, name, &Quantity::name);
  if (quantity == model.quantities.end() || Axes(quantity->axes) != Axes(axes)) return std::nullopt;
  return Request{quantity->value, axes, statistic};
}

std::vector<double> edge_summary(Problem& problem, const Posterior& posterior, Statistic statistic) {
  const Request request = edge_request(problem.model, "edge", statistic).value();
  const std::vector<float> values = summarise(problem.model, problem.data, posterior, {request})[0];
  return {values.begin(), values.end()};
}

StoppedFit fit_and_stop(Problem& problem, FitOptions options, const Stopping& stopping) {
  // Steps can be compared between fits only if each has one start.
  if (stopping.criterion || stopping.last_step) options.starts = 1;
  // A fit takes what memory there is, so the room for the best checkpoint is claimed before it starts.
  const double kept_bytes = guide_entries(problem.model) * sizeof(float);
  std::optional room = allocate<std::byte>(stopping.criterion ? kept_bytes : 0);
  std::optional<StoppedFit> best;
  const auto consider = [&](const Fit& state, bool early) {
    const double value = stopping.criterion ? stopping.criterion(state.posterior) : 0;
    if (best && (std::isnan(value) || value < best->criterion)) return;
    room.reset();
    best.reset();
    best = {{.status = early ? Status::MaxSteps : state.status,
             .steps = state.steps,
             .elbo = state.elbo,
             .elbo_se = state.elbo_se,
             .posterior = state.posterior,
             .trace = state.trace,
             .compile_seconds = state.compile_seconds,
             .start_seconds = state.start_seconds,
             .optimise_seconds = state.optimise_seconds},
            early,
            value};
  };

  std::int64_t step = 0;
  std::int64_t next_check = first_check;
  FitHooks hooks;
  hooks.progress = [&](const TracePoint& point) { step = point.step; };
  hooks.wants_checkpoint = [&] { return stopping.criterion && step >= next_check; };
  hooks.checkpoint = [&](const Fit& state) {
    consider(state, true);
    next_check = static_cast<std::int64_t>(check_growth * static_cast<double>(step));
  };
  hooks.should_stop = [&] {
    if (stopping.last_step) return step >= *stopping.last_step;
    return best && !options.steps && step > std::max(patience * best->fit.steps, fewest_steps);
  };
  const Fit last = fit(problem.model, problem.data, options, hooks);
  if (last.status != Status::Diverged) consider(last, last.status == Status::Interrupted);
  if (!best) throw std::runtime_error("the fit diverged in " + last.failure);
  return std::move(*best);
}

}  // namespace famc
