#include "runtime/svi/training_plan.hpp"

#include "compiler/algebra/forms.hpp"
#include "compiler/graph/differentiate.hpp"
#include "runtime/svi/choose_device.hpp"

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
    : data(model, dataset), guides(model) {
  Graph& graph = *model.graph;
  const auto elbo = [&](Draws draws, bool weighted) {
    return elbo_terms(model, guides, data.leaves, {draws, weighted, may_expand_squares});
  };
  terms = elbo(Draws::Differentiable, true);
  Node objective = graph.constant(0);
  bool draws_a_gate = false;
  for (const Term& term : terms) {
    objective = objective + (term.is_divergence ? options.kl_weight : 1) * term.value;
    for (const int variable : term.drawn) draws_a_gate = draws_a_gate || model.variables[variable].gate;
  }
  update = make_update(model, guides, objective, options);
  std::vector<Node> values;
  values.reserve(update.outputs.size());
  for (const kernel::Output& output : update.outputs) values.push_back(output.value);
  step_cost = cost_of(values);

  std::vector<Outputs> lists{update.outputs};
  const bool weighted = std::ranges::any_of(model.observations, [](const Observation& observation) {
    return static_cast<bool>(observation.weight);
  });
  bound = make_meter(graph, weighted || draws_a_gate ? elbo(Draws::Exact, false) : terms, lists);
  progress = weighted ? make_meter(graph, terms, lists) : bound;
  double latents = 0;
  for (const Variable& variable : model.variables) latents += graph.volume(Axes(variable.axes));
  if (latents <= most_searched && !options.steps && !uses_adam(options)) {
    Outputs& outputs = lists.emplace_back();
    for (std::size_t i = 0; i < model.variables.size(); ++i) {
      outputs.push_back(
          {slopes.emplace_back(graph.add_tensor({"slope", Role::Data, model.variables[i].axes})),
           update.slopes[i]});
    }
  }
  lower_for_device(*this, graph, lists, options);
}

}  // namespace famc
