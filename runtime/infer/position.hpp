#pragma once

#include <cstdint>
#include <limits>

namespace famc {

/// In their order. The first two are part of the start, and are for fits of many samples alone.
enum class Phase : std::uint8_t {
  Pilot,    ///< a fit of a few of the samples
  Placing,  ///< the others move, while the shared latents stand still
  Early,    ///< until progress slows, when factors that do nothing are dropped
  Rough,    ///< until it stalls, when rival starts are compared
  Search,   ///< over factors
  Settle,   ///< until curvature shows that little is left
};

/// Everything but arrays that the next step depends on.
struct Position {
  Phase phase = Phase::Early;
  int rivals = 0;  ///< starts that are to be compared
  int attempt = 0;
  double best_objective = std::numeric_limits<double>::lowest();
  int move = 0;  ///< the next that the search tries
  /// A bit for each axis of factors: it has been given some from the residual, and has lost one since.
  std::uint32_t filled = 0;
  std::uint32_t overfilled = 0;
  bool is_unexpanded = false;  ///< the squares have proved too large to multiply out
  std::int64_t groups = 0;     ///< as in `Blocking`, or 0 for a fit in one piece
  std::int64_t pilot_groups = 0;

  std::int64_t steps = 0;
  std::int64_t before_search = 0;  ///< those of them that came before the first move
  std::int64_t trial_steps = 0;    ///< and from then to the end of the last move
  std::int64_t age = 0;            ///< steps since the step rule forgot
  std::int64_t measured = 0;       ///< the step of the last measurement
  double objective = 0;            ///< as it was then
  std::int64_t reviewed = 0;       ///< the step at which progress was last judged
  double reviewed_objective = 0;
  int glides = 0;                ///< windows in a row that have gained
  int cuts = 0;                  ///< of the rate, as progress stalled
  double setbacks = 0;           ///< windows of steps that were undone, less those forgiven
  std::int64_t next_newton = 0;  ///< the step from which one is taken even if progress has not stalled
  int fruitless = 0;             ///< those in a row that found too much left, and gained little
  bool has_units = false;
  bool is_review_due = false;  ///< one was interrupted

  /// Calls `visit(name, field)` for each.
  template <class Visit>
  void for_each(Visit visit) {
    visit("phase", phase), visit("rivals", rivals), visit("attempt", attempt),
        visit("best_objective", best_objective);
    visit("move", move), visit("is_unexpanded", is_unexpanded), visit("groups", groups),
        visit("pilot_groups", pilot_groups);
    visit("steps", steps), visit("age", age), visit("reviewed", reviewed), visit("objective", objective),
        visit("cuts", cuts);
    visit("setbacks", setbacks), visit("next_newton", next_newton), visit("measured", measured),
        visit("reviewed_objective", reviewed_objective), visit("glides", glides),
        visit("is_review_due", is_review_due), visit("fruitless", fruitless), visit("has_units", has_units);
    visit("trial_steps", trial_steps), visit("before_search", before_search), visit("filled", filled),
        visit("overfilled", overfilled);
  }
};

}  // namespace famc
