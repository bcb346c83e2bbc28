#include "runtime/workflows/early_stopping.hpp"

#include <cmath>

#include "runtime/data/allocate.hpp"
#include "runtime/system/context.hpp"

namespace famc {

namespace {

/// A criterion costs as much as many steps, so it is taken at steps that grow by this factor.
constexpr std::int64_t first_check = 20;
constexpr double check_growth = 1.6;
/// A fit gives up when it has taken this many times the steps of its best checkpoint, but never this early.
constexpr std::int64_t patience = 4;
constexpr std::int64_t fewest_steps = 500;

}  // namespace

StoppedFit fit_and_stop(const Problem& problem, FitOptions options, const Stopping& stopping) {
  // Steps can be compared between fits only if each has one start.
  if (stopping.criterion || stopping.last_step) options.starts = 1;
  // A fit takes what memory there is, so the room for the best checkpoint is claimed before it starts.
  const double kept_bytes = guide_entries(problem.model) * sizeof(float);
  std::optional room = allocate<std::byte>(stopping.criterion ? kept_bytes : 0);
  std::optional<StoppedFit> best;
  const auto consider = [&](Fit state, bool early) {
    const double value = stopping.criterion ? stopping.criterion(state.posterior) : 0;
    if (best && (std::isnan(value) || value < best->criterion)) return;
    room.reset();
    best.reset();
    best = {std::move(state), early, value};
    best->fit.state_arrays.clear();
    best->fit.state_numbers.clear();
    if (early) best->fit.status = Status::MaxSteps;
  };

  std::int64_t step = 0;
  std::int64_t next_check = first_check;
  FitHooks hooks;
  hooks.progress = [&](const TracePoint& point) { step = point.step; };
  hooks.wants_checkpoint = [&] { return stopping.criterion && step >= next_check; };
  hooks.checkpoint = [&](Fit state) {
    consider(std::move(state), true);
    next_check = static_cast<std::int64_t>(check_growth * static_cast<double>(step));
  };
  hooks.should_stop = [&] {
    if (stopping.last_step) return step >= *stopping.last_step;
    return best && !options.steps && step > std::max(patience * best->fit.steps, fewest_steps);
  };
  Model model = fork(problem.model);
  Fit last = optimise(model, problem.data, options, hooks);
  throw_if_cancelled();
  const std::string failure = last.failure;
  if (const Status status = last.status; status != Status::Diverged)
    consider(std::move(last), status == Status::Interrupted);
  if (!best) throw std::runtime_error("the fit diverged in " + failure);
  return std::move(*best);
}

}  // namespace famc
