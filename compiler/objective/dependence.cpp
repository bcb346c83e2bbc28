#include "compiler/objective/dependence.hpp"

#include <map>

namespace famc {

std::set<Node> random_leaves(Node node) {
  std::set<Node> leaves;
  if (!node->is_random()) return leaves;
  for (const Node below : reachable({node})) {
    if (below->op == Op::Leaf && below->is_random()) leaves.insert(below);
  }
  return leaves;
}

std::vector<std::vector<Node>> independent_groups(const std::vector<Node>& nodes) {
  std::vector<std::vector<Node>> groups;
  std::map<Node, std::size_t> owner;
  for (const Node node : nodes) {
    std::vector<Node> group;
    for (const Node leaf : random_leaves(node)) {
      const std::size_t previous = owner.try_emplace(leaf, groups.size()).first->second;
      if (previous == groups.size()) continue;
      group.insert(group.end(), groups[previous].begin(), groups[previous].end());
      groups[previous].clear();
      for (auto& [other, index] : owner) index = index == previous ? groups.size() : index;
    }
    group.push_back(node);
    groups.push_back(std::move(group));
  }
  std::erase_if(groups, [](const auto& group) { return group.empty(); });
  return groups;
}

std::set<Node> non_gaussian_leaves(Node node) {
  std::set<Node> leaves;
  for (const Node below : reachable({node})) {
    if (!below->is_random()) continue;
    bool linear = false;
    switch (below->op) {
      case Op::Leaf: linear = below->has(Role::Latent); break;
      case Op::Mul: linear = !below[0]->is_random() || !below[1]->is_random(); break;
      case Op::Where: linear = !below[0]->is_random(); break;
      case Op::Add:
      case Op::Sum:
      case Op::Lookup:
      case Op::Cumsum:
      case Op::Lag:
      case Op::Rename: linear = true; break;
      default: break;
    }
    if (!linear) leaves.merge(random_leaves(below));
  }
  return leaves;
}

std::vector<Node> addends(Node root) {
  std::vector<Node> found;
  std::set<Node> pending{root};
  while (!pending.empty()) {
    const Node node = pending.extract(std::prev(pending.end())).value();
    const bool is_linear = node->op == Op::Add || node->op == Op::Sum ||
                           (node->op == Op::Mul && !(node[0]->is_random() && node[1]->is_random()));
    if (is_linear) {
      pending.insert(node->operands.begin(), node->operands.end());
    } else {
      found.push_back(node);
    }
  }
  return found;
}

bool lag_is_independent(const std::vector<Node>& roots, Node lagged) {
  const Node leaf = lagged[0];
  const Graph& graph = leaf.graph();
  if (leaf->op != Op::Leaf || !leaf->has(Role::Latent) || !leaf->axes.has(lagged->from)) return false;
  return std::ranges::all_of(reachable(roots), [&](Node node) {
    if (node == lagged || node == leaf || is_elementwise(node->op) || !random_leaves(node).contains(leaf))
      return true;
    const Axes mixed = node->op == Op::Sum ? summed_axes(node) : Axes{node->from};
    return node->op != Op::Damp && !graph.originals(mixed).contains(graph.original(lagged->from));
  });
}

std::set<Node> leaves_shared_along(Node node, Axis axis) {
  // Follows, down to each occurrence of a leaf, the names under which `axis` is still a free index.
  std::map<Node, Axes> common;
  std::set<std::pair<Node, Axes>> pending{{node, {axis}}};
  while (!pending.empty()) {
    const auto [next, free] = pending.extract(std::prev(pending.end())).value();
    if (!next->is_random()) continue;
    Axes names = free & next->axes;
    if (next->op == Op::Leaf) common[next] = common.try_emplace(next, names).first->second & names;
    if (next->op == Op::InverseCholesky) names = names - Axes{next->from, next->to};
    if (is_running(next->op)) names = names - Axes{next->from};
    if (next->op == Op::Rename && names.has(next->to)) names = names | Axes{next->from};
    for (const Node operand : next->operands) pending.emplace(operand, names & operand->axes);
  }
  std::set<Node> shared;
  for (const auto& [leaf, names] : common) {
    if (names.empty()) shared.insert(leaf);
  }
  return shared;
}

}  // namespace famc
