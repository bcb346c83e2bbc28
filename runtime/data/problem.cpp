#include "runtime/data/problem.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/error.hpp"
#include "runtime/data/binding/bind.hpp"
#include "runtime/data/binding/names.hpp"

namespace famc {

Inputs& Inputs::add(const std::string& name, const std::string& source) {
  bindings.emplace_back(name, source);
  return *this;
}

Inputs& Inputs::add(const std::string& name, LabelledArray array) {
  share(array);
  array.path = "<" + name + ">";
  add(name, array.path);
  arrays[bindings.back().second] = std::move(array);
  return *this;
}

Problem load_problem(Sources sources, Settings settings, const Inputs& options, ReadCache* cache) {
  const Outline shape = outline(sources);
  const ResolvedNames names = resolve_names(shape, options);
  Problem problem{.sources = std::move(sources),
                  .choices = {.settings = std::move(settings),
                              .instances = names.instances,
                              .unbound = unbound_inputs(shape, names)}};
  problem.model = elaborate(problem.sources, problem.choices);
  if (!shape.blocks.empty() && problem.model.observations.empty()) {
    throw UserError(fmt::format("the model needs at least one {}\n  add {} for each", shape.blocks[0].name,
                                option("data", "NAME=PATH")));
  }
  bind_data(problem, names.bindings, options, cache);
  return problem;
}

double data_bytes(const Problem& problem, bool with_streamed) {
  double words = 0;
  for (std::size_t i = 0; i < problem.data.arrays.size(); ++i) {
    const Array& array = problem.data.arrays[i];
    words += static_cast<double>(array.dense.size() + array.codes.size() + (2 * array.missing.holes.size()));
    if (array.sparse)
      words += 2 * static_cast<double>(array.sparse->offsets.size() + array.sparse->values.size());
    if (array.streamed && with_streamed)
      words += array.streamed->is_sparse ? 2 * static_cast<double>(array.streamed->non_zeros)
                                         : problem.model.graph->volume(Axes(problem.model.inputs[i].axes));
  }
  return 4 * words;
}

void set_axis_sizes(Model& model, const Dataset& data) {
  require(std::ssize(data.labels) == model.axis_count, "a data set has labels for each of its model's axes");
  Graph& graph = *model.graph;
  for (Axis axis = 0; axis < std::ssize(graph.axes); ++axis) {
    const Axis original = graph.original(axis);
    if (original < model.axis_count) graph.axes[axis].size = std::ssize(data.labels[original]);
  }
}

}  // namespace famc
