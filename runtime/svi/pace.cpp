#include "runtime/svi/pace.hpp"

#include <cmath>

namespace famc {
double X(const char* name, double fallback);

Pace choose_pace(const Model& model, double step_cost) {
  double latents = 0;
  Pace pace;
  for (const Variable& variable : model.variables) latents += model.graph->volume(Axes(variable.axes));
  for (const Observation& observation : model.observations)
    pace.entries += model.graph->volume(Axes(observation.axes));
  const double patience = std::clamp(std::sqrt(X("X_PAT", 1e6) / step_cost), 1.0, 30.0);
  pace.window = static_cast<std::int64_t>(X("X_W", 10) * patience);
  pace.tolerance = X("X_TOL", 5e-4) * latents;
  pace.collapse = 10 * (pace.entries + latents) + 1000;
  pace.cuts = static_cast<int>(X("X_CUTS", 4) + std::log(patience));
  pace.starts = static_cast<int>(std::clamp(X("X_ST", 3e7) / step_cost, 1.0, 8.0));
  return pace;
}

double rate_after(double cuts, double setbacks) {
  return std::pow(X("X_CUT", 0.4), cuts) * std::pow(0.5, setbacks);
}

}  // namespace famc
