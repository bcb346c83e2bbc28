#include "runtime/engine/objective/plan.hpp"

#include <utility>

#include "compiler/algebra/forms.hpp"
#include "compiler/graph/differentiate.hpp"

namespace famc {
namespace {

Meter make_meter(Graph& graph, std::vector<Term> terms, std::vector<Outputs>& lists) {
  Meter meter{.terms = std::move(terms), .list = lists.size()};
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

Plan::Plan(Model& model, const Dataset& dataset, const Recipe& recipe)
    : model(model), own_data(std::make_unique<BoundData>(model, dataset)), data(*own_data), guides(model) {
  derive(recipe);
  step_cost = cost_of(kernel::values_of(lists[0]));
}

Plan::Plan(BlockModel& block, const Plan& whole, const Recipe& recipe, bool has_minibatches)
    : model(block.model),
      data(block.data),
      guides(model),
      weights(block.weights),
      has_minibatches(has_minibatches),
      step_cost(whole.step_cost) {
  derive(recipe);
  for (const Outputs& list : std::exchange(lists, {})) {
    const Pass& pass = passes.emplace_back(split_at_totals(*model.graph, list, block.samples));
    lists.insert(lists.end(), {pass.each_block, pass.once});
  }
}

std::size_t Plan::add(Outputs list) {
  lists.push_back(std::move(list));
  return lists.size() - 1;
}

Node Plan::add_setting(const char* name) { return model.graph->add_tensor({name, Role::Setting}); }

Node Plan::add_state(Node like, const char* name) {
  return state.emplace_back(
      model.graph->add_tensor({tensor_of(like).name + ":" + name, Role::State, tensor_of(like).axes}));
}

bool Plan::draws() const {
  return std::ranges::any_of(terms, [](const Term& term) { return !term.drawn.empty(); });
}

void Plan::derive(const Recipe& recipe) {
  Graph& graph = *model.graph;
  const auto elbo = [&](Draws draws, bool weighted) {
    return elbo_terms(model, guides, data.leaves, {draws, weighted, recipe.may_expand_squares, weights});
  };
  terms = elbo(Draws::Differentiable, true);
  Node objective = graph.constant(0);
  bool draws_a_gate = false;
  for (const Term& term : terms) {
    objective = objective + (term.is_divergence ? recipe.options.kl_weight : 1) * term.value;
    for (const int variable : term.drawn) draws_a_gate = draws_a_gate || model.variables[variable].gate;
  }
  parameters = guides.parameters();
  const std::vector<Node> derivatives = differentiate(objective, parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i)
    gradients[parameters[i]] = is_local(parameters[i]) ? derivatives[i] / weights : derivatives[i];
  recipe.add_lists(*this);

  const bool weighted = std::ranges::any_of(model.observations, &Node::operator bool, & Observation::weight);
  bound = make_meter(graph, weighted || draws_a_gate ? elbo(Draws::Exact, false) : terms, lists);
  progress = weighted ? make_meter(graph, terms, lists) : bound;
}

}  // namespace famc
