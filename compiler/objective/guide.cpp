#include "compiler/objective/guide.hpp"

#include <cmath>
#include <numbers>

#include "compiler/algebra/simplify.hpp"
#include "compiler/error.hpp"

namespace famc {

std::vector<Node> at_centres(const std::vector<Node>& nodes) {
  return rewrite(nodes, [](Node node) {
    return node->op == Op::Leaf && node->has(Role::Noise) ? node.graph().constant(0) : node;
  });
}

Guides::Guides(const Model& model) : model_(model) {
  for (const Variable& variable : model.variables) {
    const int index = static_cast<int>(leaves_.size());
    const auto tensor = [&](const char* part, Role role, int stream = -1) {
      return model.graph->add_tensor(
          {.name = variable.name + part, .role = role, .axes = variable.axes, .source = stream});
    };
    GuideLeaves& guide = leaves_.emplace_back();
    guide[Location] = tensor(":location", Role::State);
    if (variable.guide == Guide::Point) {
      points_[variable.base] = guide[Location];
      continue;
    }
    guide[LogScale] = tensor(":log_scale", Role::State);
    moments_[variable.base] = {guide[Location], exp(2 * guide[LogScale])};
    noise_[variable.base] = tensor(":noise", Role::Noise, 2 * index);
    owners_[variable.base] = index;
    if (variable.joint != no_axis) {
      guide[Mixing] =
          model.graph->add_tensor({variable.name + ":mixing", Role::State, axes_of(variable, Mixing)});
      const Node each = rename(exp(2 * guide[LogScale]), variable.joint, variable.mixed);
      moments_[variable.base] = {guide[Location], sum({variable.mixed}, pow(guide[Mixing], 2) * each),
                                 variable.joint, guide[Mixing], each};
    }
    if (variable.guide != Guide::SpikeSlab) continue;
    guide[GateLogit] = tensor(":gate_logit", Role::State);
    moments_[variable.gate] = {sigmoid(guide[GateLogit]),
                               sigmoid(guide[GateLogit]) * sigmoid(-guide[GateLogit])};
    noise_[variable.gate] = tensor(":gate_noise", Role::Noise, 2 * index + 1);
    owners_[variable.gate] = index;
  }
}

std::vector<Node> Guides::parameters() const {
  std::vector<Node> all;
  for (const GuideLeaves& guide : leaves_)
    std::ranges::copy_if(guide, std::back_inserter(all), &Node::operator bool);
  return all;
}

Node Guides::unit(std::size_t variable, Part part) const {
  const GuideLeaves& guide = leaves_[variable];
  if (part == GateLogit) return pow(sigmoid(guide[GateLogit]) * sigmoid(-guide[GateLogit]), -0.5);
  const Node open = part == Location ? exp(guide[LogScale]) : model_.graph->constant(std::sqrt(0.5));
  return guide[GateLogit] ? open * pow(sigmoid(guide[GateLogit]), -0.5) : open;
}

Node Guides::mixed(std::size_t variable, Part part, Node move) const {
  const Variable& own = model_.variables[variable];
  if (part != Location || own.joint == no_axis) return move;
  return sum({own.mixed}, leaves_[variable][Mixing] * rename(move, own.joint, own.mixed));
}

Node Guides::unmixed(std::size_t variable, Part part, Node gradient) const {
  const Variable& own = model_.variables[variable];
  if (part != Location || own.joint == no_axis) return gradient;
  return rename(sum({own.joint}, leaves_[variable][Mixing] * gradient), own.mixed, own.joint);
}

std::map<Node, Node> Guides::draw_all() const {
  std::map<Node, Node> draws = points_;
  for (const auto& [leaf, variable] : owners_) draw(variable, {leaf}, Draws::Exact, draws);
  return draws;
}

Node Guides::log_density(std::size_t variable) const {
  const GuideLeaves& guide = leaves_[variable];
  const Node gate = model_.variables[variable].gate;
  const Node normal = -0.5 * pow(noise_.at(model_.variables[variable].base), 2) - guide[LogScale] -
                      0.5 * std::log(2 * std::numbers::pi);
  return gate ? gate * (normal - softplus(-guide[GateLogit])) - (1 - gate) * softplus(guide[GateLogit])
              : normal;
}

Node Guides::entropy(std::size_t variable) const {
  const GuideLeaves& guide = leaves_[variable];
  const Node normal = guide[LogScale] + 0.5 * std::log(2 * std::numbers::pi * std::numbers::e);
  if (!guide[GateLogit]) return normal;
  // Behind a closed gate the slab's guide is its prior, and adds nothing.
  const Node logit = guide[GateLogit];
  return sigmoid(logit) * (normal + softplus(-logit)) + sigmoid(-logit) * softplus(logit);
}

void Guides::draw(std::size_t variable, const std::set<Node>& wanted, Draws draws,
                  std::map<Node, Node>& replacements) const {
  const Node base = model_.variables[variable].base;
  const Node gate = model_.variables[variable].gate;
  const Moments& slab = moments_.at(base);
  replacements[base] =
      slab.mean + mixed(variable, Location, exp(leaves_[variable][LogScale]) * noise_.at(base));
  if (!gate || !wanted.contains(gate)) return;
  const Moments& open = moments_.at(gate);
  if (draws == Draws::Exact) {
    replacements[gate] = less(apply(Op::NormalCdf, {noise_.at(gate)}), open.mean);
  } else if (model_.variables[variable].support == Support::Real && wanted.contains(base)) {
    replacements[gate] = model_.graph->constant(1);
    replacements[base] =
        open.mean * slab.mean +
        sqrt(open.mean * slab.variance + open.variance * pow(slab.mean, 2)) * noise_.at(base);
  } else {
    // The LogNormal with the gate's mean and variance keeps the slab's sign.
    const Node surprise = softplus(-leaves_[variable][GateLogit]);
    replacements[gate] = exp(sqrt(surprise) * noise_.at(gate) - 1.5 * surprise);
  }
}

Estimate Guides::estimate(Node value, const std::vector<Moment>& moments, Draws draws,
                          const Quadrature& quadrature) const {
  value = rewrite(value, [&](Node node) {
    if (node->op != Op::Damp || node->value != 0) return node;
    const Estimate inner = estimate(node[0], {Moment::Mean}, draws, quadrature);
    if (inner.drawn.empty()) return inner.moments[0];
    throw UserError("a posterior_mean in this model has no closed form\n  take it of each latent by itself");
  });
  Estimate found;
  Node remaining = simplify(substitute(value, points_));
  while (found.moments.size() < moments.size()) {
    auto result = expectation(remaining, moments[found.moments.size()], moments_, quadrature);
    if (const Node* moment = std::get_if<Node>(&result)) {
      found.moments.push_back(*moment);
      continue;
    }
    const Obstacle& obstacle = std::get<Obstacle>(result);
    require(!obstacle.leaves.empty(), "an expectation failed with nothing left to draw");
    std::map<Node, Node> replacements;
    for (const Node leaf : obstacle.leaves) {
      found.drawn.insert(owners_.at(leaf));
      draw(owners_.at(leaf), obstacle.leaves, draws, replacements);
    }
    found.causes.push_back(obstacle.cause);
    found.moments.clear();
    remaining = substitute(remaining, replacements);
  }
  return found;
}

}  // namespace famc
