#include "compiler/graph/print.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace famc {

const char* name_of(Op op) {
  static constexpr std::array names{"constant", "leaf",      "size",       "position",
                                    "add",      "mul",       "pow",        "min",
                                    "max",      "<",         "<=",         "==",
                                    "!=",       "where",     "exp",        "expm1",
                                    "log",      "log1p",     "abs",        "sin",
                                    "cos",      "tanh",      "sigmoid",    "logit",
                                    "softplus", "logaddexp", "normal_cdf", "log_normal_cdf",
                                    "lgamma",   "digamma",   "log_rising", "digamma_rising",
                                    "sum",      "lookup",    "rename",     "inverse_cholesky",
                                    "cumsum",   "lag",       "largest",    "damp"};
  static_assert(names.size() == static_cast<std::size_t>(Op::Damp) + 1);
  return names[static_cast<std::size_t>(op)];
}

std::string names_of(const Graph& graph, const Axes& axes) {
  std::vector<std::string> names;
  for (const Axis axis : axes) names.push_back(graph.axes[axis].name);
  return fmt::format("{}", fmt::join(names, ", "));
}

namespace {

std::string reference(Node node) {
  if (node->op == Op::Constant) return fmt::format("{:g}", node->value);
  return node->op == Op::Leaf ? tensor_of(node).name : fmt::format("%{}", node->id);
}

}  // namespace

std::string print_graph(const std::vector<std::pair<std::string, Node>>& roots) {
  std::vector<Node> nodes;
  nodes.reserve(roots.size());
  for (const auto& [name, node] : roots) nodes.push_back(node);
  std::string text;
  for (const Node node : reachable(nodes)) {
    if (node->op == Op::Constant || node->op == Op::Leaf) continue;
    std::vector<std::string> arguments;
    for (const Node operand : node->operands) arguments.push_back(reference(operand));
    if (node->op == Op::Pow || node->op == Op::Damp || is_walk(node->op))
      arguments.push_back(fmt::format("{:g}", node->value));
    text += fmt::format("{}[{}] = {}({})\n", reference(node), names_of(node.graph(), node->axes),
                        name_of(node->op), fmt::join(arguments, ", "));
  }
  for (const auto& [name, node] : roots) text += fmt::format("{} := {}\n", name, reference(node));
  return text;
}

}  // namespace famc
