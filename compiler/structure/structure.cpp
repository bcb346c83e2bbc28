#include "compiler/structure/structure.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace famc {
namespace {

/// A factor product before it is known which of its parts other observations share.
struct Candidate {
  int observation = -1;
  Node product;
  Axis factor = no_axis;
  std::vector<Node> parts;  ///< along each of the observation's axes
  Node rest;                ///< along none
  Node multiplier;
};

std::optional<Candidate> split_product(const Model& model, int index, Node node) {
  const Observation& observation = model.observations[index];
  const std::vector<Axis>& axes = observation.axes;
  if (node->op != Op::Sum || node->axes != Axes(axes) || summed_axes(node).size() != 1) return std::nullopt;
  const Axis factor = summed_axes(node).list().front();
  const Node one = model.graph->constant(1);
  Candidate candidate{index, node, factor, std::vector(axes.size(), one), one, {}};
  if (observation.mean)
    candidate.multiplier = linear_coefficient(observation.mean, node, observation.is_joint);
  for (const Node operand : multiplicands(node[0])) {
    if (candidate.multiplier && !operand->axes.has(factor)) {
      candidate.multiplier = candidate.multiplier * operand;
      continue;
    }
    const Axes along = operand->axes & Axes(axes);
    if (along.size() > 1) return std::nullopt;
    Node& part = along.empty() ? candidate.rest
                               : candidate.parts[std::ranges::find(axes, *along.begin()) - axes.begin()];
    part = part * operand;
  }
  if (!std::ranges::all_of(candidate.parts, [&](Node part) { return part->axes.has(factor); }))
    return std::nullopt;
  return node->is_random() ? std::optional(candidate) : std::nullopt;
}

std::vector<Candidate> find_candidates(const Model& model) {
  std::vector<Candidate> candidates;
  for (int index = 0; index < std::ssize(model.observations); ++index) {
    if (model.observations[index].axes.size() < 2) continue;
    for (const Node node : reachable({model.observations[index].log_density})) {
      if (const auto candidate = split_product(model, index, node)) candidates.push_back(*candidate);
    }
  }
  return candidates;
}

int grouping_input(const Model& model, const Observation& observation, Axis rows) {
  const std::vector<Node> nodes = reachable({observation.log_density});
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    const Input& input = model.inputs[index];
    if (input.label_axis != no_axis && input.axes == std::vector{rows} &&
        std::ranges::find(nodes, input.values) != nodes.end()) {
      return index;
    }
  }
  return -1;
}

/// The coefficient of a sum or product, given those of its operands. It is null for an operand that is not
/// linear, and absent for one that does not depend on the part.
Node combine_coefficients(Node node, const std::map<Node, Node>& known) {
  Node result = node.graph().constant(node->op == Op::Add ? 0 : 1);
  int dependent = 0;
  for (const Node operand : node->operands) {
    const auto found = known.find(operand);
    if (found == known.end()) {
      if (node->op == Op::Mul) result = result * operand;
      continue;
    }
    if (!found->second) return {};
    ++dependent;
    result = node->op == Op::Add ? result + found->second : result * found->second;
  }
  return node->op == Op::Add || dependent == 1 ? result : Node();
}

}  // namespace

std::vector<Axis> FactorView::columns() const {
  std::vector<Axis> axes;
  axes.reserve(further.size() + 1);
  for (const Side& side : further) axes.push_back(side.axis);
  axes.push_back(loadings.axis);
  return axes;
}

Node FactorView::unfolded() const {
  Node value = loadings.value;
  for (const Side& side : further) value = value * side.value;
  return value;
}

