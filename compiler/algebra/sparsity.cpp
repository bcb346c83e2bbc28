#include "compiler/algebra/sparsity.hpp"

#include <optional>
#include <set>

namespace famc {
namespace {

/// A matrix product of data alone that has no more is kept, whatever else the fit holds.
constexpr double few_entries = 1 << 21;

bool is_dot(Node node, const Axes& pair) {
  if (!is_contraction(node) || summed_axes(node).size() != 1) return false;
  return std::ranges::all_of(node[0]->operands, [&](Node side) {
    return side->axes.size() == 2 && (side->axes & pair).size() == 1 && side->pattern < 0;
  });
}

/// Sorts the nodes of the weight by how a sparse kernel obtains them; false if it cannot obtain one.
bool trace_weight(SparseSum& sum) {
  const Axes pair{sum.row, sum.column};
  std::set<Node> pending{sum.weight};
  while (!pending.empty()) {
    const Node node = pending.extract(std::prev(pending.end())).value();
    const bool own_data = node->op == Op::Leaf && node->tensor == sum.pattern;
    if (node->op == Op::Constant || own_data) continue;
    if (node->axes != pair || (node->op == Op::Leaf && node->pattern < 0)) {
      sum.inputs.push_back(node);
    } else if (is_elementwise(node->op) || node->op == Op::Damp) {
      sum.inner.insert(sum.inner.begin(), node);
      pending.insert(node->operands.begin(), node->operands.end());
    } else if (is_dot(node, pair)) {
      sum.dots.push_back(node);
    } else {
      return false;
    }
  }
  return true;
}

std::optional<SparseSum> match_sparse_sum(Node node) {
  if (node->op != Op::Sum || !node[0]->vanishes()) return {};
  const Node body = node[0];
  const std::vector<Axis>& axes = node.graph().tensors[body->pattern].axes;
  const Axes pair(axes);
  const bool by_second = node->axes.has(axes[1]);
  SparseSum sum{.pattern = body->pattern,
                .row = axes[by_second ? 1 : 0],
                .column = axes[by_second ? 0 : 1],
                .weight = body};
  if (node->axes.has(sum.column)) return {};
  if (body->axes != pair) {
    if (!is_contraction(node) || summed_axes(node) != Axes{sum.column} || body->axes.size() != 3) return {};
    const std::size_t side = body[0]->pattern == sum.pattern ? 0 : 1;
    sum.weight = body[side];
    sum.factor = body[1 - side];
    if (sum.weight->axes != pair || !sum.factor->axes.has(sum.column)) return {};
  }
  return trace_weight(sum) ? std::optional(sum) : std::nullopt;
}

}  // namespace

std::vector<Node> dense_nodes(const std::vector<Node>& roots, const std::map<Node, SparseSum>& sparse) {
  std::set<Node> pending(roots.begin(), roots.end());
  std::vector<Node> found;
  const auto need = [&](const std::vector<Node>& nodes) { pending.insert(nodes.begin(), nodes.end()); };
  while (!pending.empty()) {
    const Node node = pending.extract(std::prev(pending.end())).value();
    found.push_back(node);
    if (const auto sum = sparse.find(node); sum != sparse.end()) {
      need(sum->second.inputs);
      if (sum->second.factor) pending.insert(sum->second.factor);
      for (const Node dot : sum->second.dots) need(dot[0]->operands);
    } else {
      need(is_contraction(node) ? node[0]->operands : node->operands);
    }
  }
  std::ranges::reverse(found);
  return found;
}

std::map<Node, SparseSum> find_sparse_sums(const std::vector<Node>& roots) {
  std::map<Node, SparseSum> sparse;
  for (const Node node : reachable(roots)) {
    if (auto sum = match_sparse_sum(node)) sparse.emplace(node, std::move(*sum));
  }
  for (std::size_t dropped = 1; dropped > 0;) {
    const std::vector<Node> dense = dense_nodes(roots, sparse);
    const auto is_dense = [&](Node node) { return std::binary_search(dense.begin(), dense.end(), node); };
    dropped = std::erase_if(sparse, [&](const auto& sum) {
      return !is_dense(sum.first) || std::ranges::any_of(sum.second.dots, is_dense);
    });
  }
  return sparse;
}

bool is_wide(Node node) {
  if (node->axes.empty()) return false;
  const Graph& graph = node.graph();
  // A fit holds many copies of each latent, so one more array of that size is cheaper than a matrix product.
  const auto is_no_smaller = [&](const Tensor& tensor) {
    return tensor.role == Role::Latent && graph.volume(Axes(tensor.axes)) >= graph.volume(node->axes);
  };
  if (node->is_fixed() && is_contraction(node) &&
      (graph.volume(node->axes) <= few_entries || std::ranges::any_of(graph.tensors, is_no_smaller)))
    return false;
  // Views change the names of the axes, so what lies under them is compared by the axes' originals.
  const std::multiset<Axis> own = graph.originals(node->axes);
  return std::ranges::none_of(reachable({node}), [&](Node leaf) {
    if (leaf->op != Op::Leaf || leaf->is_fixed() != node->is_fixed()) return false;
    if (leaf->pattern >= 0 && leaf->axes == node->axes) return false;
    return std::ranges::includes(graph.originals(leaf->axes), own);
  });
}

}  // namespace famc
