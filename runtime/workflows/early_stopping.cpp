#include "runtime/workflows/early_stopping.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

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

Checkpoint fit_and_stop(const Problem& problem, FitOptions options, const Stopping& stopping,
                        Checkpoint state, CheckpointClock clock,
                        const std::function<void(const Checkpoint&)>& save) {
  if (state.best && !state.running) return state;
  // Steps can be compared between fits only if each has one start.
  if (stopping.criterion || stopping.last_step) options.starts = 1;
  // A fit takes what memory there is, so the room for the best checkpoint is claimed before it starts.
  const double kept_bytes = guide_entries(problem.model) * sizeof(float);
  std::optional room = allocate<std::byte>(stopping.criterion && !state.best ? kept_bytes : 0);
  const auto consider = [&](Fit fit, bool is_early) {
    const double value = stopping.criterion ? stopping.criterion(fit.posterior) : 0;
    if (state.best && (std::isnan(value) || value < state.criterion)) return;
    room.reset();
    fit.state_arrays.clear();
    fit.state_numbers.clear();
    if (is_early) fit.status = Status::MaxSteps;
    std::tie(state.best, state.criterion, state.is_early) = std::tuple(std::move(fit), value, is_early);
  };
  const Stopwatch watch;
  const auto save_with = [&, earlier = state.seconds](std::optional<Fit> running) {
    state.running = std::move(running);
    state.seconds = earlier + watch.seconds();
    save(state);
    state.running.reset();
  };

  const auto is_checked = [&] {
    return stopping.criterion && state.reviewed >= std::max(state.next_check, first_check);
  };
  FitHooks hooks;
  hooks.progress = [&](const TracePoint& point) { state.reviewed = point.step; };
  hooks.wants_checkpoint = [&] { return is_checked() || clock.is_due(); };
  hooks.checkpoint = [&](Fit fit) {
    if (is_checked()) {
      report_progress({fmt::format("scoring step {}", fit.steps)});
      consider(std::move(fit), true);
      state.next_check = static_cast<std::int64_t>(check_growth * static_cast<double>(state.reviewed));
    } else {
      save_with(std::move(fit));
      clock.restart();
    }
  };
  hooks.should_stop = [&] {
    if (stopping.last_step) return state.reviewed >= *stopping.last_step;
    return state.best && !options.steps &&
           state.reviewed > std::max(patience * state.best->steps, fewest_steps);
  };
  report_progress({state.running ? fmt::format("resuming from step {}", state.running->steps) : "starting"});
  Model model = fork(problem.model);
  // Checkpoints are compared as the problem has them.
  model.growing.clear();
  Fit last = optimise(model, problem.data, options, hooks, std::exchange(state.running, std::nullopt));
  const Status status = last.status;
  if (status == Status::Interrupted && !hooks.should_stop()) {
    save_with(std::move(last));
    throw Cancelled();
  }
  if (status != Status::Diverged) {
    consider(std::move(last), status == Status::Interrupted);
  } else if (!state.best) {
    state.best = std::move(last);
  }
  // Scoring may take longer than a job is given after a signal.
  save_with(std::nullopt);
  throw_if_cancelled();
  return state;
}

}  // namespace famc
