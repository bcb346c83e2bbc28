#include "compiler/graph/graph.hpp"

#include <bit>
#include <cmath>
#include <unordered_set>

#include "compiler/graph/facts.hpp"
#include "compiler/graph/interpreter.hpp"

namespace famc {

Graph::Graph(const Graph& other)
    : axes(other.axes),
      tensors(other.tensors),
      nodes_(other.nodes_),
      index_(other.index_),
      spares_(other.spares_) {
  for (NodeData& node : nodes_) {
    node.graph = this;
    for (Node& operand : node.operands) operand = counterpart(operand);
  }
  for (auto& [key, node] : index_) node = counterpart(node);
}

Axis Graph::add_axis(std::string name, std::int64_t size) {
  axes.push_back({.name = std::move(name), .size = size});
  return static_cast<Axis>(axes.size()) - 1;
}

Axis Graph::copy_axis(Axis axis, std::string name) {
  axes.push_back({.name = std::move(name), .size = size(axis), .original = original(axis)});
  return static_cast<Axis>(axes.size()) - 1;
}

Axis Graph::spare_axis(Axis axis, const Axes& taken) {
  std::vector<Axis>& spares = spares_[original(axis)];
  for (const Axis spare : spares) {
    if (!taken.has(spare)) return spare;
  }
  spares.push_back(copy_axis(axis, axes[original(axis)].name + std::string(spares.size() + 1, '\'')));
  return spares.back();
}

Axis Graph::original(Axis axis) const { return axes[axis].original == no_axis ? axis : axes[axis].original; }

std::multiset<Axis> Graph::originals(const Axes& space) const {
  std::multiset<Axis> found;
  for (const Axis axis : space) found.insert(original(axis));
  return found;
}

double Graph::volume(const Axes& space) const {
  double entries = 1;
  for (const Axis axis : space) entries *= static_cast<double>(size(axis));
  return entries;
}

Node Graph::add_tensor(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return leaf(static_cast<int>(tensors.size()) - 1);
}

Node Graph::leaf(int tensor) {
  return intern({.op = Op::Leaf, .axes = Axes(tensors[tensor].axes), .tensor = tensor});
}

Node Graph::constant(double value) { return intern({.op = Op::Constant, .value = value == 0 ? 0 : value}); }

Node Graph::size_of(Axis axis) {
  return size(axis) > 0 ? constant(static_cast<double>(size(axis))) : intern({.op = Op::Size, .from = axis});
}

Node Graph::position(Axis axis) { return intern({.op = Op::Position, .axes = {axis}, .from = axis}); }

Node Graph::intern(NodeData data) {
  std::vector<int> operands;
  operands.reserve(data.operands.size());
  for (const Node operand : data.operands) operands.push_back(operand->id);
  const auto [entry, is_new] =
      index_.try_emplace(Key{data.op, std::move(operands), std::bit_cast<std::uint64_t>(data.value),
                             data.tensor, data.from, data.to, data.axes});
  if (is_new) {
    data.id = static_cast<int>(nodes_.size());
    data.graph = this;
    infer_facts(data);
    entry->second = Node(&nodes_.emplace_back(std::move(data)));
  }
  return entry->second;
}

namespace {

bool is_constant(Node node) { return node->op == Op::Constant; }

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Equal || op == Op::NotEqual || op == Op::LogAddExp;
}

/// Constant factors float outwards, so that products which differ only by one share their work.
Node fold_product(Node a, Node b) {
  if (a->is(1)) return b;
  if (is_scaled(b)) return is_constant(a) ? (a * b[0]) * b[1] : b[0] * (a * b[1]);
  if (is_scaled(a)) return a[0] * (a[1] * b);
  return {};
}

}  // namespace

Node apply(Op op, std::vector<Node> operands) {
  Graph& graph = operands[0].graph();
  if (std::ranges::all_of(operands, is_constant)) {
    std::vector<double> values;
    values.reserve(operands.size());
    for (const Node operand : operands) values.push_back(operand->value);
    return graph.constant(evaluate_entry(op, values));
  }
  if (commutes(op) && !is_constant(operands[0]) && (is_constant(operands[1]) || operands[1] < operands[0])) {
    std::swap(operands[0], operands[1]);
  }
  if (op == Op::Add && operands[0]->is(0)) return operands[1];
  if (op == Op::Mul) {
    if (const Node folded = fold_product(operands[0], operands[1])) return folded;
  }
  if (op == Op::Where && is_constant(operands[0])) return operands[operands[0]->value != 0 ? 1 : 2];
  if (op == Op::Where && operands[1] == operands[2]) return operands[1];

  Axes axes;
  for (const Node operand : operands) axes = axes | operand->axes;
  return graph.intern({.op = op, .operands = std::move(operands), .axes = axes});
}

Node pow(Node base, double exponent) {
  Graph& graph = base.graph();
  if (exponent == 0) return graph.constant(1);
  if (exponent == 1) return base;
  if (is_constant(base)) return graph.constant(std::pow(base->value, exponent));
  return graph.intern({.op = Op::Pow, .operands = {base}, .axes = base->axes, .value = exponent});
}

Node sum(const Axes& over, Node operand) {
  Graph& graph = operand.graph();
  if (is_scaled(operand)) return operand[0] * sum(over, operand[1]);
  Node total = operand;
  if (!(over & operand->axes).empty()) {
    total = graph.intern({.op = Op::Sum, .operands = {operand}, .axes = operand->axes - over});
  }
  for (const Axis axis : over - operand->axes) total = total * graph.size_of(axis);
  return total;
}

