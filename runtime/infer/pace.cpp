#include "runtime/infer/pace.hpp"

#include <cmath>

#include "runtime/engine/objective/objective.hpp"

namespace famc {
namespace {

/// In nats, for each entry of a latent, over one window.
constexpr double least_gain = 1e-3;
/// A step that costs less than this, about ten microseconds, earns longer windows and more cuts.
constexpr double cheap_step = 1e6;
constexpr double most_patience = 25;
/// There are as many starts as have steps that together cost this much.
constexpr double starts_budget = 3e7;
constexpr double most_starts = 8;

}  // namespace

Pace choose_pace(const Model& model, double step_cost) {
  Pace pace;
  double latents = 1;
  for (const Variable& variable : model.variables) latents += model.graph->volume(Axes(variable.axes));
  pace.entries = observed_entries(model);
  // Few latents under much data have narrow posteriors, which deserve to be found precisely too.
  const double patience = std::clamp(std::max(cheap_step / step_cost, std::sqrt(pace.entries / latents) / 10),
                                     1.0, most_patience);
  pace.window = std::floor(pace.window * patience);
  pace.tolerance = least_gain * latents / pace.window;
  pace.collapse = latents / 2 + 100;
  pace.cuts += std::floor(std::log(patience));
  pace.starts = static_cast<int>(std::clamp(starts_budget / step_cost, 1.0, most_starts));
  return pace;
}

double rate_after(double cuts, double setbacks) { return std::pow(0.4, cuts) * std::pow(0.5, setbacks); }

}  // namespace famc
