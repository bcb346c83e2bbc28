#include "runtime/infer/steps.hpp"

#include <cmath>

namespace famc {
namespace {

/// The share of an entry's own Newton step that it takes. Its neighbours take theirs at the same time.
constexpr double stride = 0.5;
/// The same under draws, whose noise a longer stride would pass on.
constexpr double noisy_stride = 0.25;
/// The share of its last move that a location keeps, so that it averages over about five steps.
constexpr double momentum = 0.8;
/// The same under draws, where nothing stops it when it overshoots.
constexpr double noisy_momentum = 0.7;
/// By this share a move, or the gain behind it, may grow or shrink in one step.
constexpr double adaptation = 0.3;
/// On a gate's logit, in one Newton step. Further than this, its neighbours' optima have moved.
constexpr double longest_logit_step = 4;
/// The share of each step in the running size of its noise, at the full rate.
constexpr double noise_update = 0.2;
/// On a log scale or a logit, where an entry that has just leapt would be carried into a wall.
constexpr double longest_glide = 0.2;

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

  /// Its defaults and epsilon are those of the PMF-GRN paper.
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
    return options.rate.value_or(0.1) * rate_ * first / (sqrt(second) + 1e-8);
  }

  /// The slope by the log of a scale is 1 - variance * curvature, so half of it is Newton's step. Behind an
  /// exponential, a wide guide's scale trades against its location, and is as stiff as one.
  Node log_scale(Node parameter, Node slope, Support support) {
    if (is_noisy(slope)) return noisy_stride / 2 * rate_ * denoised(parameter, slope, slope);
    if (support == Support::Real) return rate_ * slope / (2 + abs(slope));
    // Its second moment, exp(2 variance), must not outrun the steps of all that it multiplies.
    const Node widening = rate_ * stride / (2 + exp(2 * parameter));
    return location(parameter, slope, graph_.constant(std::sqrt(0.5)), -0.5 * abs(slope), widening);
  }

  /// `distance` is the natural gradient: how far the logit is from its optimum, given all else.
  Node gate_logit(Node parameter, Node distance) {
    if (is_noisy(distance))
      return noisy_stride * rate_ *
             clamp(denoised(parameter, distance, change(parameter, distance)), longest_logit_step);
    return stride * rate_ * clamp(distance, longest_logit_step);
  }

  /// The guide's variance is the inverse of the curvature, which makes the step the same in any units.
  /// `slope` is that of the log scale, and tells when the variance is still too large; null for a point.
  Node location(Node parameter, Node gradient, Node scale, Node slope, Node most = {}) {
    const Node velocity = memory(parameter, "velocity");
    if (is_noisy(gradient)) {
      const Node distance = gradient * scale;
      const Node push =
          noisy_stride * rate_ * scale * denoised(parameter, distance, change(parameter, distance));
      return assign(velocity, clamp(noisy_momentum * velocity + push,
                                    (1 + adaptation) * abs(velocity) + stride * scale));
    }
    const Node newton = slope ? gradient * scale * scale / (1 + max(-slope, 0)) : gradient;
    // A point's gain stands in for its variance. It is kept to what moves the point about as far as the last
    // step did, or the steps would go on growing for as long as the gain took to fall.
    const Node tuned =
        slope ? gain(parameter, newton, graph_.constant(1 + adaptation), graph_.constant(1))
              : gain(parameter, newton, 1 + adaptation * sqrt(rate_),
                     (scale / stride + abs(velocity) / sqrt(rate_ + 1e-6)) / (abs(newton) + 1e-20));
    const Node push = stride * rate_ * tuned * newton;
    const Node kept = momentum * (1 - rate_ * is_negative(newton * velocity));
    const Node move = clamp(kept * velocity + push, (1 + adaptation) * abs(velocity) + rate_ * scale);
    return assign(velocity, most ? min(move, most) : move);
  }

  /// Each column takes on some of each later one, which leaves the determinant at 1. At the optimum the
  /// columns are conjugate, so a column that is still much like many others takes a shorter step.
  Node mixing(std::size_t index, Node gradient) {
    const Variable& variable = plan_.model.variables[index];
    const Node matrix = plan_.guides[index][Mixing];
    const Node log_scale = plan_.guides[index][LogScale];
    const Axis taker = variable.mixed;
    const Axis giver = graph_.spare_axis(variable.joint, log_scale->axes | Axes{taker});
    const Axes rows = log_scale->axes - Axes{variable.joint};
    const Node weights = plan_.is_local(log_scale) ? plan_.weights : graph_.constant(1);
    const Node bend = sum(rows, rename(weights * exp(2 * log_scale), variable.joint, taker) *
                                    rename(exp(-2 * log_scale), variable.joint, giver));
    const Node slope = sum({variable.joint}, rename(matrix, taker, giver) * gradient);
    const Node newton = where(less(graph_.position(taker), graph_.position(giver)), slope / bend, 0);
    const Node likeness = sum({giver}, newton * slope) / sum(rows, weights);
    return sum({giver}, rename(matrix, taker, giver) * (stride * rate_ * newton / (1 + likeness)));
  }

