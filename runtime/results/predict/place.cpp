#include "runtime/results/predict/place.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/engine/objective/dropped.hpp"
#include "runtime/engine/summaries/summarise.hpp"

namespace famc {
namespace {

Axis find_sample_axis(const Model& model, const std::string& name) {
  if (name.empty()) {
    if (sample_axis(model) == no_axis)
      throw UserError("this model observes nothing along an axis; name the new samples' axis with " +
                      option("along"));
    return sample_axis(model);
  }
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    if (model.graph->axes[axis].name == name) return model.graph->original(axis);
  }
  throw UserError(option("along", name) + ": the model has no such axis");
}

Array all_missing(const Graph& graph, const Input& input, Axis samples) {
  Array array;
  const double entries = graph.volume(Axes(input.axes));
  if (input.axes.size() == 2 && prefers_sparse(entries, 0)) {
    array.sparse = SparseRows{.offsets = std::vector<std::int64_t>(graph.size(input.axes[0]) + 1)};
  } else {
    array.dense.own().resize(static_cast<std::size_t>(entries));
  }
  for (const Axis axis : input.axes)
    array.missing.present.emplace_back(graph.original(axis) == samples ? graph.size(axis) : 0, 0);
  return array;
}

void bind_new_samples(Problem& problem, const Problem& trained, const Inputs& options, Axis samples) {
  Model& model = problem.model;
  const std::vector<Binding> bindings = resolve_names(outline(problem.sources), options).bindings;
  std::vector<std::size_t> unread;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    Input& input = model.inputs[i];
    const bool is_bound = std::ranges::count(bindings, input.name, &Binding::input) > 0;
    const bool is_new = runs_along(*model.graph, input.axes, samples);
    if (is_bound && !is_new) {
      throw UserError(fmt::format("{}: these data do not vary along '{}', so the fit's own are used",
                                  option("data", input.name), model.graph->axes[samples].name));
    }
    if (!input.used || is_bound || (is_new && !input.seen)) continue;
    input.used = false;
    unread.push_back(i);
  }
  std::vector<std::vector<std::string>> known = trained.data.labels;
  known[samples].clear();
  problem.former_labels = trained.former_labels;
  problem.unobserved = find_unobserved(trained);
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
  for (const Node node : sample_statistics(expressions_of(model, true), samples))
    requests.push_back({node, node->axes.list()});
  set_axis_sizes(model, trained.data);
  return summarise(model, trained.data, posterior, requests);
}

/// Turns each statistic into an input.
void freeze_statistics(Placement& placement, Axis samples, std::vector<std::vector<float>> values) {
  Model& model = placement.problem.model;
  const std::vector<Node*> expressions = expressions_of(model, true);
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

/// The new samples with a score further outside the fitted ones' range than that is wide.
std::vector<std::string> find_strays(const Placement& placement, const Posterior& trained, Axis samples) {
  const Model& model = placement.problem.model;
  const std::vector<std::string>& labels = placement.problem.data.labels[samples];
  std::set<std::string> strays;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const std::vector<Axis>& axes = model.variables[i].axes;
    if (axes.size() < 2 || std::ranges::count(axes, samples) == 0) continue;
    const auto [low, high] = std::ranges::minmax(trained[i][Location]);
    const float reach = std::max(high - low, 1.0F);
    const std::vector<float>& scores = placement.fit.posterior[i][Location];
    for (std::int64_t row = 0; row < std::ssize(labels); ++row) {
      for_each_entry_of(model, static_cast<int>(i), Location, samples, row, [&](std::size_t at) {
        if (scores[at] < low - reach || scores[at] > high + reach) strays.insert(labels[row]);
      });
    }
  }
  return {strays.begin(), strays.end()};
}

}  // namespace

Fit refit(const Model& model, const Dataset& data, const Posterior& posterior,
          const std::function<bool(int)>& is_free) {
  Model working = fork(model);
  Posterior held(posterior.size());
  for (int index = 0; index < std::ssize(working.variables); ++index) {
    Variable& variable = working.variables[index];
    // With a start for every variable, no factors are sought in the data.
    variable.init = working.graph->constant(variable.support == Support::Real ? 0 : 0.5);
    if (is_free(index)) continue;
    held[index] = posterior[index];
    variable.log_prior = {};
  }
  return optimise_the_rest(working, data, {.starts = 1}, held);
}

Placement place(const Problem& trained, const Posterior& posterior, const Inputs& options,
                const std::string& along) {
  const Axis samples = find_sample_axis(trained.model, along);
  if (const auto tie = find_tie(trained.model, samples))
    throw UserError("new samples cannot be placed on their own; fit them together with the others\n  " +
                    *tie);
  Placement placement{.problem = {.sources = trained.sources, .choices = trained.choices}};
  Generative generative;
  Model& model = placement.problem.model = elaborate(trained.sources, trained.choices, generative);
  bind_new_samples(placement.problem, trained, options, samples);
  freeze_statistics(placement, samples, measure_statistics(trained, posterior, samples));

  placement.fit = refit(model, placement.problem.data, posterior, [&](int index) {
    return runs_along(*model.graph, model.variables[index].axes, samples);
  });
  placement.strays = find_strays(placement, posterior, samples);
  return placement;
}

}  // namespace famc