std::vector<FactorSet> find_factor_sets(const Model& model) {
  const std::vector<Candidate> candidates = find_candidates(model);
  std::map<Node, std::set<int>> users;
  for (const Candidate& candidate : candidates) {
    for (const Node part : candidate.parts) users[part].insert(candidate.observation);
  }

  std::vector<FactorSet> sets;
  for (const Candidate& candidate : candidates) {
    const Observation& observation = model.observations[candidate.observation];
    const auto shared = static_cast<std::size_t>(
        std::ranges::max_element(candidate.parts, {}, [&](Node part) { return users[part].size(); }) -
        candidate.parts.begin());
    const std::size_t second = shared == 0 ? 1 : 0;
    const Node scores = candidate.parts[shared];
    const Node loadings = candidate.parts[second] * candidate.rest;
    auto set = std::ranges::find_if(sets, [&](const FactorSet& other) {
      return other.scores.value == scores && other.factor == candidate.factor;
    });
    if (set == sets.end()) {
      const Side side{scores, observation.axes[shared], variables_in(model, scores)};
      set = sets.insert(set, {candidate.factor, is_labelled(model, candidate.factor), side, {}});
    }
    set->views.push_back({
        .observation = candidate.observation,
        .product = candidate.product,
        .loadings = {loadings, observation.axes[second], variables_in(model, loadings)},
        .multiplier = candidate.multiplier,
        .groups = grouping_input(model, observation, set->scores.axis),
    });
    for (std::size_t i = second + 1; i < candidate.parts.size(); ++i) {
      const Node part = candidate.parts[i];
      if (i != shared)
        set->views.back().further.push_back({part, observation.axes[i], variables_in(model, part)});
    }
  }
  return sets;
}

std::vector<int> variables_in(const Model& model, Node node) {
  const std::vector<Node> nodes = reachable({node});
  const std::set<Node> below(nodes.begin(), nodes.end());
  std::vector<int> indices;
  for (int index = 0; index < std::ssize(model.variables); ++index) {
    const Variable& variable = model.variables[index];
    if (below.contains(variable.base) || (variable.gate && below.contains(variable.gate))) {
      indices.push_back(index);
    }
  }
  return indices;
}

std::vector<Node> multiplicands(Node node) {
  std::vector<Node> found;
  std::vector<Node> pending{node};
  while (!pending.empty()) {
    const Node next = pending.back();
    pending.pop_back();
    // A square stays whole: unfolding repeated squares would take exponential time.
    if (next->op == Op::Mul && next[0] != next[1]) {
      pending.insert(pending.end(), next->operands.rbegin(), next->operands.rend());
    } else {
      found.push_back(next);
    }
  }
  return found;
}

Node linear_coefficient(Node node, Node part, bool normalised) {
  std::map<Node, Node> known{{part, node.graph().constant(1)}};
  for (const Node next : reachable({node})) {
    if (std::ranges::none_of(next->operands, [&](Node operand) { return known.contains(operand); })) continue;
    if (normalised && !next->axes.covers(part->axes)) continue;
    known[next] = next->op == Op::Add || next->op == Op::Mul ? combine_coefficients(next, known) : Node();
  }
  return known[node];
}

std::optional<Separated> separate(Node node, Axis rows, const Axes& columns) {
  Separated parts{node.graph().constant(1), node.graph().constant(1)};
  for (const Node operand : multiplicands(node)) {
    if (operand->axes.has(rows) && !(operand->axes & columns).empty()) return std::nullopt;
    Node& part = operand->axes.has(rows) ? parts.along_rows : parts.along_columns;
    part = part * operand;
  }
  return parts;
}

std::optional<Separated> multiplier_of(const FactorSet& set, const FactorView& view) {
  return view.multiplier ? separate(view.multiplier, set.scores.axis, Axes(view.columns())) : std::nullopt;
}

Support underlying_support(const Observation& observation) {
  const auto logs_the_data = [&](Node node) {
    return node->op == Op::Log && node->is_fixed() && node->axes == observation.value->axes &&
           std::ranges::count(reachable({node}), observation.value) > 0;
  };
  const bool is_positive = (observation.support == Support::Real || observation.support == Support::Mixed) &&
                           observation.mean && observation.mean->sign == Sign::Positive &&
                           std::ranges::any_of(reachable({observation.log_density}), logs_the_data);
  return is_positive ? Support::Positive : observation.support;
}

bool is_labelled(const Model& model, Axis axis) {
  const Graph& graph = *model.graph;
  const auto matches = [&](Axis other) {
    return other != no_axis && graph.original(other) == graph.original(axis);
  };
  return std::ranges::any_of(model.inputs, [&](const Input& input) {
    return input.used && (matches(input.label_axis) || std::ranges::any_of(input.axes, matches));
  });
}

}  // namespace famc
