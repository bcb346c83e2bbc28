#pragma once

#include <cstdint>
#include <limits>

namespace famc {

/// A fit of many samples first fits a few of them, and then places the others while the shared latents stand
/// still. Both are part of its start.
enum class Phase : std::uint8_t { All, Placing, Pilot };

/// Everything but arrays that the next step depends on.
struct Position {
  int trials = 0;  ///< rival starts to try, before the best is run to its end
  int trial = 0;
  int best_trial = 0;
  double best_objective = std::numeric_limits<double>::lowest();
  bool is_unexpanded = false;  ///< the squares have proved too large to multiply out
  std::int64_t age = 0;
  std::int64_t reviewed = 0;  ///< the step of the last measurement
  int cuts = 0;
  double setbacks = 0;
  double objective = 0;  ///< at the last state that was remembered
  Phase phase = Phase::All;
  std::int64_t groups = 0;  ///< as in `Blocking`, or 0 for a fit in one piece
  std::int64_t pilot_groups = 0;

  /// Calls `visit(name, field)` for each.
  template <class Visit>
  void for_each(Visit visit) {
    visit("trials", trials), visit("trial", trial), visit("best_trial", best_trial),
        visit("best_objective", best_objective);
    visit("is_unexpanded", is_unexpanded), visit("age", age), visit("reviewed", reviewed),
        visit("cuts", cuts);
    visit("setbacks", setbacks), visit("objective", objective), visit("phase", phase),
        visit("groups", groups);
    visit("pilot_groups", pilot_groups);
  }
};

}  // namespace famc
