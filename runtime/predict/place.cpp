#include "runtime/predict/place.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/error.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/svi/held.hpp"
#include "runtime/svi/summarise.hpp"

namespace famc {
namespace {

template <class List>
bool runs_along(const Graph& graph, const List& axes, Axis samples) {
  return std::ranges::any_of(axes, [&](Axis axis) { return graph.original(axis) == samples; });
}

Axis find_sample_axis(const Model& model, const std::string& name) {
  if (name.empty()) {
    if (model.observations.empty() || model.observations[0].axes.empty())
      throw UserError("this model observes nothing along an axis; name the new samples' axis with --along");
    return model.graph->original(model.observations[0].axes[0]);
  }
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    if (model.graph->axes[axis].name == name) return model.graph->original(axis);
  }
  throw UserError(fmt::format("--along {}: the model has no such axis", name));
}

std::vector<Node*> expressions_of(Model& model, std::vector<Node>& variances) {
  std::vector<Node*> all;
  for (Variable& one : model.variables) all.insert(all.end(), {&one.log_prior, &one.typical});
  for (Observation& one : model.observations)
    all.insert(all.end(), {&one.value, &one.seen, &one.log_density, &one.weight, &one.mean});
  for (Target& target : model.targets) all.push_back(&target.term);
  for (Quantity& quantity : model.quantities) all.push_back(&quantity.value);
  for (Node& variance : variances) all.push_back(&variance);
  std::erase_if(all, [](const Node* node) { return !*node; });
  return all;
}

bool sums_samples(Node node, Axis samples) {
  const Graph& graph = node.graph();
  if (node->op == Op::Size) return graph.original(node->from) == samples;
  return node->op == Op::Sum && runs_along(graph, summed_axes(node), samples);
}

/// The outermost sums of data over the samples, in their order of creation.
std::vector<Node> sample_statistics(const std::vector<Node*>& expressions, Axis samples) {
  std::set<Node> seen;
  std::set<Node> found;
  std::vector<Node> pending;
  pending.reserve(expressions.size());
  for (const Node* expression : expressions) pending.push_back(*expression);
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->is_fixed() && sums_samples(node, samples)) {
      found.insert(node);
    } else {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
  }
  return {found.begin(), found.end()};
}

/// A new sample can be placed on its own only if the objective is a plain sum over the samples.
void refuse_tied_samples(const Model& model, Axis samples) {
  const Graph& graph = *model.graph;
  const auto check = [&](Node term, const std::string& place, bool is_total) {
    for (const Node node : term ? reachable({term}) : std::vector<Node>()) {
      const bool pairs =
          std::ranges::count_if(node->axes, [&](Axis a) { return graph.original(a) == samples; }) > 1;
      if (!pairs && (node->is_fixed() || !sums_samples(node, samples))) continue;
      if (!pairs && is_total && linear_coefficient(term, node)) continue;
      throw UserError(
          fmt::format("{}: error: this ties the labels of '{}' to each other, so new ones cannot be "
                      "placed on their own\n  fit them together with the others",
                      place, graph.axes[samples].name));
    }
  };
  for (const Variable& variable : model.variables) check(variable.log_prior, variable.place, false);
  for (const Observation& observation : model.observations)
    check(observation.log_density, observation.place, false);
  for (const Target& target : model.targets) check(target.term, target.place, true);
}

Array all_missing(const Graph& graph, const Input& input, Axis samples) {
  Array array;
  const double entries = graph.volume(Axes(input.axes));
  if (input.axes.size() == 2 && prefers_sparse(entries, 0)) {
    array.sparse = SparseRows{.offsets = std::vector<std::int64_t>(graph.size(input.axes[0]) + 1)};
  } else {
    array.dense.resize(static_cast<std::size_t>(entries));
  }
  for (const Axis axis : input.axes)
    array.missing.present.emplace_back(graph.original(axis) == samples ? graph.size(axis) : 0, 0);
  return array;
}

