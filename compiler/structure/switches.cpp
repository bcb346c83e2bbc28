#include "compiler/structure/switches.hpp"

#include <algorithm>

namespace famc {

namespace {

/// The variables that carry one factor's entry over to another, as a sum along the axis or a copy of it does,
/// and those on whose entries their priors depend.
std::set<int> shared_between_factors(Model model, const Switches& switches) {
  std::vector<Node> roots;
  for (const Node* expression : expressions_of(model, false)) roots.push_back(*expression);
  std::set<Node> products;
  for (const FactorSet& set : switches.sets) {
    for (const FactorView& view : set.views) products.insert(view.product);
  }
  std::set<int> shared;
  for (const Node node : reachable(roots)) {
    const auto loses_the_axis = [&](Node operand) {
      return operand->axes.has(switches.factor) &&
             (!node->axes.has(switches.factor) || node->from == switches.factor);
    };
    if (products.contains(node) || std::ranges::none_of(node->operands, loses_the_axis)) continue;
    for (const int index : variables_in(model, node)) shared.insert(index);
  }
  for (int index = static_cast<int>(model.variables.size()) - 1; index >= 0; --index) {
    if (!shared.contains(index) || !model.variables[index].log_prior) continue;
    for (const int parent : variables_in(model, model.variables[index].log_prior)) shared.insert(parent);
  }
  return shared;
}

std::optional<std::pair<int, Link>> find_silencer(const Model& model, const Side& side,
                                                  const std::vector<int>& own) {
  for (const int index : side.variables) {
    const Variable& variable = model.variables[index];
    if (std::ranges::count(own, index) == 0 || !Axes(variable.axes).has(side.axis)) continue;
    for (const Node operand : multiplicands(side.value)) {
      if (const auto link = link_of(operand, variable.base)) return std::pair(index, *link);
    }
  }
  return std::nullopt;
}

/// False if the factors cannot be switched.
bool complete(const Model& model, Switches& switches) {
  const std::set<int> shared = shared_between_factors(model, switches);
  for (int index = 0; index < std::ssize(model.variables); ++index) {
    const Variable& variable = model.variables[index];
    if (!Axes(variable.axes).has(switches.factor)) continue;
    if (variable.axes.size() > 1 && variable.guide == Guide::Point) return false;
    if (!shared.contains(index)) switches.own.push_back(index);
  }
  for (const FactorSet& set : switches.sets) {
    for (const FactorView& view : set.views) {
      auto silencer = find_silencer(model, view.loadings, switches.own);
      if (!silencer) silencer = find_silencer(model, set.scores, switches.own);
      if (!silencer) return false;
      switches.silencers.push_back(*silencer);
    }
  }
  return true;
}

}  // namespace

std::optional<Link> link_of(Node node, Node base) {
  if (node == base) return Link::Identity;
  const auto is_plain = [&](Node operand) { return operand == base || operand->is(0); };
  if (std::ranges::count(node->operands, base) != 1 || !std::ranges::all_of(node->operands, is_plain)) {
    return std::nullopt;
  }
  switch (node->op) {
    case Op::Exp: return Link::Exp;
    case Op::Softplus: return Link::Softplus;
    case Op::Abs:
    case Op::Max: return Link::Rectifier;
    case Op::Sigmoid: return Link::Sigmoid;
    default: return std::nullopt;
  }
}

std::vector<Switches> find_switches(const Model& model) {
  std::vector<Switches> all;
  for (const FactorSet& set : find_factor_sets(model)) {
    if (set.labelled) continue;
    const auto same = std::ranges::find(all, set.factor, &Switches::factor);
    (same == all.end() ? all.emplace_back(set.factor) : *same).sets.push_back(set);
  }
  std::vector<Switches> usable;
  for (Switches& switches : all) {
    if (complete(model, switches)) usable.push_back(switches);
  }
  return usable;
}

void apply_switches(Model& model, const Switches& switches, Node kept) {
  std::map<Node, Node> masked;
  for (const FactorSet& set : switches.sets) {
    for (const FactorView& view : set.views)
      masked[view.product] = sum({switches.factor}, kept * view.product[0]);
  }
  for (Observation& observation : model.observations)
    observation.log_density = substitute(observation.log_density, masked);
}

}  // namespace famc
