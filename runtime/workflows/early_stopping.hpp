#pragma once
// One fit of a search, from its start or from a checkpoint.

#include "runtime/data/problem.hpp"
#include "runtime/results/store/checkpoint.hpp"
#include "runtime/results/store/folder.hpp"

namespace famc {

struct Stopping {
  /// Higher is better. If there is one, the best checkpoint is kept, and the fit ends once that is long past.
  std::function<double(const Posterior&)> criterion;
  std::optional<std::int64_t> last_step;  ///< the fit ends at its first checkpoint from here on
};

/// Takes `state` to its end, where `best` is the result: one that has diverged, if there is no checkpoint to
/// fall back on. It is saved when the clock says so, at the end, and before a `Cancelled` is thrown.
Checkpoint fit_and_stop(const Problem& problem, FitOptions options, const Stopping& stopping,
                        Checkpoint state, CheckpointClock clock,
                        const std::function<void(const Checkpoint&)>& save);

}  // namespace famc
