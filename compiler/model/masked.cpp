#include "compiler/model/masked.hpp"

#include <algorithm>
#include <numbers>
#include <utility>

namespace famc::language {
namespace {

/// Whether `root` is sure to be zero wherever the data tensor `source` is.
bool vanishes_with(Node root, int source) {
  std::set<Node> vanishing;
  const auto vanishes = [&](Node node) { return node->is(0) || vanishing.contains(node); };
  const auto follows = [&](Node node) {
    switch (node->op) {
      case Op::Leaf: return node->tensor == source;
      case Op::Mul:
        return (vanishes(node[0]) && !node[1]->partial) || (vanishes(node[1]) && !node[0]->partial);
      case Op::Pow: return node->value > 0 && vanishes(node[0]);
      case Op::Add:
      case Op::Min:
      case Op::Max:
      case Op::Less:
      case Op::NotEqual:
      case Op::Abs:
      case Op::Log1p:
      case Op::Expm1:
      case Op::Sin:
      case Op::Tanh: return std::ranges::all_of(node->operands, vanishes);
      default: return false;
    }
  };
  for (const Node node : reachable({root})) {
    if (follows(node)) vanishing.insert(node);
  }
  return vanishes(root);
}

/// Below any value of a model, with room left in float32 to subtract it.
constexpr double lowest_value = -1e30;
/// Stands for 0 under a log.
constexpr double least_size = 1e-37;

bool may_overflow(Node root) {
  return std::ranges::any_of(reachable({root}), [](Node node) {
    return (node->op == Op::Exp || node->op == Op::Expm1) && node->has(Role::Data) && node[0]->op != Op::Leaf;
  });
}

/// The masks that vary along `over`, with the value; then the others, which outlive a reduction.
std::pair<Masked, std::set<Node>> split_masks(const Axes& over, const Masked& value) {
  Masked inner{value.node, {}};
  std::set<Node> outer;
  for (const Node mask : value.masks) ((mask->axes & over).empty() ? outer : inner.masks).insert(mask);
  return {inner, outer};
}

}  // namespace

Node presence(const Masked& value) {
  Node product = value.node.graph().constant(1);
  for (const Node mask : value.masks) product = product * mask;
  return product;
}

Node fill_missing(const Masked& value, double filler) {
  if (value.masks.empty()) return value.node;
  if (filler != 0 || may_overflow(value.node)) return where(presence(value), value.node, filler);
  Masked needed = value;
  std::erase_if(needed.masks, [&](Node mask) {
    return mask->op == Op::Leaf && vanishes_with(value.node, tensor_of(mask).source);
  });
  return value.node->partial ? where(presence(needed), value.node, 0) : presence(needed) * value.node;
}

Masked masked_sum(const Axes& over, const Masked& value) {
  const auto [inner, outer] = split_masks(over, value);
  return {sum(over, fill_missing(inner, 0)), outer};
}

Masked masked_mean(const Axes& over, const Masked& value) {
  Masked result = masked_sum(over, value);
  result.node = result.node / max(sum(over, presence(split_masks(over, value).first)), 1);
  return result;
}

Masked masked_sd(const Axes& over, const Masked& value) {
  Masked result = masked_mean(over, {pow(value.node - masked_mean(over, value).node, 2), value.masks});
  // Later passes may expand the square, and then rounding can leave a constant's variance below zero.
  result.node = sqrt(max(result.node, 0));
  return result;
}

Masked masked_largest(const Axes& over, const Masked& value) {
  const auto [inner, outer] = split_masks(over, value);
  return {largest(over, fill_missing(inner, lowest_value)), outer};
}

Masked masked_log_sum_exp(const Axes& over, const Masked& value) {
  const auto [inner, outer] = split_masks(over, value);
  return {log_sum_exp(over, fill_missing(inner, lowest_value), value.node.graph().constant(1)), outer};
}

Masked masked_cumsum(const Route& route, const Masked& value) {
  const auto [inner, outer] = split_masks({route.axis}, value);
  return {cumsum(fill_missing(inner, 0), route), outer};
}

Masked masked_cumprod(const Route& route, const Masked& value) {
  const auto [inner, outer] = split_masks({route.axis}, value);
  const Node x = fill_missing(inner, 1);
  if (x->sign == Sign::Positive) return {exp(cumsum(log(x), route)), outer};
  const Node negatives = cumsum(less(x, x.graph().constant(0)), route);
  // The cosine of a multiple of pi is only near 1 or -1.
  const Node is_odd = less(apply(Op::Cos, {std::numbers::pi * negatives}), x.graph().constant(0));
  const Node is_whole = x->is_fixed() ? 1 - non_zero(cumsum(1 - non_zero(x), route)) : x.graph().constant(1);
  return {is_whole * (1 - 2 * is_odd) * exp(cumsum(log(max(abs(x), least_size)), route)), outer};
}

Masked masked_lag(const Route& route, const Masked& value) {
  auto [inner, outer] = split_masks({route.axis}, value);
  if (!inner.masks.empty()) outer.insert(1 - lag(1 - presence(inner), route));
  return {lag(fill_missing(inner, 0), route), outer};
}

}  // namespace famc::language
