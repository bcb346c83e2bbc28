#include "runtime/svi/update.hpp"

#include <cmath>
#include <cstdlib>

#include "compiler/graph/differentiate.hpp"

namespace famc {
double X(const char* name, double fallback) {
  const char* v = std::getenv(name);
  return v ? std::atof(v) : fallback;
}
namespace {

/// A LogNormal's second moment overflows at a scale of 6.7.
constexpr double widest_log_normal = 5.5;
constexpr double widest_log_scale = 40;
constexpr double surest_gate = 16;

Node clamp(Node x, Node bound) { return min(max(x, -bound), bound); }
Node clamp(Node x, double bound) { return min(max(x, -bound), bound); }

class Writer {
 public:
  Writer(Graph& graph, Update& update) : graph_(graph), update_(update) {}

  Node memory(Node parameter, const char* name) {
    const Tensor& owner = tensor_of(parameter);
    return update_.memory.emplace_back(graph_.add_tensor({owner.name + ":" + name, Role::State, owner.axes}));
  }

  Node assign(Node leaf, Node value) {
    update_.outputs.push_back({leaf, value});
    return value;
  }

  Node adam_step(Node parameter, Node gradient, Node rate, const FitOptions& options) {
    const auto average = [&](const char* name, Node value, double keep) {
      const Node old = memory(parameter, name);
      return assign(old, keep * old + (1 - keep) * value) /
             (1 - exp(update_.settings.age * std::log(std::max(keep, 1e-30))));
    };
    if (options.clip)
      gradient = gradient * min(*options.clip / sqrt(sum(parameter->axes, pow(gradient, 2))), 1);
    const Node first = average("mean_gradient", gradient, options.beta1.value_or(0.9));
    const Node second = average("mean_square", pow(gradient, 2), options.beta2.value_or(0.99));
    return options.rate.value_or(0.1) * rate * first / sqrt(second + 1e-30);
  }

  Node scale_step(Node log_scale, Node gradient, Node rate) {
    const Node old = memory(log_scale, "mean_square");
    const Node forget = X("X_SF", 0.5) * rate;
    const Node bounded = clamp(gradient, X("X_SC", 10));
    const Node square = assign(old, old + forget * (pow(bounded, 2) - old));
    return (X("X_SR", 0.4) * rate) * bounded / sqrt(1 + square);
  }

  Node location_step(Node location, Node newton, Node scale, Node rate, bool point) {
    const Node velocity = memory(location, "velocity");
    const Node previous = memory(location, "newton");
    const Node shortfall = memory(location, "gain");
    assign(previous, newton);
    const Node flipped = less(newton * previous, graph_.constant(0));
    const Node gain0 = max(shortfall, 1e-30) +
                       where(less(shortfall, graph_.constant(1e-30)), graph_.constant(X("X_G0", 0.5)), 0);
    // A point estimate has no variance to put its gradient in units. Its gain is kept to what moves it
    // about as far as the last step did, or else its steps would grow for as long as the gain took to fall.
    const Node most_gain =
        point ? (2 * scale + 0.5 * abs(velocity)) / (abs(newton) + 1e-20) : graph_.constant(X("X_GM", 1));
    const Node gain =
        assign(shortfall,
               min(gain0 * where(flipped, 1 - X("X_DN", 0.3) * rate, 1 + X("X_UP", 0.3) * rate), most_gain));
    const Node keep = where(less(newton * velocity, graph_.constant(0)),
                            X("X_B", 0.8) - X("X_RS", 0.8) * rate, graph_.constant(X("X_B", 0.8)));
    const Node step = keep * velocity + (X("X_R", 0.5) * rate) * gain * newton;
    return assign(velocity, clamp(step, X("X_GROW", 1.5) * abs(velocity) + (X("X_TR", 1) * rate) * scale));
  }

 private:
  Graph& graph_;
  Update& update_;
};

}  // namespace

Update make_update(const Model& model, const Guides& guides, Node objective, const FitOptions& options) {
  Graph& graph = *model.graph;
  const auto setting = [&](const char* name) { return graph.add_tensor({name, Role::Setting}); };
  Update update{.settings = {.age = setting("age")}};
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    for (const Node leaf : {guides[i].location, guides[i].log_scale, guides[i].gate_logit}) {
      if (leaf) update.parameters.push_back(leaf);
    }
  }
  const std::vector<Node> derivatives = differentiate(objective, update.parameters);
  std::map<Node, Node> gradients;
  for (std::size_t i = 0; i < derivatives.size(); ++i) gradients[update.parameters[i]] = derivatives[i];

  Writer writer(graph, update);
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const auto [location, log_scale, gate_logit] = guides[i];
    const Node rate = update.settings.rates.emplace_back(setting("rate"));
    std::map<Node, Node> steps;
    if (uses_adam(options)) {
      for (const Node leaf : {location, log_scale, gate_logit}) {
        if (leaf) steps[leaf] = writer.adam_step(leaf, gradients.at(leaf), rate, options);
      }
    } else if (!log_scale) {
      steps[location] =
          writer.location_step(location, gradients.at(location), graph.constant(0.1), rate, true);
    } else {
      const Node weight = (gate_logit ? 1 / sigmoid(gate_logit) : graph.constant(1)) / options.kl_weight;
      const Node slope = gradients.at(log_scale) * weight;
      steps[log_scale] = writer.scale_step(log_scale, slope, rate);
      const Node newton =
          gradients.at(location) * weight * exp(2 * log_scale) / (1 + rate * X("X_CURV", 1) * max(-slope, 0));
      steps[location] = writer.location_step(location, newton, exp(log_scale), rate, false);
      if (gate_logit)
        steps[gate_logit] = (X("X_GR", 0.5) * rate) *
                            clamp(gradients.at(gate_logit) * weight / sigmoid(-gate_logit), X("X_GC", 4));
    }
    writer.assign(location, location + steps.at(location));
    const double widest =
        model.variables[i].support == Support::Positive ? std::log(widest_log_normal) : widest_log_scale;
    if (log_scale)
      writer.assign(log_scale, min(max(log_scale + steps.at(log_scale), -widest_log_scale), widest));
    if (gate_logit) writer.assign(gate_logit, clamp(gate_logit + steps.at(gate_logit), surest_gate));
  }
  return update;
}

}  // namespace famc
