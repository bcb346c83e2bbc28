#include "compiler/graph/differentiate.hpp"

#include <cmath>
#include <numbers>
#include <ranges>
#include <set>

#include "compiler/error.hpp"

namespace famc {
namespace {

/// By the recurrence up to x + 4, and from there by the asymptotic series, to 1e-7.
Node trigamma(Node x) {
  const Node t = 1 / (x + 4);
  const Node square = pow(t, 2);
  Node total = t + 0.5 * square + t * square * (1.0 / 6 - square * (1.0 / 30 - square / 42));
  for (int i = 0; i < 4; ++i) total = total + pow(x + i, -2);
  return total;
}

/// The derivative of an elementwise node by one operand, or null where it is zero.
Node partial_derivative(Node node, std::size_t operand) {
  Graph& graph = node.graph();
  const Node x = node[operand];
  const Node other = node->operands.size() == 2 ? node[1 - operand] : Node();
  switch (node->op) {
    case Op::Add: return graph.constant(1);
    case Op::Mul: return other;
    case Op::Pow: return node->value * pow(x, node->value - 1);
    // A tie goes to the second operand, so that relu has slope 0 at 0.
    case Op::Min: return apply(operand == 0 ? Op::Less : Op::LessEqual, {x, other});
    case Op::Max: return apply(operand == 0 ? Op::Less : Op::LessEqual, {other, x});
    case Op::Less:
    case Op::LessEqual:
    case Op::Equal:
    case Op::NotEqual: return {};
    case Op::Exp: return node;
    case Op::Expm1: return exp(x);
    case Op::Log: return 1 / x;
    case Op::Log1p: return 1 / (1 + x);
    case Op::Abs: return less(graph.constant(0), x) - less(x, graph.constant(0));
    case Op::Sin: return apply(Op::Cos, {x});
    case Op::Cos: return -apply(Op::Sin, {x});
    case Op::Tanh: return 4 * sigmoid(2 * x) * sigmoid(-2 * x);
    case Op::Sigmoid: return node * sigmoid(-x);
    case Op::Logit: return 1 / (x * (1 - x));
    case Op::Softplus: return sigmoid(x);
    case Op::LogAddExp: return sigmoid(x - other);
    case Op::NormalCdf: return exp(-0.5 * pow(x, 2)) / std::sqrt(2 * std::numbers::pi);
    case Op::LogNormalCdf: {
      // Far in the tail the exponent cancels, and the ratio is near a short continued fraction.
      const Node tail = max(-x, 10);
      return where(less(x, graph.constant(-10)), tail + 1 / (tail + 2 / (tail + 3 / tail)),
                   exp(min(-0.5 * pow(x, 2) - node, 4)) / std::sqrt(2 * std::numbers::pi));
    }
    case Op::Lgamma: return apply(Op::Digamma, {x});
    case Op::LogRising:
      return operand == 0 ? apply(Op::DigammaRising, {x, other}) : apply(Op::Digamma, {x + other});
    case Op::Digamma: return trigamma(x);
    case Op::DigammaRising:
      return operand == 0 ? non_zero(other) * (trigamma(x + other) - trigamma(x)) : trigamma(x + other);
    default: throw InternalError("this operation has no derivative");
  }
}

/// sum(over, a * b), with the axes that only one factor has summed in that factor first.
Node sum_of_product(const Axes& over, Node a, Node b) {
  const Axes only_a = (over & a->axes) - b->axes;
  const Axes only_b = (over & b->axes) - a->axes;
  return sum(over - only_a - only_b, sum(only_a, a) * sum(only_b, b));
}

/// 1 below the diagonal, and a half on it.
Node lower_half(Graph& graph, Axis rows, Axis columns) {
  const std::vector<Node> places{graph.position(columns), graph.position(rows)};
  return 0.5 * (famc::apply(Op::Less, places) + famc::apply(Op::LessEqual, places));
}

/// With M the node, dM = -lower(M dK M') M, where lower() keeps the lower triangle and halves the diagonal.
/// The result is not symmetric, but K's changes are.
Node pull_back_inverse_cholesky(Node node, Node adjoint) {
  Graph& graph = node.graph();
  const Axis i = node->from;
  const Axis j = node->to;
  const Axis a = graph.spare_axis(i, node->axes);
  const Axis b = graph.spare_axis(i, node->axes | Axes{a});
  const Node rows_b = rename(node, i, b);
  const Node middle = lower_half(graph, a, b) * sum_of_product({j}, rename(adjoint, i, a), rows_b);
  return -sum_of_product({a}, rename(rename(node, i, a), j, i), sum_of_product({b}, middle, rows_b));
}

Node push_inverse_cholesky(Node node, Node change) {
  Graph& graph = node.graph();
  const Axis i = node->from;
  const Axis j = node->to;
  const Axis a = graph.spare_axis(i, node->axes);
  const Axis b = graph.spare_axis(i, node->axes | Axes{a});
  const Node rows_b = rename(node, i, b);
  const Node right = rename(sum_of_product({j}, change, rows_b), i, a);
  return -sum_of_product({b}, lower_half(graph, i, b) * sum_of_product({a}, rename(node, j, a), right),
                         rows_b);
}

/// Each entry's part in the `Largest` of them. Ties share it.
Node part_in_largest(Node node) {
  const Node is_top = apply(Op::Equal, {node[0], node});
  return is_top / max(sum({node->from}, is_top), 1);
}

/// Null where it is zero. A product under a sum gives two sums, so that a contraction stays one.
Node push_forward(Node node, const std::map<Node, Node>& known) {
  const auto of = [&](Node operand) { return known.contains(operand) ? known.at(operand) : Node(); };
  if (std::ranges::none_of(node->operands, [&](Node operand) { return known.contains(operand); })) return {};
  Node total = node.graph().constant(0);
  switch (node->op) {
    case Op::Lookup: return lookup(of(node[0]), node[1]);
    case Op::Rename: return rename(of(node[0]), node->from, node->to);
    case Op::InverseCholesky: return push_inverse_cholesky(node, of(node[0]));
    case Op::Cumsum:
    case Op::Lag: return rebuild(node, {of(node[0]), node[1], node[2]});
    case Op::Largest:
      return node->value == 0 ? Node() : sum({node->from}, part_in_largest(node) * of(node[0]));
    case Op::Where:
      return where(node[0], of(node[1]) ? of(node[1]) : total, of(node[2]) ? of(node[2]) : total);
    case Op::Sum:
      if (!is_contraction(node)) return sum(summed_axes(node), of(node[0]));
      for (std::size_t i = 0; i < 2; ++i) {
        if (of(node[0][i])) total = total + sum_of_product(summed_axes(node), of(node[0][i]), node[0][1 - i]);
      }
      return total;
    default: break;
  }
  for (std::size_t i = 0; i < node->operands.size(); ++i) {
    if (const Node slope = of(node[i]) ? partial_derivative(node, i) : Node())
      total = total + slope * of(node[i]);
  }
  return total;
}

Node skip_damp(Node node) { return node->op == Op::Damp ? node[0] : node; }

class Adjoints {
 public:
  Adjoints(Node objective, const std::vector<Node>& leaves) : active_(leaves.begin(), leaves.end()) {
    const std::vector<Node> nodes = reachable({objective});
    for (const Node node : nodes) {
      const bool stops = (node->op == Op::Damp || node->op == Op::Largest) && node->value == 0;
      if (!stops && std::ranges::any_of(node->operands, [&](Node x) { return active_.contains(x); }))
        active_.insert(node);
    }
    parts_[objective].push_back(objective.graph().constant(1));
    for (const Node node : nodes | std::views::reverse) {
      if (!parts_.contains(node) || !active_.contains(node)) continue;
      const Node adjoint = total(node);
      for (std::size_t i = 0; i < node->operands.size(); ++i) {
        const Node operand = node[i];
        if (!active_.contains(operand)) continue;
        if (const Node part = pull_back(node, i, adjoint)) parts_[operand].push_back(part);
        const bool is_diagonal = node->op == Op::Rename && operand->axes.has(node->to);
        if (node->op == Op::Where || is_diagonal || node->op == Op::Largest || gated_.contains(node))
          gated_.insert(operand);
      }
    }
  }