void bind_new_samples(Problem& problem, const Problem& trained, const DataOptions& options, Axis samples) {
  Model& model = problem.model;
  const std::vector<Binding> bindings = resolve_names(outline(problem.sources), options).bindings;
  std::vector<std::size_t> unread;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    Input& input = model.inputs[i];
    const bool is_bound = std::ranges::count(bindings, input.name, &Binding::input) > 0;
    const bool is_new = runs_along(*model.graph, input.axes, samples);
    if (is_bound && !is_new) {
      throw UserError(fmt::format("--data {}: these data do not vary along '{}', so the fit's own are used",
                                  input.name, model.graph->axes[samples].name));
    }
    if (!input.used || is_bound || (is_new && !input.seen)) continue;
    input.used = false;
    unread.push_back(i);
  }
  std::vector<std::vector<std::string>> known = trained.data.labels;
  known[samples].clear();
  bind_data(problem, bindings, options, nullptr, known);
  for (const std::size_t i : unread) {
    Input& input = model.inputs[i];
    input.used = true;
    problem.data.arrays[i] = runs_along(*model.graph, input.axes, samples)
                                 ? all_missing(*model.graph, input, samples)
                                 : trained.data.arrays[i];
  }
}

/// The statistics' values on the training data. A model made from the same text has the same nodes.
std::vector<std::vector<float>> measure_statistics(const Problem& trained, const Posterior& posterior,
                                                   Axis samples) {
  Generative generative;
  Model model = elaborate(trained.sources, trained.choices, generative);
  std::vector<Request> requests;
  for (const Node node : sample_statistics(expressions_of(model, generative.observation_variances), samples))
    requests.push_back({node, node->axes.list()});
  set_axis_sizes(model, trained.data);
  return summarise(model, trained.data, posterior, requests);
}

/// Turns each statistic into an input.
void freeze_statistics(Placement& placement, Axis samples, std::vector<std::vector<float>> values) {
  Model& model = placement.problem.model;
  const std::vector<Node*> expressions = expressions_of(model, placement.variances);
  const std::vector<Node> statistics = sample_statistics(expressions, samples);
  require(statistics.size() == values.size(), "one text gives one model");
  std::map<Node, Node> leaves;
  for (std::size_t i = 0; i < statistics.size(); ++i) {
    const std::vector<Axis>& axes = statistics[i]->axes.list();
    const std::string name = fmt::format("statistic{}", i);
    leaves[statistics[i]] = model.graph->add_tensor({name, Role::Data, axes});
    model.inputs.push_back({.name = name, .axes = axes, .values = leaves[statistics[i]], .used = true});
    placement.problem.data.arrays.push_back({.dense = std::move(values[i])});
  }
  for (Node* expression : expressions) *expression = substitute(*expression, leaves);
}

}  // namespace

Placement place(const Problem& trained, const Posterior& posterior, const DataOptions& options,
                const std::string& along) {
  const Axis samples = find_sample_axis(trained.model, along);
  refuse_tied_samples(trained.model, samples);
  Placement placement{.problem = {.sources = trained.sources, .choices = trained.choices}};
  Generative generative;
  Model& model = placement.problem.model = elaborate(trained.sources, trained.choices, generative);
  placement.variances = generative.observation_variances;
  bind_new_samples(placement.problem, trained, options, samples);
  freeze_statistics(placement, samples, measure_statistics(trained, posterior, samples));

  Posterior held = posterior;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    Variable& variable = model.variables[i];
    // With a start for every variable, no factors are sought in the new data.
    variable.init = model.graph->constant(variable.support == Support::Real ? 0 : 0.5);
    if (runs_along(*model.graph, variable.axes, samples)) {
      held[i] = {};
    } else {
      variable.log_prior = {};
    }
  }
  placement.fit = fit_the_rest(model, placement.problem.data, {.starts = 1}, held);
  return placement;
}

}  // namespace famc
