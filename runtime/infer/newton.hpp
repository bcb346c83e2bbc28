#pragma once
// Newton's step, by conjugate gradients. It crosses ridges along which steps that treat each entry alone
// would crawl, and its length says how much is left to gain, in nats and whatever the units.

#include "runtime/engine/objective/curvature.hpp"

namespace famc {

/// In nats for each entry of a variable: what is left to gain a tenth of an sd from the optimum.
inline constexpr double tolerance = 0.005;

struct NewtonOptions {
  std::vector<bool> is_free;  ///< by variable
  std::int64_t draw = 0;      ///< the first of those that it may use; even
  /// Of draws behind a gradient. What so many cannot tell from the optimum counts as the optimum.
  int most_pairs = 1;
  std::int64_t steps = 0;  ///< of the fit so far. The longer it has taken, the more a solution is worth
  bool has_units = false;  ///< those of the point estimates have been measured before
  bool moves = true;
};

struct NewtonStep {
  double gain = 0;       ///< that the step made
  double remaining = 0;  ///< that the quadratic promised before it
  /// The variable that was furthest from its optimum, and that distance as a multiple of its tolerance.
  std::size_t worst = 0;
  double excess = 0;
  double passes = 0;  ///< over the data: about what it cost, in steps
};

/// From the guides that were last remembered, where the objective has the value `height`. It leaves the
/// guides, remembered, and `height` where it ends; or anywhere, if it throws `Cancelled`.
NewtonStep newton_step(Objective& objective, const Curvature& curvature, const NewtonOptions& options,
                       Measurement& height);

}  // namespace famc