Node lookup(Node operand, Node labels) {
  const Axis to = tensor_of(labels).axes[0];
  const Axis from = tensor_of(labels).axes[1];
  if (!operand->axes.has(from)) return operand;
  return operand.graph().intern({.op = Op::Lookup,
                                 .operands = {operand, labels},
                                 .axes = (operand->axes - Axes{from}) | Axes{to},
                                 .from = from,
                                 .to = to});
}

Node rename(Node operand, Axis from, Axis to) {
  if (from == to || !operand->axes.has(from)) return operand;
  if (is_scaled(operand)) return operand[0] * rename(operand[1], from, to);
  if (operand->op == Op::Rename && operand->to == from && !operand[0]->axes.has(from)) {
    return rename(operand[0], operand->from, to);
  }
  return operand.graph().intern({.op = Op::Rename,
                                 .operands = {operand},
                                 .axes = (operand->axes - Axes{from}) | Axes{to},
                                 .from = from,
                                 .to = to});
}

Node inverse_cholesky(Node matrix, Axis rows, Axis columns) {
  return matrix.graph().intern({.op = Op::InverseCholesky,
                                .operands = {matrix},
                                .axes = matrix->axes | Axes{rows, columns},
                                .from = rows,
                                .to = columns});
}

namespace {

/// `shape` has the walk's other fields.
Node walk_over(const NodeData& shape, std::vector<Node> operands) {
  Graph& graph = operands[0].graph();
  if (operands[0]->is(0)) return operands[0];
  const Axes axes = operands[0]->axes | Axes{shape.from};
  return graph.intern({.op = shape.op,
                       .operands = std::move(operands),
                       .axes = axes,
                       .value = shape.value,
                       .from = shape.from,
                       .to = shape.to});
}

Node walk_along(Op op, Node operand, const Route& route) {
  Graph& graph = operand.graph();
  const Axis groups = route.labels ? tensor_of(route.labels).axes[1] : no_axis;
  return walk_over({.op = op, .value = 1, .from = route.axis, .to = groups},
                   {operand, route.order ? route.order : graph.position(route.axis),
                    route.labels ? sum({groups}, route.labels * graph.position(groups)) : graph.constant(0)});
}

}  // namespace

Node cumsum(Node operand, const Route& route) { return walk_along(Op::Cumsum, operand, route); }
Node lag(Node operand, const Route& route) { return walk_along(Op::Lag, operand, route); }

Node walk_back(Node walk, Node operand) {
  return walk_over({.op = walk->op, .value = -walk->value, .from = walk->from, .to = walk->to},
                   {operand, walk[1], walk[2]});
}

Node largest(const Axes& over, Node operand, bool passes_gradient) {
  for (const Axis axis : over & operand->axes) {
    operand = operand.graph().intern({.op = Op::Largest,
                                      .operands = {operand},
                                      .axes = operand->axes - Axes{axis},
                                      .value = passes_gradient ? 1.0 : 0.0,
                                      .from = axis});
  }
  return operand;
}

Node log_sum_exp(const Axes& over, Node exponent, Node weight) {
  // Any shift gives the same value, so this one needs no gradient.
  const Node peak = largest(over, exponent, false);
  return peak + log(sum(over, weight * exp(exponent - peak)));
}

Node damp(Node operand, double factor) {
  if (operand->is_fixed()) return operand;
  return operand.graph().intern(
      {.op = Op::Damp, .operands = {operand}, .axes = operand->axes, .value = factor});
}

Node rebuild(Node node, std::vector<Node> operands) {
  if (node->op == Op::Size) return node.graph().size_of(node->from);
  if (operands == node->operands) return node;
  switch (node->op) {
    case Op::Pow: return pow(operands[0], node->value);
    case Op::Sum: return sum(summed_axes(node), operands[0]);
    case Op::Lookup: return lookup(operands[0], operands[1]);
    case Op::Rename: return rename(operands[0], node->from, node->to);
    case Op::InverseCholesky: return inverse_cholesky(operands[0], node->from, node->to);
    case Op::Cumsum:
    case Op::Lag:
      return walk_over({.op = node->op, .value = node->value, .from = node->from, .to = node->to},
                       std::move(operands));
    case Op::Largest: return largest({node->from}, operands[0], node->value != 0);
    case Op::Damp: return damp(operands[0], node->value);
    default: return famc::apply(node->op, std::move(operands));
  }
}

std::vector<Node> reachable(const std::vector<Node>& roots) {
  std::unordered_set<int> seen;
  std::vector<Node> found;
  std::vector<Node> pending = roots;
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (!seen.insert(node->id).second) continue;
    found.push_back(node);
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<Node> rewrite(const std::vector<Node>& roots, const std::function<Node(Node)>& rule) {
  std::map<Node, Node> rewritten;
  const auto images = [&](std::vector<Node> nodes) {
    for (Node& node : nodes) node = rewritten.at(node);
    return nodes;
  };
  for (const Node node : reachable(roots)) rewritten[node] = rule(rebuild(node, images(node->operands)));
  return images(roots);
}

Node rewrite(Node root, const std::function<Node(Node)>& rule) { return rewrite(std::vector{root}, rule)[0]; }

Node substitute(Node root, const std::map<Node, Node>& replacements) {
  std::map<Node, Node> rewritten = replacements;
  for (const Node node : reachable({root})) {
    if (rewritten.contains(node)) continue;
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = rewritten.at(operand);
    rewritten[node] = rebuild(node, std::move(operands));
  }
  return rewritten.at(root);
}

}  // namespace famc
