#include "runtime/svi/fit.hpp"

#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <cmath>
#include <memory>

#include "compiler/error.hpp"
#include "runtime/svi/held.hpp"
#include "runtime/svi/observed_checks.hpp"
#include "runtime/svi/pace.hpp"
#include "runtime/svi/ridges.hpp"
#include "runtime/svi/starts.hpp"
#include "runtime/svi/trainer.hpp"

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
/// A start whose objective overflows is tried again this often, each time with guides 20 times as narrow.
constexpr int most_narrowings = 10;
constexpr float narrowing = 3;
/// Only a location that grows without bound gets this far.
constexpr float runaway = 1e20F;

class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  ~Stopwatch() {
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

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
};

constexpr std::array<std::pair<const char*, double Position::*>, 10> position_fields{{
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
}};

std::string state_key(std::size_t index) { return fmt::format("state{}", index); }

/// The share of the variables' entries that `held` leaves free.
double moving_share(const Model& model, const Posterior& held) {
  double moving = 1;
  double all = 1;
  for (std::size_t i = 0; i < held.size(); ++i) {
    const double entries = model.graph->volume(Axes(model.variables[i].axes));
    all += entries;
    if (held[i].location.empty()) moving += entries;
  }
  return moving / all;
}

class Optimisation {
 public:
  Optimisation(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
               Posterior given = {})
      : model_(model), data_(data), options_(options), hooks_(hooks), given_(std::move(given)) {}

  Fit run(const Fit* previous) {
    if (previous != nullptr) {
      resume(*previous);
    } else {
      check_observed_values(model_, data_);
      compile();
      const bool has_rivals = begin(0);
      const int rivals = options_.starts.value_or(has_rivals ? pace_.starts : 1);
      at_.trials = options_.steps || rivals == 1 ? 0 : rivals;
    }
    while ((fit_.status = ascend()) != Status::Interrupted && at_.trial < at_.trials) finish_trial();

    if (fit_.status != Status::Diverged) fit_.failure.clear();
    Fit result = snapshot();
    flag_runaways(result);
    const Stopwatch watch(result.elbo_seconds);
    std::tie(result.elbo, result.elbo_se) = trainer_->elbo();
    return result;
  }

 private:
  void compile() {
    const Stopwatch watch(fit_.compile_seconds);
    trainer_.reset();
    trainer_ = std::make_unique<Trainer>(model_, data_, options_, at_.unexpanded == 0);
    pace_ = choose_pace(model_, trainer_->plan().step_cost.time);
    if (!given_.empty()) pace_.tolerance *= moving_share(model_, given_);
    fit_.device = trainer_->plan().device;
    if (hooks_.notice && !trainer_->plan().device_notice.empty())
      hooks_.notice(trainer_->plan().device_notice);
  }

