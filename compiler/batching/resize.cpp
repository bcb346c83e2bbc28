#include "compiler/batching/resize.hpp"

#include <fmt/format.h>

namespace famc {

Model resize_samples(const Model& whole, Axis samples, std::int64_t length, const std::vector<Node>& frozen,
                     std::vector<Node>& others) {
  Model model{.axis_count = whole.axis_count,
              .inputs = whole.inputs,
              .variables = whole.variables,
              .observations = whole.observations,
              .targets = whole.targets,
              .growing = whole.growing,
              .options = whole.options};
  Graph& graph = *model.graph;
  graph.axes = whole.graph->axes;
  graph.tensors = whole.graph->tensors;
  graph.axes[samples].size = length;

  std::vector<Node*> places = expressions_of(model, false);
  std::ranges::copy(leaves_of(model), std::back_inserter(places));
  for (Node& other : others) places.push_back(&other);
  std::erase_if(places, [](const Node* node) { return !*node; });
  std::vector<Node> roots;
  roots.reserve(places.size());
  for (const Node* place : places) roots.push_back(*place);

  std::map<Node, Node> copies;
  for (std::size_t i = 0; i < frozen.size(); ++i)
    copies[frozen[i]] = graph.add_tensor({fmt::format("statistic{}", i), Role::Data, frozen[i]->axes.list()});
  const auto copy = [&](Node node) {
    switch (node->op) {
      case Op::Constant: return graph.constant(node->value);
      case Op::Leaf: return graph.leaf(node->tensor);
      case Op::Size: return graph.constant(static_cast<double>(whole.graph->size(node->from)));
      case Op::Position: return graph.position(node->from);
      default: break;
    }
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = copies.at(operand);
    return rebuild(node, std::move(operands));
  };
  for (const Node node : reachable(roots)) {
    if (!copies.contains(node)) copies[node] = copy(node);
  }
  for (Node* place : places) *place = copies.at(*place);
  for (const Node node : frozen) {
    const Tensor& tensor = tensor_of(copies.at(node));
    model.inputs.push_back(
        {.name = tensor.name, .axes = tensor.axes, .values = copies.at(node), .used = true});
  }
  return model;
}

}  // namespace famc
