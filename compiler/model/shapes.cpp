#include "compiler/model/shapes.hpp"

#include <cmath>
#include <numbers>

#include "compiler/model/guide_parts.hpp"

namespace famc::language {
namespace {

/// Stands for a share or a step of zero.
constexpr double least_share = 1e-30;

Node if_unused(Node is_used, Node coordinate) {
  return (1 - is_used) * (-0.5 * pow(coordinate, 2) - 0.5 * std::log(2 * std::numbers::pi));
}

Node entries_after(Graph& graph, Axis axis) { return graph.size_of(axis) - 1 - graph.position(axis); }
Node is_above_zero(Node x) { return less(x.graph().constant(0), x); }
Node below_diagonal(Graph& graph, const Shape& shape) {
  return less(graph.position(shape.columns), graph.position(shape.axis));
}
Node on_diagonal(Graph& graph, const Shape& shape) {
  return apply(Op::Equal, {graph.position(shape.axis), graph.position(shape.columns)});
}

}  // namespace

Node constrained(Support support, Node x) {
  return support == Support::Positive ? exp(x) : support == Support::Unit ? sigmoid(x) : x;
}

Node unconstrained(Support support, Node x) {
  if (support == Support::Positive) return x->op == Op::Exp ? x[0] : log(x);
  if (support == Support::Unit) return x->op == Op::Sigmoid ? x[0] : apply(Op::Logit, {x});
  return x;
}

Shaped from_coordinates(const Shape& shape, Node coordinates) {
  Graph& graph = coordinates.graph();
  if (shape.kind == Shape::Kind::Simplex) {
    // Each entry breaks off a part of what is left. Under a Dirichlet those parts are independent.
    const Node after = entries_after(graph, shape.axis);
    const Node breaks = is_above_zero(after);
    const Node logit = coordinates - log(max(after, 1));
    const Node log_share = breaks * logit - cumsum(breaks * softplus(logit), {shape.axis});
    return {exp(log_share), log_share + if_unused(breaks, coordinates)};
  }
  if (shape.kind == Shape::Kind::Increasing) {
    const Node is_step = is_above_zero(graph.position(shape.axis));
    const Node line = cumsum(where(is_step, exp(coordinates), coordinates), {shape.axis});
    const Variable bounded{.support = shape.entries, .base = line};
    return {constrained(shape.entries, line), is_step * coordinates + log_jacobian(bounded)};
  }
  // The rows of a triangle with ones on its diagonal, scaled to length 1.
  const Node below = below_diagonal(graph, shape);
  const Node diagonal = on_diagonal(graph, shape);
  const Node log_square = apply(Op::Log1p, {sum({shape.columns}, below * pow(coordinates, 2))});
  return {(below * coordinates + diagonal) * exp(-0.5 * log_square),
          if_unused(below, coordinates) - diagonal * (0.5 * graph.position(shape.axis) + 1) * log_square};
}

Node to_coordinates(const Shape& shape, Node value) {
  Graph& graph = value.graph();
  if (shape.kind == Shape::Kind::Simplex) {
    const Node share = max(value, least_share);
    const Node left = walk_back(lag(share, {shape.axis}), walk_back(cumsum(share, {shape.axis}), share));
    const Node after = entries_after(graph, shape.axis);
    return where(is_above_zero(after), log(share * after) - log(left), 0);
  }
  if (shape.kind == Shape::Kind::Increasing) {
    value = unconstrained(shape.entries, value);
    const Node step = max(value - lag(value, {shape.axis}), least_share);
    return where(is_above_zero(graph.position(shape.axis)), log(step), value);
  }
  return below_diagonal(graph, shape) * value / sum({shape.columns}, on_diagonal(graph, shape) * value);
}

}  // namespace famc::language