  /// True if other attempts would start elsewhere.
  bool begin(double attempt) {
    const Stopwatch watch(fit_.start_seconds);
    Start start = make_start(model_, data_, options_.seed, static_cast<int>(attempt));
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (given_[i].location.empty()) continue;
      start.posterior[i] = given_[i];
      start.informed.push_back(i);
    }
    held_.assign(start.informed.begin(), start.informed.end());
    trainer_->start_from(start.posterior);
    fit_.steps = 0;
    fit_.trace.clear();
    at_.reviewed = at_.age = at_.cuts = at_.setbacks = 0;
    Measurement first = trainer_->measure();
    for (int i = 0; i < most_narrowings && !first.failure.empty() && given_.empty(); ++i) {
      for (GuideValues& guide : start.posterior) {
        for (float& log_scale : guide.log_scale) log_scale -= narrowing;
      }
      trainer_->start_from(start.posterior);
      first = trainer_->measure();
    }
    at_.objective = first.value;
    fit_.failure = first.failure;
    if (!first.failure.empty()) at_.setbacks = most_setbacks + 1;
    return start.is_one_of_many;
  }

  void flag_runaways(Fit& result) const {
    for (std::size_t i = 0; i < result.posterior.size() && result.status == Status::Converged; ++i) {
      if (std::ranges::none_of(result.posterior[i].location, [](float x) { return std::abs(x) > runaway; }))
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

  Status ascend() {
    const std::int64_t last = options_.steps.value_or(options_.max_steps);
    while (true) {
      if (at_.setbacks > most_setbacks) return Status::Diverged;
      if (!options_.steps && at_.cuts >= (at_.trial < at_.trials ? trial_cuts : pace_.cuts))
        return Status::Converged;
      const bool stops = fit_.steps >= last || (hooks_.should_stop && hooks_.should_stop());
      if (stops) return end(fit_.steps >= last ? Status::MaxSteps : Status::Interrupted);
      if (hooks_.wants_checkpoint && hooks_.wants_checkpoint()) checkpoint();
      step();
      if (steps_since_review() < pace_.window_after(at_.reviewed)) continue;
      review();
    }
  }

  double steps_since_review() const { return static_cast<double>(fit_.steps) - at_.reviewed; }
  double rate() const { return rate_after(std::min(at_.cuts, pace_.cuts), at_.setbacks); }

  void step() {
    const Stopwatch watch(fit_.optimise_seconds);
    const bool holds = fit_.steps < held_steps || !given_.empty();
    trainer_->step(fit_.steps, rate(), static_cast<std::int64_t>(++at_.age),
                   holds ? held_ : std::vector<float>());
    ++fit_.steps;
  }

  Measurement measure() {
    const Stopwatch watch(fit_.optimise_seconds);
    return trainer_->measure();
  }

  /// Keeps the last window's steps or undoes them, and cuts the rate if they gained too little.
  void review() {
    const Measurement now = measure();
    const double gain = now.value - at_.objective;
    const double least_gain = pace_.tolerance * steps_since_review();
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
    const Stopwatch watch(fit_.optimise_seconds);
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
    if (hooks_.progress) hooks_.progress(fit_.trace.back());
    // A small leap may only have taken out the jitter of the steps.
    if (gain < least_gain && leap < pace_.collapse + 10 * now.rounding) {
      ++at_.cuts;
    } else {
      at_.setbacks = std::max(0.0, at_.setbacks - forgiven);
    }
  }

  void stop_expanding() {
    const Posterior posterior = trainer_->posterior();
    at_.unexpanded = 1;
    at_.age = 0;
    compile();
    trainer_->start_from(posterior);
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
    if (trainer_->measure().failure.empty()) hooks_.checkpoint(snapshot());
  }

  Fit snapshot() {
    Fit copy = fit_;
    copy.elbo = copy.elbo_se = NAN;
    copy.posterior = trainer_->posterior();
    std::vector<std::vector<float>> state = trainer_->state();
    for (std::size_t i = 0; i < state.size(); ++i) copy.state_arrays[state_key(i)] = std::move(state[i]);
    copy.state_arrays["held"] = held_;
    for (const auto& [name, field] : position_fields) copy.state_numbers[name] = at_.*field;
    return copy;
  }

  void resume(const Fit& previous) {
    const bool known = previous.state_arrays.contains("held") &&
                       std::ranges::all_of(position_fields, [&](const auto& field) {
                         return previous.state_numbers.contains(field.first);
                       });
    if (!known) throw UserError("this fit was made by another optimiser, so it cannot be resumed");
    for (const auto& [name, field] : position_fields) at_.*field = previous.state_numbers.at(name);
    held_ = previous.state_arrays.at("held");
    fit_.steps = previous.steps;
    fit_.trace = previous.trace;
    fit_.failure = previous.failure;
    std::vector<std::vector<float>> state;
    while (previous.state_arrays.contains(state_key(state.size())))
      state.push_back(previous.state_arrays.at(state_key(state.size())));
    compile();
    trainer_->restore(previous.posterior, state);
  }

  Model& model_;
  const Dataset& data_;
  const FitOptions& options_;
  const FitHooks& hooks_;
  Posterior given_;  ///< of the variables that never move
  std::unique_ptr<Trainer> trainer_;
  Pace pace_;
  Position at_;
  std::vector<float> held_;
  Fit fit_;
};

}  // namespace

Fit fit(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
        std::optional<Fit> resume) {
  return Optimisation(model, data, options, hooks).run(resume ? &*resume : nullptr);
}

Fit fit_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held) {
  return Optimisation(model, data, options, {}, held).run(nullptr);
}

std::int64_t estimate_memory(Model& model, const Dataset& data, const FitOptions& options) {
  const TrainingPlan plan(model, data, options);
  // The state is also copied out to be saved, beside the guides that a failed step returns to.
  double copies = 0;
  for (const Node leaf : plan.update.parameters) copies += 3 * model.graph->volume(leaf->axes);
  for (const Node leaf : plan.update.memory) copies += model.graph->volume(leaf->axes);
  return Device::bytes_needed(*model.graph, plan.programs) +
         static_cast<std::int64_t>(std::min(copies * sizeof(float), 1e18));
}

}  // namespace famc
