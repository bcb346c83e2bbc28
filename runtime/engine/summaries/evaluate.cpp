#include "runtime/engine/summaries/evaluate.hpp"

#include <algorithm>
#include <set>

#include "compiler/batching/samples.hpp"
#include "compiler/graph/interpreter.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/engine/device/bound_data.hpp"

namespace famc {
namespace {

/// The interpreter gets through this many entries of nodes in the time that one program takes to compile.
constexpr double most_interpreted = 1e6;

/// Opens the gates, and puts a constant for each variable that is the same everywhere, as most are at a
/// start.
Node fold_uniform_variables(const Model& model, const Posterior& locations, Node node) {
  std::map<Node, Node> constants;
  for (const int index : variables_in(model, node)) {
    const Variable& variable = model.variables[index];
    const std::vector<float>& location = locations[index][Location];
    if (variable.gate) constants[variable.gate] = model.graph->constant(1);
    if (!location.empty() && std::ranges::adjacent_find(location, std::not_equal_to()) == location.end()) {
      constants[variable.base] = model.graph->constant(location.front());
    }
  }
  return substitute(node, constants);
}

std::vector<double> dense_values(const Graph& graph, const Input& input, const Array& array) {
  if (!array.dense.empty()) return {array.dense.begin(), array.dense.end()};
  std::vector<double> values(static_cast<std::size_t>(graph.volume(input.values->axes)));
  const std::int64_t width = graph.size(tensor_of(input.values).axes.back());
  for (std::int64_t row = 0; row < std::ssize(array.codes); ++row)
    values[(row * width) + array.codes[row]] = 1;
  if (array.sparse) {
    const SparseRows& sparse = *array.sparse;
    for (std::int64_t row = 0; row + 1 < std::ssize(sparse.offsets); ++row) {
      for (std::int64_t at = sparse.offsets[row]; at < sparse.offsets[row + 1]; ++at) {
        values[(row * width) + sparse.columns[at]] = sparse.values[at];
      }
    }
  }
  return values;
}

std::vector<double> dense_mask(const Graph& graph, const Input& input, const Missing& missing) {
  std::vector<double> seen(static_cast<std::size_t>(graph.volume(Axes(input.axes))), 1);
  std::int64_t step = std::ssize(seen);
  for (std::size_t side = 0; side < missing.present.size(); ++side) {
    const std::int64_t size = graph.size(input.axes[side]);
    step /= size;
    if (missing.present[side].empty()) continue;
    for (std::int64_t at = 0; at < std::ssize(seen); ++at)
      seen[at] *= missing.present[side][at / step % size];
  }
  for (const std::int64_t at : missing.holes) seen[at] = 0;
  return seen;
}

TensorValues leaf_values(const Model& model, const Dataset& data, const Posterior& locations, Node root) {
  const std::vector<Node> nodes = reachable({root});
  const std::set<Node> needed(nodes.begin(), nodes.end());
  TensorValues values;
  for (std::size_t index = 0; index < model.inputs.size(); ++index) {
    const Input& input = model.inputs[index];
    if (needed.contains(input.values)) {
      values[input.values->tensor] = dense_values(*model.graph, input, data.arrays[index]);
    }
    if (input.order && needed.contains(input.order)) {
      const std::vector<float> order = positions_in_order(data.arrays[index].dense);
      values[input.order->tensor].assign(order.begin(), order.end());
    }
    if (input.seen && needed.contains(input.seen)) {
      values[input.seen->tensor] = dense_mask(*model.graph, input, data.arrays[index].missing);
    }
  }
  for (const int index : variables_in(model, root)) {
    const std::vector<float>& location = locations[index][Location];
    values[model.variables[index].base->tensor].assign(location.begin(), location.end());
  }
  return values;
}

/// A guide with next to no spread, so that its means are the values at its locations.
Posterior point_masses(const Model& model, const Posterior& locations, const std::vector<Request>& requests) {
  std::set<int> needed;
  for (const Request& request : requests) {
    for (const int index : variables_in(model, request.value)) needed.insert(index);
  }
  Posterior posterior(model.variables.size());
  for (const int index : needed) {
    const Variable& variable = model.variables[index];
    const auto size = static_cast<std::size_t>(model.graph->volume(Axes(variable.axes)));
    posterior[index][Location] = locations[index][Location];
    posterior[index][LogScale].assign(variable.guide == Guide::Point ? 0 : size, -30);
    posterior[index][GateLogit].resize(variable.gate ? size : 0);
  }
  return posterior;
}

}  // namespace

std::vector<std::vector<float>> evaluate(Model& model, const Dataset& data, const Posterior& locations,
                                         std::vector<Request> requests) {
  const Graph& graph = *model.graph;
  std::vector<std::vector<float>> results(requests.size());
  std::vector<Request> large;
  std::vector<std::size_t> places;
  double budget = most_interpreted;
  for (std::size_t index = 0; index < requests.size(); ++index) {
    Request& request = requests[index];
    request.value = fold_uniform_variables(model, locations, request.value);
    const double size = graph.volume(Axes(request.axes));
    double cost = size;
    for (const Node node : reachable({request.value})) cost += graph.volume(node->axes);
    if (request.value->op == Op::Constant) {
      results[index].assign(static_cast<std::size_t>(size), static_cast<float>(request.value->value));
    } else if (cost <= budget && !is_streamed(data)) {
      budget -= cost;
      const auto values =
          interpret(request.value, request.axes, leaf_values(model, data, locations, request.value));
      results[index].assign(values.begin(), values.end());
    } else {
      large.push_back(request);
      places.push_back(index);
    }
  }
  if (large.empty()) return results;
  auto compiled = summarise(model, data, point_masses(model, locations, large), large);
  for (std::size_t index = 0; index < large.size(); ++index)
    results[places[index]] = std::move(compiled[index]);
  return results;
}

Excerpts excerpts_of(Model& model, const Dataset& data) {
  std::vector<Node> frozen = sample_statistics(expressions_of(model, false), sample_axis(model));
  std::erase_if(frozen, [](Node node) { return node->op == Op::Size; });
  std::vector<Request> requests;
  requests.reserve(frozen.size());
  for (const Node node : frozen) requests.push_back({node, node->axes.list()});
  std::vector<Array> arrays;
  for (std::vector<float>& values : evaluate(model, data, {}, requests))
    arrays.push_back({.dense = std::move(values)});
  return {model, data, frozen, std::move(arrays)};
}

}  // namespace famc
