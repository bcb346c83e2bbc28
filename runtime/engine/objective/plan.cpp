#include "runtime/engine/objective/plan.hpp"

#include <utility>

#include "compiler/algebra/forms.hpp"
#include "compiler/graph/differentiate.hpp"

namespace famc {
namespace {

/// In evaluations. Quadrature spares a fit the noise of draws, and is worth as many as there are observed
/// entries, or as take no longer than starting a step's kernels.
constexpr double free_evaluations = 65536;

/// Good to about 1e-3 for a sigmoid at a scale of 4, and to 1e-6 at 2. `volume` is that in the whole model.
Quadrature training_quadrature(double observed, const std::function<double(const Axes&)>& volume) {
  Quadrature rule{.points = 16, .step = 0.72};
  rule.allows = [most = std::max(observed, free_evaluations) / rule.points, volume](Node node) {
    return volume(node->axes) <= most;
  };
  return rule;
}

Meter make_meter(Graph& graph, std::vector<Term> terms, std::vector<List>& lists) {
  Meter meter{.terms = std::move(terms), .list = lists.size()};
  Outputs& outputs = lists.emplace_back(Outputs(), lists[0].runs / 8).outputs;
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

double observed_entries(const Model& model) {
  double entries = 0;
  for (const Observation& observation : model.observations)
    entries += model.graph->volume(Axes(observation.axes));
  return entries;
}

Plan::Plan(Model& model, const Dataset& dataset, const Recipe& recipe)
    : model(model), own_data(std::make_unique<BoundData>(model, dataset)), data(*own_data), guides(model) {
  observed = observed_entries(model);
  derive(recipe, 1);
  step_cost = cost_of(kernel::values_of(lists[0].outputs));
}

Plan::Plan(BlockModel& block, const Plan& whole, const Recipe& recipe, bool has_minibatches)
    : model(block.model),
      data(block.data),
      guides(model),
      weights(block.weights),
      has_minibatches(has_minibatches),
      step_cost(whole.step_cost),
      observed(whole.observed) {
  const double blocks =
      static_cast<double>(block.partition.rows) / static_cast<double>(block.partition.length);
  derive(recipe, blocks);
  for (const auto& [list, runs] : std::exchange(lists, {})) {
    const Pass& pass = passes.emplace_back(split_at_totals(*model.graph, list, block.samples));
    lists.insert(lists.end(), {{pass.each_block, runs * blocks}, {pass.once, runs * blocks}});
  }
}

std::size_t Plan::add(List list) {
  lists.push_back(std::move(list));
  return lists.size() - 1;
}

Node Plan::add_setting(const char* name) { return model.graph->add_tensor({name, Role::Setting}); }

Node Plan::add_state(Node like, const char* name) {
  return state.emplace_back(
      model.graph->add_tensor({tensor_of(like).name + ":" + name, Role::State, tensor_of(like).axes}));
}

Node Plan::add_scratch(Node like, const char* name) {
  scratch.push_back(add_state(like, name));
  state.pop_back();
  return scratch.back();
}

Node Plan::spread(std::size_t variable) const {
  return guides[variable][LogScale] ? exp(guides[variable][LogScale])
                                    : first_unit * exp(log_units.at(variable));
}

Node Plan::kept(std::size_t variable) const {
  Node mask = model.graph->constant(1);
  for (std::size_t i = 0; i < switches.size(); ++i) {
    if (std::ranges::count(switches[i].own, variable) > 0) mask = mask * non_zero(1 - dropped[i]);
  }
  return mask;
}

bool Plan::draws() const {
  return std::ranges::any_of(terms, [](const Term& term) { return !term.drawn.empty(); });
}

void Plan::derive(const Recipe& recipe, double blocks) {
  Graph& graph = *model.graph;
  if (!recipe.options.steps) switches = find_switches(model);
  Model switched = model;
  for (const Switches& one : switches) {
    dropped.push_back(graph.add_tensor({"dropped", Role::State, {one.factor}}));
    apply_switches(switched, one, non_zero(1 - dropped.back()));
  }
  std::map<std::size_t, Node> prior_weights;
  for (std::size_t i = 0; i < model.variables.size(); ++i) prior_weights[i] = kept(i);
  // It makes a step dearer and a fit shorter, so it is of no use with a set number of steps.
  const Quadrature quadrature =
      recipe.options.steps ? Quadrature() : training_quadrature(observed, [&](const Axes& axes) {
        return graph.volume(axes) * (weights && axes.covers(weights->axes) ? blocks : 1);
      });
  const auto elbo = [&](Draws draws, bool weighted) {
    return elbo_terms(switched, guides, data.leaves,
                      {draws, weighted, recipe.may_expand_squares, weights, prior_weights, quadrature});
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
  for (const Node parameter : parameters) remembered.push_back(add_state(parameter, "remembered"));
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    if (!guides[i][LogScale]) log_units[i] = add_state(guides[i][Location], "log_unit");
  }
  recipe.add_lists(*this);

  const bool weighted = std::ranges::any_of(model.observations, &Node::operator bool, & Observation::weight);
  bound = make_meter(graph, weighted || draws_a_gate ? elbo(Draws::Exact, false) : terms, lists);
  progress = weighted ? make_meter(graph, terms, lists) : bound;
}

}  // namespace famc
