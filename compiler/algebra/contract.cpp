#include "compiler/algebra/contract.hpp"

#include <limits>

#include "compiler/algebra/cost.hpp"

namespace famc {
namespace {

/// With more axes than this left, only the cheapest next sum is followed.
constexpr std::size_t searched_axes = 5;

struct Candidate {
  ProductForm product;
  Axes remaining;
  double cost = 0;
};

/// False for data, and for the copy of a square that leaves its gradient to the other.
bool takes_gradient(Node node) {
  if (node->op == Op::Damp) return node->value != 0 && !node->is_fixed();
  const bool is_product = node->op == Op::Mul || node->op == Op::Sum || node->op == Op::Rename;
  return is_product ? std::ranges::any_of(node->operands, takes_gradient) : !node->is_fixed();
}

/// Multiplies groups, smallest union first, until two are left for the contraction itself.
Node pair_up(const Graph& graph, std::vector<Node> groups, double& cost) {
  while (groups.size() > 2) {
    std::ranges::sort(groups, {},
                      [&](Node group) { return std::pair(-graph.volume(group->axes), group->id); });
    const Node last = groups.back();
    groups.pop_back();
    Node& partner = *std::ranges::min_element(
        groups, {}, [&](Node group) { return graph.volume(group->axes | last->axes); });
    partner = partner * last;
    cost += graph.volume(partner->axes) * price::stored;
  }
  return groups.size() == 2 ? groups[0] * groups[1] : groups[0];
}

/// Sums over `axis`, and over every other remaining axis that all the same factors, and no others, have.
Candidate eliminate(Graph& graph, const Candidate& from, Axis axis) {
  Candidate next{.product = {.coefficient = from.product.coefficient}};
  ProductForm inside;
  Axes together = from.remaining;
  for (const auto& factor : from.product.powers) {
    const Axes& axes = factor.first->axes;
    (axes.has(axis) ? inside : next.product).powers.insert(factor);
    together = axes.has(axis) ? together & axes : together - axes;
  }
  const std::vector<Node> groups = grouped_factors(inside);
  double cost = 0;
  const Node body = pair_up(graph, groups, cost);
  // A sparse kernel sums along one axis at a time, whichever suits the factors.
  if (body->vanishes()) together = {axis};
  const Node total = sum(together, body);

  const double share =
      body->vanishes() ? std::min(1.0, graph.tensors[body->pattern].density * price::at_non_zero) : 1;
  cost += graph.volume(body->axes) * share * (groups.size() == 1 ? price::elementwise : 1);
  if (total->is_fixed()) cost *= price::once;
  // Any other sum is worked through again for the gradient.
  if (!total->is_fixed() && !takes_gradient(total)) cost /= 2;
  next.cost = from.cost + cost + graph.volume(total->axes) * price::stored;
  next.remaining = from.remaining - together;
  next.product.times(total);
  return next;
}

Candidate cheapest(Graph& graph, const Candidate& from) {
  if (from.remaining.empty()) return from;
  const bool search = from.remaining.size() <= searched_axes;
  Candidate best{.cost = std::numeric_limits<double>::infinity()};
  for (const Axis axis : from.remaining) {
    Candidate next = eliminate(graph, from, axis);
    if (search && next.cost < best.cost) next = cheapest(graph, next);
    if (next.cost < best.cost) best = std::move(next);
  }
  return cheapest(graph, best);
}

}  // namespace

Node contract(Graph& graph, const Axes& over, const ProductForm& product) {
  Axes present;
  for (const auto& [base, exponent] : product.powers) present = present | base->axes;
  return sum(over - present, build(graph, cheapest(graph, {product, over & present}).product));
}

}  // namespace famc
