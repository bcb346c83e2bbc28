#pragma once

#include <array>
#include <limits>
#include <utility>

namespace famc {

/// A fit of many samples first fits a few of them, and then places the others while the shared latents stand
/// still. Both are part of its start.
namespace stage {
inline constexpr double pilot = 2;
inline constexpr double placing = 1;
inline constexpr double all = 0;
}  // namespace stage

/// Everything but arrays that the next step depends on. All are doubles, as they are in a checkpoint.
struct Position {
  double trials = 0;  ///< rival starts to try, before the best is run to its end
  double trial = 0;
  double best_trial = 0;
  double best_objective = std::numeric_limits<double>::lowest();
  double unexpanded = 0;  ///< 1 once the squares have proved too large to multiply out
  double age = 0;
  double reviewed = 0;  ///< the step of the last measurement
  double cuts = 0;
  double setbacks = 0;
  double objective = 0;  ///< at the last state that was remembered
  double stage = stage::all;
  // As in `Blocking`, for a fit in blocks. They may have depended on the memory that there was.
  double groups = 0;
  double pilot_groups = 0;
  double start_rows = 0;
};

inline constexpr std::array<std::pair<const char*, double Position::*>, 14> position_fields{{
    {"trials", &Position::trials},
    {"trial", &Position::trial},
    {"best_trial", &Position::best_trial},
    {"best_objective", &Position::best_objective},
    {"unexpanded", &Position::unexpanded},
    {"reviewed", &Position::reviewed},
    {"age", &Position::age},
    {"cuts", &Position::cuts},
    {"setbacks", &Position::setbacks},
    {"objective", &Position::objective},
    {"stage", &Position::stage},
    {"groups", &Position::groups},
    {"pilot_groups", &Position::pilot_groups},
    {"start_rows", &Position::start_rows},
}};

}  // namespace famc
