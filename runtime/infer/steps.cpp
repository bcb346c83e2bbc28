#include "runtime/infer/steps.hpp"

#include <cmath>

namespace famc {
namespace {

/// A point estimate has no scale of its own. This bounds its first steps, which then grow or shrink.
constexpr double point_scale = 0.1;

Node clamp(Node x, Node bound) { return min(max(x, -bound), bound); }
Node clamp(Node x, double bound) { return min(max(x, -bound), bound); }
Node is_negative(Node x) { return less(x, x.graph().constant(0)); }

}  // namespace

/// The steps of one variable. A gradient with no draws in it is trusted, and its step tuned by its signs.
/// Under draws or minibatches, any use of the current sign would bias the result, so those steps are scaled
/// by the noise.
class Moves {
 public:
  /// With `is_sampled`, the gradients are those of a minibatch.
  Moves(StepRule& rule, Plan& plan, Node rate, bool is_sampled)
      : rule_(rule),
        plan_(plan),
        graph_(rate.graph()),
        rate_(rate),
        age_(is_sampled ? rule.shared_age_ : rule.age_),
        is_sampled_(is_sampled) {}

  Node adam(Node parameter, Node gradient, const FitOptions& options) {
    const auto average = [&](const char* name, Node value, double keep) {
      const Node old = memory(parameter, name);
      const Node missing = exp(age_ * std::log(std::max(keep, 1e-30)));
      return assign(old, keep * old + (1 - keep) * value) / (1 - missing);
    };
    if (options.clip)
      gradient = gradient * min(*options.clip / sqrt(sum(parameter->axes, pow(gradient, 2))), 1);
    const Node first = average("mean_gradient", gradient, options.beta1.value_or(0.9));
    const Node second = average("mean_square", pow(gradient, 2), options.beta2.value_or(0.99));
    return options.rate.value_or(0.1) * rate_ * first / sqrt(second + 1e-30);
  }

  /// The slope by the log of a scale is 1 - variance * curvature, so half of it is Newton's step.
  Node log_scale(Node parameter, Node slope) {
    if (is_noisy(slope)) return 0.1 * rate_ * denoised(parameter, slope, slope);
    return 0.4 * rate_ * slope / (1 + 0.5 * abs(slope));
  }

  /// `distance` is the natural gradient: how far the logit is from its optimum, given all else.
  Node gate_logit(Node parameter, Node distance) {
    if (is_noisy(distance))
      return 0.3 * rate_ * clamp(denoised(parameter, distance, change(parameter, distance)), 4);
    return 0.5 * rate_ * clamp(distance, 4);
  }

  /// The guide's variance is the inverse of the curvature, which makes the step the same in any units.
  /// `slope` is that of the log scale, and tells when the variance is still too large; null for a point.
  Node location(Node parameter, Node gradient, Node scale, Node slope) {
    const Node velocity = memory(parameter, "velocity");
    if (is_noisy(gradient)) {
      const Node distance = gradient * scale;
      const Node push = 0.25 * rate_ * scale * denoised(parameter, distance, change(parameter, distance));
      return assign(velocity, clamp(0.7 * velocity + push, 1.2 * abs(velocity) + 0.5 * scale));
    }
    const Node newton = slope ? gradient * scale * scale / (1 + rate_ * max(-slope, 0)) : gradient;
    // A point's gain stands in for its variance. It is kept to what moves the point about as far as the last
    // step did, or the steps would go on growing for as long as the gain took to fall.
    const Node tuned = slope ? gain(parameter, newton, graph_.constant(1.3), graph_.constant(1))
                             : gain(parameter, newton, 1 + 0.3 * sqrt(rate_),
                                    (2 * scale + abs(velocity) / sqrt(rate_ + 1e-6)) / (abs(newton) + 1e-20));
    const Node push = 0.5 * rate_ * tuned * newton;
    const Node momentum = 0.8 - 0.8 * rate_ * is_negative(newton * velocity);
    return assign(velocity, clamp(momentum * velocity + push, 1.5 * abs(velocity) + scale));
  }

  Node assign(Node leaf, Node value) {
    plan_.lists[0].push_back({leaf, value});
    return value;
  }

 private:
  bool is_noisy(Node gradient) const { return is_sampled_ || gradient->has(Role::Noise); }

  Node memory(Node parameter, const char* name) {
    return rule_.memory_.emplace_back(plan_.add_state(parameter, name));
  }

  /// Since the last step.
  Node change(Node parameter, Node value) {
    const Node previous = memory(parameter, "previous");
    return assign(previous, value) - previous;
  }