  Node assign(Node leaf, Node value) {
    plan_.lists[0].outputs.push_back({leaf, value});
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
    assign(old, old + max(1 / age_, noise_update * rate_) * (square - old));
    return value / sqrt(1 + old + noise_update * rate_ * square);
  }

  /// Correlated entries that each take a whole Newton step overshoot together, which shows as a flip of sign.
  Node gain(Node parameter, Node newton, Node growth, Node largest) {
    const Node previous = memory(parameter, "previous");
    const Node old = memory(parameter, "gain");
    const Node flipped = is_negative(assign(previous, newton) * previous);
    const Node factor = where(flipped, graph_.constant(1 - adaptation), growth);
    return assign(old, min(where(non_zero(old), old, stride) * factor, largest));
  }

  StepRule& rule_;
  Plan& plan_;
  Graph& graph_;
  Node rate_;
  Node age_;
  bool is_sampled_;
};

namespace {

GuideLeaves natural_steps(Moves& steps, const Plan& plan, std::size_t variable, double kl_weight) {
  const GuideLeaves& guide = plan.guides[variable];
  const std::map<Node, Node>& gradients = plan.gradients;
  Graph& graph = guide[Location].graph();
  if (!guide[LogScale])
    return {steps.location(guide[Location], gradients.at(guide[Location]), plan.spread(variable), {})};
  // A slab's gradients are all in proportion to the chance that its gate is open.
  const Node weight = (guide[GateLogit] ? 1 / sigmoid(guide[GateLogit]) : graph.constant(1)) /
                      (kl_weight > 0 ? kl_weight : 1);
  const Node slope = gradients.at(guide[LogScale]) * weight;
  const Node gradient = plan.guides.unmixed(variable, Location, gradients.at(guide[Location]) * weight);
  GuideLeaves moves{plan.guides.mixed(variable, Location,
                                      steps.location(guide[Location], gradient, exp(guide[LogScale]), slope)),
                    steps.log_scale(guide[LogScale], slope, plan.model.variables[variable].support)};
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
  plan.add({.runs = static_cast<double>(options.steps.value_or(typical_steps))});
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const GuideLeaves& guide = plan.guides[i];
    const bool is_sampled = plan.has_minibatches && !plan.is_local(guide[Location]) &&
                            std::ranges::count(reachable({gradients.at(guide[Location])}), plan.weights) > 0;
    Moves steps(*this, plan, rates_.emplace_back(plan.add_setting("rate")), is_sampled);
    GuideLeaves moves;
    if (!uses_adam(options)) moves = natural_steps(steps, plan, i, options.kl_weight);
    for (const Part part : parts_of(model.variables[i])) {
      if (part == Mixing) {
        moves[part] =
            steps.mixing(i, gradients.at(guide[part]) / (options.kl_weight > 0 ? options.kl_weight : 1));
      } else if (uses_adam(options)) {
        moves[part] = steps.adam(guide[part], gradients.at(guide[part]), options);
      }
    }
    for (const Part part : parts_of(model.variables[i])) {
      steps.assign(guide[part], within_range(model.variables[i], part, guide[part] + moves[part]));
    }
  }
  if (options.steps) return;
  glide_ = plan.add_setting("glide");
  List glide{.runs = typical_steps / 10.0};
  for (std::size_t i = 0, at = 0; i < model.variables.size(); ++i) {
    for (const Part part : parts_of(model.variables[i])) {
      const Node now = plan.guides[i][part];
      const Node before = plan.remembered[at++];
      Node shift = glide_ * (now - before);
      if (part != Location || model.variables[i].support != Support::Real)
        shift = clamp(shift, longest_glide);
      glide.outputs.insert(glide.outputs.end(),
                           {{before, now}, {now, within_range(model.variables[i], part, now + shift)}});
    }
  }
  plan.add(glide);
}

void StepRule::glide(Objective& objective, double share) const {
  objective.device().set(glide_, share);
  objective.run(1);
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

void StepRule::forget(Objective& objective) const {
  for (const Node leaf : memory_) objective.device().clear(leaf);
}

}  // namespace famc
