#include "runtime/infer/fit.hpp"

#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <cmath>
#include <memory>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/engine/objective/objective.hpp"
#include "runtime/infer/held.hpp"
#include "runtime/infer/observed_checks.hpp"
#include "runtime/infer/pace.hpp"
#include "runtime/infer/position.hpp"
#include "runtime/infer/ridges.hpp"
#include "runtime/infer/starts/block_starts.hpp"
#include "runtime/infer/starts/starts.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// In nats for each entry. Beyond this, rounding in an expanded square nears a thousandth of a nat each.
constexpr double most_cancelled = 3000;
constexpr double most_setbacks = 10;
/// The part of a setback that each window of progress takes back.
constexpr double forgiven = 0.25;
/// Scores from a decomposition stand still for this many steps, while all else finds its units around them.
constexpr std::int64_t held_steps = 5;
/// Rival starts are compared once their rate has been cut this often.
constexpr double trial_cuts = 3;
/// Samples are placed only roughly, since they go on moving once the shared latents do.
constexpr double placing_window = 5;
constexpr double placing_laxity = 100;
/// The limits on steps may change when a fit is resumed, so its start has one of its own.
constexpr std::int64_t most_starting_steps = 2000;
/// A start whose objective overflows is tried again this often, each time with guides 20 times as narrow.
constexpr int most_narrowings = 10;
constexpr float narrowing = 3;
/// Only a location that grows without bound gets this far.
constexpr float runaway = 1e20F;

std::string state_key(std::size_t index) { return fmt::format("state{}", index); }

/// The share of the variables' entries that `held` leaves free.
double moving_share(const Model& model, const Posterior& held) {
  double moving = 1;
  double all = 1;
  for (std::size_t i = 0; i < held.size(); ++i) {
    const double entries = model.graph->volume(Axes(model.variables[i].axes));
    all += entries;
    if (held[i][Location].empty()) moving += entries;
  }
  return moving / all;
}

class Optimisation {
 public:
  Optimisation(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
               Posterior given = {})
      : model_(model), data_(data), options_(options), hooks_(hooks), given_(std::move(given)) {}

  Fit run(std::optional<Fit> previous) {
    if (previous) {
      resume(*std::exchange(previous, std::nullopt));
    } else {
      check_observed_values(model_, data_);
      compile();
      const bool has_rivals = begin(0);
      const int rivals = options_.starts.value_or(has_rivals ? pace_.starts : 1);
      at_.trials = options_.steps || rivals == 1 ? 0 : rivals;
    }
    while ((fit_.status = ascend()) != Status::Interrupted && at_.trial < at_.trials) finish_trial();
    while (fit_.status != Status::Interrupted) {
      if (fit_.status == Status::Diverged && at_.pilot_groups < at_.groups && given_.empty()) {
        begin_without_pilot();
      } else if (at_.stage != stage::all) {
        finish_stage();
      } else {
        break;
      }
      fit_.status = ascend();
    }

    if (fit_.status != Status::Diverged) fit_.failure.clear();
    // Passes over many samples would keep an interrupted fit from being saved in time.
    if (at_.stage == stage::all && (!blocking_ || fit_.status != Status::Interrupted)) {
      const Stopwatch watch(&fit_.elbo_seconds);
      std::tie(fit_.elbo, fit_.elbo_se) = trainer_->elbo();
    }
    Fit result = snapshot(fit_.status != Status::Converged);
    flag_runaways(result);
    return result;
  }

 private:
  void notify(const std::string& line) const {
    if (hooks_.notice && !line.empty()) hooks_.notice(line);
  }

  void compile() {
    const Stopwatch watch(&fit_.compile_seconds);
    const bool is_first = !trainer_;
    trainer_.reset();
    auto whole = std::make_unique<TrainingPlan>(model_, data_, options_, at_.unexpanded == 0);
    checkpoint_bytes_ = checkpoint_bytes(*whole);
    if (!blocking_) blocking_ = choose_blocking(model_, data_, options_, *whole, at_);
    if (blocking_) {
      compile_in_blocks(*blocking_, *whole, is_first);
    } else {
      trainer_ = std::make_unique<Trainer>(std::move(whole), options_);
    }
    pace_ = choose_pace(model_, trainer_->plan().step_cost.time);
    if (!given_.empty()) pace_.tolerance *= moving_share(model_, given_);
    fit_.device = trainer_->plan().device;
    notify(trainer_->plan().device_notice);
  }