  /// Parts with fewer axes are added first, while that is cheap.
  Node total(Node node) {
    std::vector<Node>& parts = parts_[node];
    std::ranges::stable_sort(parts, {}, [](Node part) { return part->axes.size(); });
    Node adjoint = node.graph().constant(0);
    for (const Node part : parts) adjoint = adjoint + part;
    return adjoint;
  }

 private:
  Node pull_back(Node node, std::size_t operand, Node adjoint) const {
    const Axes broadcast = node->axes - node[operand]->axes;
    const Node zero = node.graph().constant(0);
    switch (node->op) {
      case Op::Sum: return adjoint;
      case Op::Damp: return adjoint * node->value;
      case Op::InverseCholesky: return sum(broadcast, pull_back_inverse_cholesky(node, adjoint));
      case Op::Cumsum:
      case Op::Lag: return sum(broadcast, walk_back(node, adjoint));
      case Op::Largest: return adjoint * part_in_largest(node);
      case Op::Lookup: return sum_of_product(broadcast, adjoint, node[1]);
      case Op::Rename:
        if (!node[0]->axes.has(node->to)) return rename(adjoint, node->to, node->from);
        return adjoint *
               apply(Op::Equal, {node.graph().position(node->from), node.graph().position(node->to)});
      case Op::Where:
        if (operand == 0) return {};
        return sum(broadcast, operand == 1 ? where(node[0], adjoint, zero) : where(node[0], zero, adjoint));
      default: break;
    }
    const Node slope = partial_derivative(node, operand);
    if (!slope) return {};
    // Under the unused branch of a `where` the adjoint is zero, but the slope may be infinite.
    if (gated_.contains(node) && (slope->partial || node->op == Op::Exp)) {
      return sum(broadcast, where(non_zero(adjoint), adjoint * slope, zero));
    }
    return sum_of_product(broadcast, adjoint, slope);
  }

  std::set<Node> active_;  ///< depends on the leaves
  std::set<Node> gated_;   ///< some entries may go unused, as in a branch of a `where`
  std::map<Node, std::vector<Node>> parts_;
};

}  // namespace

std::vector<Node> differentiate(Node objective, const std::vector<Node>& leaves) {
  require(objective->axes.empty(), "the objective is not a scalar");
  Adjoints adjoints(objective, leaves);
  std::vector<Node> gradients;
  gradients.reserve(leaves.size());
  for (const Node leaf : leaves) gradients.push_back(adjoints.total(leaf));
  return rewrite(gradients, skip_damp);
}

std::vector<Node> tangents(const std::vector<Node>& roots, const std::map<Node, Node>& directions) {
  std::map<Node, Node> known = directions;
  for (const Node node : reachable(roots)) {
    if (const Node change = push_forward(node, known); change && !change->is(0)) known.emplace(node, change);
  }
  std::vector<Node> changes = roots;
  for (Node& root : changes) root = known.contains(root) ? known.at(root) : root.graph().constant(0);
  return changes;
}

Node undamped(Node root) { return rewrite(root, skip_damp); }

}  // namespace famc
