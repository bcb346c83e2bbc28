#pragma once

// When to measure, slow down and stop. It depends on sizes and on the objective's changes, never on the clock
// or on the objective's level, which moves with the data's units.

#include "compiler/model/model.hpp"

namespace famc {

struct Pace {
  double window = 10;    ///< the fewest steps between measurements
  double tolerance = 0;  ///< the least gain for each step, in nats, that counts as progress
  double collapse = 0;   ///< a loss this large is undone
  double entries = 0;    ///< observed
  double cuts = 4;       ///< of the rate, after which the fit has converged
  int starts = 1;        ///< where the start has more than one form

  /// A fit that has taken long moves slowly, and needs longer to show that it still does.
  double window_after(double steps) const { return std::max(window, steps / 8); }
};

/// Cheap steps buy more patience and more starts. `step_cost` is `Cost::time`.
Pace choose_pace(const Model& model, double step_cost);

/// The share of the full step that is left after the rate has been cut, and steps undone, so many times.
double rate_after(double cuts, double setbacks);

}  // namespace famc