  void compile_in_blocks(Blocking& blocking, const TrainingPlan& whole, bool is_first) {
    if (!excerpts_) excerpts_ = std::make_unique<Excerpts>(model_, data_);
    trainer_ = std::make_unique<Trainer>(*excerpts_, blocking, whole, options_, at_.unexpanded == 0);
    const Partition& partition = blocking.partition;
    at_.groups = static_cast<double>(partition.groups);
    at_.start_rows = static_cast<double>(blocking.start_rows);
    fit_.batch = blocking.has_minibatches ? partition.group_size() : 0;
    fit_.block = partition.length;
    fit_.ranks = team::size();
    const std::int64_t moves = blocking.has_minibatches ? partition.groups : 1;
    fit_.exchanged = team::size() > 1 ? moves * trainer_->blocks()->bytes_of_totals(0) : 0;
    if (is_first) notify(describe(blocking, model_, trainer_->blocks()->bytes_on_disk()));
  }

  void use_groups(double count) {
    if (blocking_) trainer_->blocks()->use_groups(0, static_cast<std::int64_t>(count));
  }
  void use_groups_of_stage() { use_groups(at_.stage == stage::pilot ? at_.pilot_groups : at_.groups); }

  /// For the leader to hold every sample's guides, and perhaps their state.
  void make_room() {
    if (blocking_ && team::leads()) trainer_->blocks()->make_room(checkpoint_bytes_);
  }

  /// The groups that are not in use keep the same state, so that it is whole when their turn comes.
  void start_from(const Posterior& posterior) {
    use_groups(at_.groups);
    trainer_->start_from(posterior);
    use_groups_of_stage();
  }

  void set_out_from(const Measurement& first) {
    fit_.steps = 0;
    fit_.trace.clear();
    fit_.failure = first.failure;
    at_.objective = first.value;
    at_.reviewed = at_.age = at_.cuts = 0;
    at_.setbacks = first.failure.empty() ? 0 : most_setbacks + 1;
  }

