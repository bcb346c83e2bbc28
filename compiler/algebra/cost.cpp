#include "compiler/algebra/cost.hpp"

#include <set>

#include "compiler/algebra/sparsity.hpp"

namespace famc {
namespace {

double entry_price(Node node) {
  if (!is_elementwise(node->op)) return 0;
  return node->op >= Op::Exp ? price::function : price::elementwise;
}

Cost sparse_cost(Node node, const SparseSum& sum) {
  const Graph& graph = node.graph();
  const Axes pair{sum.row, sum.column};
  const double entries = graph.volume(pair) * graph.tensors[sum.pattern].density;
  double multiply_adds = sum.factor ? graph.volume(sum.factor->axes - pair) : 1;
  for (const Node dot : sum.dots) multiply_adds += graph.volume(summed_axes(dot));
  double each = multiply_adds;
  for (const Node inner : sum.inner) each += entry_price(inner);
  return {.time = entries * each * price::at_non_zero,
          .flops = entries * (2 * multiply_adds + static_cast<double>(sum.inner.size())),
          .sparse_sums = 1};
}

Cost dense_cost(Node node) {
  const Graph& graph = node.graph();
  const double entries = graph.volume(node->axes);
  if (is_walk(node->op)) return {.time = graph.volume(node->axes | node[0]->axes) * price::function};
  if (node->op != Op::Sum)
    return {.time = entries * entry_price(node), .flops = is_elementwise(node->op) ? entries : 0};
  const double terms = graph.volume(node[0]->axes);
  if (!is_contraction(node)) return {.time = terms * price::elementwise, .flops = terms};
  return {.time = terms + entries * price::stored, .flops = 2 * terms, .dense_contractions = 1};
}

}  // namespace

Cost cost_of(const std::vector<Node>& roots) {
  const std::map<Node, SparseSum> sparse = find_sparse_sums(roots);
  std::set<Node> in_every_run;
  for (std::vector<Node> pending = roots; !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    if (!in_every_run.contains(node) && !is_hoisted(node)) {
      in_every_run.insert(node);
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
  }
  Cost total;
  for (const Node node : dense_nodes(roots, sparse)) {
    const auto sum = sparse.find(node);
    const Cost cost = sum == sparse.end() ? dense_cost(node) : sparse_cost(node, sum->second);
    if (!in_every_run.contains(node)) {
      total.time += cost.time * price::once;
      continue;
    }
    total.time += cost.time;
    total.flops += cost.flops;
    total.dense_contractions += cost.dense_contractions;
    total.sparse_sums += cost.sparse_sums;
  }
  return total;
}

}  // namespace famc