  /// Divides by the recent size of `noise`, where that exceeds 1. The current draw's share in the divisor
  /// bounds the step, and fades with the rate so that the optimum is not moved.
  Node denoised(Node parameter, Node value, Node noise) {
    const Node old = memory(parameter, "mean_square");
    const Node square = min(pow(noise, 2), 1e30);
    assign(old, old + max(1 / age_, 0.2 * rate_) * (square - old));
    return value / sqrt(1 + old + 0.2 * rate_ * square);
  }

  /// Correlated entries that each take a whole Newton step overshoot together, which shows as a flip of sign.
  Node gain(Node parameter, Node newton, Node growth, Node largest) {
    const Node previous = memory(parameter, "previous");
    const Node old = rule_.gains[parameter] = memory(parameter, "gain");
    const Node flipped = is_negative(assign(previous, newton) * previous);
    const Node factor = where(flipped, graph_.constant(0.7), growth);
    return assign(old, min(where(non_zero(old), old, 0.5) * factor, largest));
  }

  StepRule& rule_;
  Plan& plan_;
  Graph& graph_;
  Node rate_;
  Node age_;
  bool is_sampled_;
};

namespace {

GuideLeaves natural_steps(Moves& steps, const GuideLeaves& guide, const std::map<Node, Node>& gradients,
                          double kl_weight) {
  Graph& graph = guide[Location].graph();
  if (!guide[LogScale])
    return {steps.location(guide[Location], gradients.at(guide[Location]), graph.constant(point_scale), {})};
  // A slab's gradients are all in proportion to the chance that its gate is open.
  const Node weight = (guide[GateLogit] ? 1 / sigmoid(guide[GateLogit]) : graph.constant(1)) /
                      (kl_weight > 0 ? kl_weight : 1);
  const Node slope = gradients.at(guide[LogScale]) * weight;
  GuideLeaves moves{
      steps.location(guide[Location], gradients.at(guide[Location]) * weight, exp(guide[LogScale]), slope),
      steps.log_scale(guide[LogScale], slope)};
  if (guide[GateLogit]) {
    moves[GateLogit] = steps.gate_logit(guide[GateLogit],
                                        gradients.at(guide[GateLogit]) * weight / sigmoid(-guide[GateLogit]));
  }
  return moves;
}

}  // namespace

StepRule::StepRule(Plan& plan, const FitOptions& options)
    : seed_(options.seed), age_(plan.add_setting("age")), shared_age_(plan.add_setting("shared_age")) {
  const Model& model = plan.model;
  const std::map<Node, Node>& gradients = plan.gradients;
  plan.add({});
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const GuideLeaves& guide = plan.guides[i];
    const bool is_sampled = plan.has_minibatches && !plan.is_local(guide[Location]) &&
                            std::ranges::count(reachable({gradients.at(guide[Location])}), plan.weights) > 0;
    Moves steps(*this, plan, rates_.emplace_back(plan.add_setting("rate")), is_sampled);
    GuideLeaves moves;
    if (!uses_adam(options)) moves = natural_steps(steps, guide, gradients, options.kl_weight);
    for (const Part part : parts_of(model.variables[i])) {
      if (uses_adam(options)) moves[part] = steps.adam(guide[part], gradients.at(guide[part]), options);
    }
    for (const Part part : parts_of(model.variables[i])) {
      const auto [least, most] = range_of(model.variables[i], part);
      const Node moved = guide[part] + moves[part];
      steps.assign(guide[part], std::isfinite(most) ? min(max(moved, least), most) : moved);
    }
  }
  for (const Node parameter : plan.parameters) remembered_.push_back(plan.add_state(parameter, "remembered"));
}

void StepRule::take(Objective& objective, const Step& step) const {
  Device& device = objective.device();
  for (const Node leaf : rates_) device.set(leaf, step.rate);
  for (const int variable : step.held) device.set(rates_[variable], 0);
  device.set(age_, static_cast<double>(step.age));
  if (step.is_local) return objective.blocks()->run_pass(0, seed_, step.draw, false);
  if (!objective.plan().has_minibatches) return objective.run(0, step.draw);
  objective.blocks()->run_minibatches(0, seed_, step.draw, [&](std::int64_t done, std::int64_t count) {
    device.set(shared_age_, static_cast<double>(((step.age - 1) * count) + done));
  });
}

void StepRule::remember(Objective& objective) const {
  for (std::size_t i = 0; i < remembered_.size(); ++i)
    objective.device().copy(objective.plan().parameters[i], remembered_[i]);
}

void StepRule::undo(Objective& objective) const {
  for (std::size_t i = 0; i < remembered_.size(); ++i)
    objective.device().copy(remembered_[i], objective.plan().parameters[i]);
  for (const Node leaf : memory_) objective.device().clear(leaf);
}

}  // namespace famc
