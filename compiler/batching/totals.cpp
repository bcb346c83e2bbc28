#include "compiler/batching/totals.hpp"

#include <set>

#include "compiler/batching/samples.hpp"

namespace famc {
namespace {

using Outputs = std::vector<kernel::Output>;

/// Gives each sum a leaf, which `pass` fills and `readers` then read in its place.
void cut_out(Graph& graph, const std::vector<Node>& sums, Pass& pass, Outputs& readers) {
  std::map<Node, Node> leaves;
  for (const Node part : sums) {
    leaves[part] = pass.totals.emplace_back(graph.add_tensor({"total", Role::State, part->axes.list()}));
    pass.each_block.push_back({pass.totals.back(), part});
  }
  for (kernel::Output& output : readers) output.value = substitute(output.value, leaves);
}

std::vector<Node> innermost_sums(const std::vector<Node>& roots, Axis samples) {
  std::vector<Node> found;
  std::set<Node> waiting;
  for (const Node node : reachable(roots)) {
    const bool waits =
        std::ranges::any_of(node->operands, [&](Node below) { return waiting.contains(below); });
    if (sums_along(node, samples) && !waits) found.push_back(node);
    if (sums_along(node, samples) || waits) waiting.insert(node);
  }
  return found;
}

}  // namespace

Node weigh_sums(Node root, Node weights) {
  const Axis samples = tensor_of(weights).axes[0];
  return rewrite(root, [&](Node node) {
    return sums_along(node, samples) ? sum(summed_axes(node), weights * node[0]) : node;
  });
}

Pass split_at_totals(Graph& graph, const Outputs& outputs, Axis samples) {
  Pass pass;
  for (const kernel::Output& output : outputs)
    (output.target->axes.has(samples) ? pass.each_block : pass.once).push_back(output);
  const auto is_sum = [&](Node node) { return sums_along(node, samples); };
  cut_out(graph, outermost(values_of(pass.once), is_sum), pass, pass.once);
  return pass;
}

std::vector<Pass> extract_totals(Graph& graph, Outputs& outputs, Axis samples) {
  std::vector<Pass> passes;
  for (std::vector<Node> sums; !(sums = innermost_sums(values_of(outputs), samples)).empty();)
    cut_out(graph, sums, passes.emplace_back(), outputs);
  return passes;
}

}  // namespace famc
