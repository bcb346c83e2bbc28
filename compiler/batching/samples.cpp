#include "compiler/batching/samples.hpp"

#include <fmt/format.h>

#include <set>

namespace famc {
namespace {

std::vector<Node> latent_totals(Node root, Axis samples) {
  std::vector<Node> totals = reachable({root});
  std::erase_if(totals, [&](Node node) { return node->is_fixed() || !sums_along(node, samples); });
  return totals;
}

/// A target may add up such totals, each times something that they have no part in.
bool adds_totals(Node node, Axis samples) {
  const auto has_totals = [&](Node part) { return !latent_totals(part, samples).empty(); };
  if (!has_totals(node)) return true;
  if (sums_along(node, samples)) return !has_totals(node[0]);
  const bool is_linear = node->op == Op::Add || node->op == Op::Sum ||
                         (node->op == Op::Mul && std::ranges::count_if(node->operands, has_totals) == 1);
  return is_linear &&
         std::ranges::all_of(node->operands, [&](Node part) { return adds_totals(part, samples); });
}

}  // namespace

Axis sample_axis(const Model& model) {
  const auto first =
      std::ranges::find_if(model.observations, [](const auto& one) { return !one.axes.empty(); });
  return first == model.observations.end() ? no_axis : model.graph->original(first->axes[0]);
}

bool pairs_samples(Node node, Axis samples, bool has_statistics) {
  const auto is_copy = [&](Axis axis) { return axis != samples && node.graph().original(axis) == samples; };
  return std::ranges::any_of(reachable({node}), [&](Node part) {
    if (has_statistics && is_extreme_of_data(part, samples)) return false;
    return std::ranges::any_of(part->axes, is_copy) ||
           ((part->op == Op::Lookup || is_walk(part->op)) && part->from == samples) ||
           (part->op == Op::Leaf && part->has(Role::Labels) && tensor_of(part).axes[1] == samples);
  });
}

std::optional<std::string> find_tie(const Model& model, Axis samples) {
  const std::string& name = model.graph->axes[samples].name;
  std::optional<std::string> tie;
  const auto check = [&](Node term, const std::string& place, bool is_total) {
    if (tie || !term) return;
    if (pairs_samples(term, samples, true)) {
      tie = fmt::format("{}: this ties the labels of '{}' to each other in pairs", place, name);
    } else if (is_total ? !adds_totals(term, samples) : !latent_totals(term, samples).empty()) {
      tie = fmt::format(
          "{}: this ties the labels of '{}' to each other, through a function of a sum of "
          "latents over them",
          place, name);
    }
  };
  for (const Variable& variable : model.variables) {
    for (const Node term : {variable.base, variable.log_prior}) check(term, variable.place, false);
    if (!tie && variable.joint != no_axis && model.graph->original(variable.joint) == samples)
      tie = fmt::format("{}: the joint guide of this ties the labels of '{}' to each other", variable.place,
                        name);
  }
  for (const Observation& observation : model.observations) {
    for (const Node term : {observation.log_density, observation.weight})
      check(term, observation.place, false);
  }
  for (const Target& target : model.targets) check(target.term, target.place, true);
  // Even if no statement reads them, such data have no part that belongs to a few of the samples.
  for (const Input& input : model.inputs) {
    if (input.used) check(input.values, fmt::format("the data '{}'", input.name), false);
  }
  for (const Variable& variable : model.variables) {
    if (variable.init && pairs_samples(variable.init, samples, true))
      check(variable.init, variable.place, false);
  }
  return tie;
}

std::vector<Node> outermost(const std::vector<Node>& roots, const std::function<bool(Node)>& is_wanted) {
  std::set<Node> pending(roots.begin(), roots.end());
  std::vector<Node> found;
  while (!pending.empty()) {
    const Node node = pending.extract(std::prev(pending.end())).value();
    if (is_wanted(node)) {
      found.insert(found.begin(), node);
    } else {
      pending.insert(node->operands.begin(), node->operands.end());
    }
  }
  return found;
}

std::vector<Node> sample_statistics(const std::vector<Node*>& expressions, Axis samples) {
  std::vector<Node> roots;
  roots.reserve(expressions.size());
  for (const Node* expression : expressions) roots.push_back(*expression);
  return outermost(roots, [&](Node node) {
    if (node->op == Op::Size) return node.graph().original(node->from) == samples;
    return (node->is_fixed() && sums_along(node, samples)) || is_extreme_of_data(node, samples);
  });
}

}  // namespace famc