  /// True if other attempts would start elsewhere.
  bool begin(double attempt) {
    const Stopwatch watch(&fit_.start_seconds);
    make_room();
    Start start = blocking_
                      ? start_in_blocks(model_, data_, *excerpts_, *blocking_, static_cast<int>(attempt))
                      : make_start(model_, data_, options_.seed, static_cast<int>(attempt));
    if (blocking_) at_.pilot_groups = static_cast<double>(blocking_->pilot_groups);
    at_.stage = at_.pilot_groups < at_.groups && given_.empty() ? stage::pilot : stage::all;
    if (at_.stage == stage::pilot && attempt == 0 && at_.trial == 0)
      notify(fmt::format("The fit starts from a pilot fit to {:.2g}% of them.",
                         100 * at_.pilot_groups / at_.groups));
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (given_[i][Location].empty()) continue;
      start.posterior[i] = given_[i];
      start.informed.push_back(i);
    }
    held_.assign(start.informed.begin(), start.informed.end());
    start_from(start.posterior);
    Measurement first = trainer_->measure();
    for (int i = 0; i < most_narrowings && !first.failure.empty() && given_.empty(); ++i) {
      for (GuideValues& guide : start.posterior) {
        for (float& log_scale : guide[LogScale]) log_scale -= narrowing;
      }
      start_from(start.posterior);
      first = trainer_->measure();
    }
    set_out_from(first);
    return start.is_one_of_many;
  }

  /// A part of the samples may leave a latent without bound that all of them would hold.
  void begin_without_pilot() {
    notify("The fit that began with a pilot diverged, so it starts again without one.");
    if (blocking_) blocking_->pilot_groups = blocking_->partition.groups;
    begin(at_.best_trial);
  }

  void flag_runaways(Fit& result) const {
    for (std::size_t i = 0; i < result.posterior.size() && result.status == Status::Converged; ++i) {
      if (std::ranges::none_of(result.posterior[i][Location], [](float x) { return std::abs(x) > runaway; }))
        continue;
      result.status = Status::Diverged;
      result.failure = fmt::format("{} ({}), which grows without bound", model_.variables[i].name,
                                   model_.variables[i].place);
    }
  }

  void finish_trial() {
    const double objective = fit_.status == Status::Diverged ? NAN : trainer_->mean_objective();
    if (objective > at_.best_objective) {
      at_.best_objective = objective;
      at_.best_trial = at_.trial;
    }
    begin(++at_.trial < at_.trials ? at_.trial : at_.best_trial);
  }

  /// The shared latents keep what their steps have learnt, which holds for all the samples as for a few.
  void finish_stage() {
    const Stopwatch watch(&fit_.start_seconds);
    const auto is_local = [&](const Variable& one) { return Axes(one.axes).has(excerpts_->samples()); };
    const bool places = at_.stage == stage::pilot && std::ranges::any_of(model_.variables, is_local);
    at_.stage = places ? stage::placing : stage::all;
    use_groups_of_stage();
    held_.clear();
    if (places && blocking_) {
      make_room();
      Posterior posterior = trainer_->posterior();
      const std::vector<std::int64_t> rows = blocking_->partition.rows_in(blocking_->pilot_groups);
      if (team::leads()) spread_to_all(model_, excerpts_->take(posterior, rows), rows, posterior);
      trainer_->move_to(posterior);
    }
    trainer_->remember();
    set_out_from(trainer_->measure());
  }

  double cuts_to_finish() const {
    if (at_.stage == stage::placing) return 1;
    if (at_.trial < at_.trials || at_.stage == stage::pilot) return trial_cuts;
    return options_.steps ? INFINITY : pace_.cuts;
  }

  Status ascend() {
    // A checkpoint must not take its status from an earlier start or stage.
    fit_.status = Status::Interrupted;
    const std::int64_t last =
        at_.stage == stage::all ? options_.steps.value_or(options_.max_steps) : most_starting_steps;
    const auto asks = [](const std::function<bool()>& hook) { return team::any(hook && hook()); };
    while (true) {
      if (at_.setbacks > most_setbacks) return Status::Diverged;
      if (at_.cuts >= cuts_to_finish()) return Status::Converged;
      if (fit_.steps >= last) return end(Status::MaxSteps);
      if (asks(hooks_.should_stop)) return end(Status::Interrupted);
      if (asks(hooks_.wants_checkpoint)) checkpoint();
      step();
      const double window = at_.stage == stage::placing ? placing_window : pace_.window_after(at_.reviewed);
      if (steps_since_review() >= window) review();
    }
  }

  double& seconds_of_stage() { return at_.stage == stage::all ? fit_.optimise_seconds : fit_.start_seconds; }
  double steps_since_review() const { return static_cast<double>(fit_.steps) - at_.reviewed; }
  double rate() const { return rate_after(std::min(at_.cuts, pace_.cuts), at_.setbacks); }

  void step() {
    const Stopwatch watch(&seconds_of_stage());
    const bool holds = fit_.steps < held_steps || !given_.empty();
    const auto age = static_cast<std::int64_t>(++at_.age);
    if (at_.stage == stage::placing) {
      trainer_->place(fit_.steps, rate(), age);
    } else {
      trainer_->step(fit_.steps, rate(), age, holds ? held_ : std::vector<float>());
    }
    ++fit_.steps;
  }

  Measurement measure() {
    const Stopwatch watch(&seconds_of_stage());
    return trainer_->measure();
  }

  /// Keeps the last window's steps or undoes them, and cuts the rate if they gained too little.
  void review() {
    const Measurement now = measure();
    const double gain = now.value - at_.objective;
    const double least_gain =
        (at_.stage == stage::placing ? placing_laxity : 1) * pace_.tolerance * steps_since_review();
    at_.reviewed = static_cast<double>(fit_.steps);
    const bool fails = !now.failure.empty() || gain < -pace_.collapse - 10 * now.rounding;
    if (fails) {
      fit_.failure = now.failure.empty() ? "the objective, which keeps falling" : now.failure;
      trainer_->undo();
      at_.age = 0;
      ++at_.setbacks;
    }
    if (trainer_->expands() && (!now.failure.empty() || now.cancelled > most_cancelled * pace_.entries)) {
      stop_expanding();
      return;
    }
    if (fails) return;
    const Stopwatch watch(&seconds_of_stage());
    at_.objective = now.value;
    // Ridges are sought whenever progress stalls, and at ever longer intervals in case it only crawls.
    const bool seeks =
        !trainer_->plan().slopes.empty() && (gain < least_gain || std::has_single_bit(fit_.trace.size()));
    const double leap = seeks ? follow_ridges(*trainer_, given_.empty() ? std::vector<float>() : held_,
                                              least_gain + now.rounding)
                              : 0;
    if (leap > 0) at_.objective = trainer_->measure().value;
    trainer_->remember();
    fit_.trace.push_back({fit_.steps, at_.objective, rate()});
    if (hooks_.progress && at_.stage == stage::all) hooks_.progress(fit_.trace.back());
    // A small leap may only have taken out the jitter of the steps.
    if (gain < least_gain && leap < pace_.collapse + 10 * now.rounding) {
      ++at_.cuts;
    } else {
      at_.setbacks = std::max(0.0, at_.setbacks - forgiven);
    }
  }

  void stop_expanding() {
    make_room();
    const Posterior posterior = trainer_->posterior();
    at_.unexpanded = 1;
    at_.age = 0;
    compile();
    start_from(posterior);
    at_.objective = measure().value;
  }

  /// The steps since the last review have not been checked yet.
  Status end(Status status) {
    if (measure().failure.empty()) return status;
    review();
    return status == Status::MaxSteps && !trainer_->measure().failure.empty() ? Status::Diverged : status;
  }

  /// A checkpoint never replaces a finite one by one that is not.
  void checkpoint() {
    if (trainer_->measure().failure.empty()) hooks_.checkpoint(snapshot(true));
  }

  Fit snapshot(bool with_state) {
    make_room();
    Fit copy = fit_;
    copy.posterior = trainer_->posterior();
    if (!with_state) return copy;
    std::vector<std::vector<float>> state = trainer_->state();
    for (std::size_t i = 0; i < state.size(); ++i) copy.state_arrays[state_key(i)] = std::move(state[i]);
    copy.state_arrays["held"] = held_;
    for (const auto& [name, field] : position_fields) copy.state_numbers[name] = at_.*field;
    return copy;
  }

  void resume(Fit previous) {
    if (team::any(team::leads() && !previous.state_arrays.contains("held")))
      throw UserError("this fit was made by another optimiser, so it cannot be resumed");
    for (const auto& [name, field] : position_fields) at_.*field = previous.state_numbers[name];
    held_ = previous.state_arrays["held"];
    std::vector<std::vector<float>> state;
    while (previous.state_arrays.contains(state_key(state.size())))
      state.push_back(std::move(previous.state_arrays.at(state_key(state.size()))));
    fit_.trace = previous.trace;
    fit_.failure = previous.failure;
    at_ = team::from_leader(at_);
    fit_.steps = team::from_leader(previous.steps);
    state.resize(team::from_leader(state.size()));
    team::share(fit_.trace);
    team::share(held_);
    // A fit that was made in one piece has one group.
    at_.groups = std::max(at_.groups, 1.0);
    at_.pilot_groups = std::max(at_.pilot_groups, 1.0);
    compile();
    previous.posterior.resize(model_.variables.size());
    trainer_->restore(previous.posterior, state);
    use_groups_of_stage();
  }

  Model& model_;
  const Dataset& data_;
  const FitOptions& options_;
  const FitHooks& hooks_;
  Posterior given_;  ///< of the variables that never move
  std::optional<Blocking> blocking_;
  std::unique_ptr<Excerpts> excerpts_;
  std::unique_ptr<Trainer> trainer_;
  std::int64_t checkpoint_bytes_ = 0;
  Pace pace_;
  Position at_;
  std::vector<float> held_;
  Fit fit_{.elbo = NAN, .elbo_se = NAN};
};

}  // namespace

Fit fit(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
        std::optional<Fit> resume) {
  return Optimisation(model, data, options, hooks).run(std::move(resume));
}

Fit fit_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held) {
  return Optimisation(model, data, options, {}, held).run({});
}

}  // namespace famc
