#include "runtime/engine/objective/plan.hpp"

#include <utility>

#include "compiler/algebra/forms.hpp"
#include "compiler/graph/differentiate.hpp"

namespace famc {
namespace {

/// With more entries of latents than this, a search on the host would outlast the fit.
constexpr double most_searched = 2000;

Meter make_meter(Graph& graph, std::vector<Term> terms, std::vector<Outputs>& lists) {
  Meter meter{.terms = std::move(terms), .program = lists.size()};
  Outputs& outputs = lists.emplace_back();
  for (std::size_t term = 0; term < meter.terms.size(); ++term) {
    const LinearForm form = linear_form(undamped(meter.terms[term].value));
    meter.parts.push_back({term, form.constant, {}});
    for (const auto& [part, coefficient] : form.terms) {
      outputs.push_back({graph.add_tensor({"part"}), part});
      meter.parts.push_back({term, coefficient, outputs.back().target});
    }
  }
  return meter;
}

}  // namespace

TrainingPlan::TrainingPlan(Model& model, const Dataset& dataset, const FitOptions& options,
                           bool may_expand_squares)
    : model(model), own_data(std::make_unique<BoundData>(model, dataset)), data(*own_data), guides(model) {
  double latents = 0;
  for (const Variable& variable : model.variables) latents += model.graph->volume(Axes(variable.axes));
  derive(options, may_expand_squares, {}, latents <= most_searched && !options.steps && !uses_adam(options));
  step_cost = cost_of(kernel::values_of(update.outputs));
}

TrainingPlan::TrainingPlan(BlockModel& block, const TrainingPlan& whole, const FitOptions& options,
                           bool may_expand_squares, bool has_minibatches)
    : model(block.model), data(block.data), guides(model), step_cost(whole.step_cost) {
  derive(options, may_expand_squares, {block.weights, has_minibatches}, !whole.slopes.empty());
  for (const Outputs& list : std::exchange(lists, {})) {
    const Pass& pass = passes.emplace_back(split_at_totals(*model.graph, list, block.samples));
    lists.insert(lists.end(), {pass.each_block, pass.once});
  }
}

void TrainingPlan::derive(const FitOptions& options, bool may_expand_squares, const Batching& batching,
                          bool follows_ridges) {
  Graph& graph = *model.graph;
  const auto elbo = [&](Draws draws, bool weighted) {
    return elbo_terms(model, guides, data.leaves, {draws, weighted, may_expand_squares, batching.weights});
  };
  terms = elbo(Draws::Differentiable, true);
  Node objective = graph.constant(0);
  bool draws_a_gate = false;
  for (const Term& term : terms) {
    objective = objective + (term.is_divergence ? options.kl_weight : 1) * term.value;
    for (const int variable : term.drawn) draws_a_gate = draws_a_gate || model.variables[variable].gate;
  }
  update = make_update(model, guides, objective, options, batching);

  lists = {update.outputs};
  const bool weighted = std::ranges::any_of(model.observations, [](const Observation& observation) {
    return static_cast<bool>(observation.weight);
  });
  bound = make_meter(graph, weighted || draws_a_gate ? elbo(Draws::Exact, false) : terms, lists);
  progress = weighted ? make_meter(graph, terms, lists) : bound;
  if (follows_ridges) {
    Outputs& outputs = lists.emplace_back();
    for (std::size_t i = 0; i < model.variables.size(); ++i) {
      outputs.push_back(
          {slopes.emplace_back(graph.add_tensor({"slope", Role::Data, model.variables[i].axes})),
           update.slopes[i]});
    }
  }
}

}  // namespace famc
