#pragma once

#include "runtime/data/problem.hpp"
#include "runtime/infer/fit.hpp"

namespace famc {

struct Stopping {
  /// Higher is better. If there is one, the best checkpoint is kept, and the fit ends once that is long past.
  std::function<double(const Posterior&)> criterion;
  std::optional<std::int64_t> last_step;  ///< the fit ends at its first checkpoint from here on
};

struct StoppedFit {
  Fit fit;
  bool early = false;  ///< it is a checkpoint, not the end that the optimiser came to
  double criterion = 0;
};

/// A fit that diverges with no checkpoint to fall back on throws a runtime_error.
StoppedFit fit_and_stop(const Problem& problem, FitOptions options, const Stopping& stopping);

}  // namespace famc
