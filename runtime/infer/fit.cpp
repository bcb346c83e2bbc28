#include "runtime/infer/fit.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/engine/objective/objective.hpp"
#include "runtime/infer/observed_checks.hpp"
#include "runtime/infer/pace.hpp"
#include "runtime/infer/position.hpp"
#include "runtime/infer/ridges.hpp"
#include "runtime/infer/starts/block_starts.hpp"
#include "runtime/infer/starts/starts.hpp"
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
/// With more entries of latents than this, a search on the host would outlast the fit.
constexpr double most_searched = 2000;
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
      } else if (at_.phase != Phase::All) {
        finish_stage();
      } else {
        break;
      }
      fit_.status = ascend();
    }

    if (fit_.status != Status::Diverged) fit_.failure.clear();
    // Passes over many samples would keep an interrupted fit from being saved in time.
    if (at_.phase == Phase::All && (!objective_->blocking || fit_.status != Status::Interrupted)) {
      const Stopwatch watch(&fit_.elbo_seconds);
      std::tie(fit_.elbo, fit_.elbo_se) = objective_->elbo();
    }
    Fit result = snapshot(fit_.status != Status::Converged);
    flag_runaways(result);
    return result;
  }

 private:
  void compile() {
    const Stopwatch watch(&fit_.compile_seconds);
    const bool is_first = !objective_;
    objective_.reset();
    std::optional<Blocking> kept;
    if (at_.groups > 0) kept = {.partition = {.groups = at_.groups}, .pilot_groups = at_.pilot_groups};
    double latents = 0;
    for (const Variable& variable : model_.variables) latents += model_.graph->volume(Axes(variable.axes));
    const auto add_lists = [&](Plan& plan) {
      rule_ = {plan, options_};
      if (latents <= most_searched && !options_.steps && !uses_adam(options_)) slopes_ = Slopes(plan);
    };
    objective_.emplace(model_, data_, Recipe{options_, add_lists, !at_.is_unexpanded, given_.empty()}, kept);
    pace_ = choose_pace(model_, objective_->plan().step_cost.time);
    if (!given_.empty()) pace_.tolerance *= moving_share(model_, given_);
    fit_.device = objective_->plan().device;
    if (const std::optional<Blocking>& blocking = objective_->blocking) {
      at_.groups = blocking->partition.groups;
      fit_.batch = blocking->has_minibatches ? blocking->partition.group_size() : 0;
      fit_.block = blocking->partition.length;
      fit_.ranks = team::size();
      fit_.exchanged =
          team::size() > 1 ? (fit_.batch > 0 ? at_.groups : 1) * objective_->blocks()->bytes_of_totals(0) : 0;
      if (is_first) notify(describe(*blocking, model_, objective_->blocks()->bytes_on_disk()));
    }
    notify(objective_->plan().device_notice);
  }

  void use_groups(std::int64_t count) {
    if (objective_->blocking) objective_->blocks()->use_groups(0, count);
  }

  void use_groups_of_stage() { use_groups(at_.phase == Phase::Pilot ? at_.pilot_groups : at_.groups); }

  /// The groups that are not in use keep the same state, so that it is whole when their turn comes.
  void start_from(const Posterior& posterior) {
    use_groups(at_.groups);
    objective_->move_to(posterior);
    rule_.remember(*objective_);
    rule_.undo(*objective_);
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
  bool begin(int attempt) {
    const Stopwatch watch(&fit_.start_seconds);
    objective_->make_room();
    Start start = objective_->blocking
                      ? start_in_blocks(model_, data_, objective_->excerpts(), *objective_->blocking, attempt)
                      : make_start(model_, data_, options_.seed, attempt);
    if (objective_->blocking) at_.pilot_groups = objective_->blocking->pilot_groups;
    at_.phase = at_.pilot_groups < at_.groups && given_.empty() ? Phase::Pilot : Phase::All;
    if (at_.phase == Phase::Pilot && attempt == 0 && at_.trial == 0)
      notify(fmt::format("The fit starts from a pilot fit to {:.2g}% of them.",
                         100.0 * at_.pilot_groups / at_.groups));
    for (int i = 0; i < std::ssize(given_); ++i) {
      if (given_[i][Location].empty()) continue;
      start.posterior[i] = given_[i];
      start.informed.push_back(i);
    }
    held_.assign(start.informed.begin(), start.informed.end());
    start_from(start.posterior);
    Measurement first = objective_->measure();
    for (int i = 0; i < most_narrowings && !first.failure.empty() && given_.empty(); ++i) {
      for (GuideValues& guide : start.posterior) {
        for (float& log_scale : guide[LogScale]) log_scale -= narrowing;
      }
      start_from(start.posterior);
      first = objective_->measure();
    }
    set_out_from(first);
    return start.is_one_of_many;
  }

  /// A part of the samples may leave a latent without bound that all of them would hold.
  void begin_without_pilot() {
    notify("The fit that began with a pilot diverged, so it starts again without one.");
    if (objective_->blocking) objective_->blocking->pilot_groups = objective_->blocking->partition.groups;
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
    const double objective = fit_.status == Status::Diverged ? NAN : objective_->mean();
    if (objective > at_.best_objective) {
      at_.best_objective = objective;
      at_.best_trial = at_.trial;
    }
    begin(++at_.trial < at_.trials ? at_.trial : at_.best_trial);
  }

  /// The shared latents keep what their steps have learnt, which holds for all the samples as for a few.
  void finish_stage() {
    const Stopwatch watch(&fit_.start_seconds);
    const auto is_local = [&](const Variable& one) {
      return Axes(one.axes).has(objective_->excerpts().samples());
    };
    const bool places = at_.phase == Phase::Pilot && std::ranges::any_of(model_.variables, is_local);
    at_.phase = places ? Phase::Placing : Phase::All;
    use_groups_of_stage();
    held_.clear();
    if (places && objective_->blocking) {
      objective_->make_room();
      Posterior posterior = objective_->posterior();
      const std::vector<std::int64_t> rows =
          objective_->blocking->partition.rows_in(objective_->blocking->pilot_groups);
      if (team::leads()) spread_to_all(model_, objective_->excerpts().take(posterior, rows), rows, posterior);
      objective_->move_to(posterior);
    }
    rule_.remember(*objective_);
    set_out_from(objective_->measure());
  }

  double cuts_to_finish() const {
    if (at_.phase == Phase::Placing) return 1;
    if (at_.trial < at_.trials || at_.phase == Phase::Pilot) return trial_cuts;
    return options_.steps ? INFINITY : pace_.cuts;
  }

  Status ascend() {
    // A checkpoint must not take its status from an earlier start or stage.
    fit_.status = Status::Interrupted;
    const std::int64_t last =
        at_.phase == Phase::All ? options_.steps.value_or(options_.max_steps) : most_starting_steps;
    const auto asks = [](const std::function<bool()>& hook) { return team::any(hook && hook()); };
    while (true) {
      if (at_.setbacks > most_setbacks) return Status::Diverged;
      if (at_.cuts >= cuts_to_finish()) return Status::Converged;
      if (fit_.steps >= last) return end(Status::MaxSteps);
      if (asks(hooks_.should_stop) || asks(context().is_cancelled)) return end(Status::Interrupted);
      if (asks(hooks_.wants_checkpoint)) checkpoint();
      step();
      const double window = at_.phase == Phase::Placing ? placing_window : pace_.window_after(at_.reviewed);
      if (steps_since_review() >= window) review();
    }
  }

  double& seconds_of_stage() { return at_.phase == Phase::All ? fit_.optimise_seconds : fit_.start_seconds; }
  double steps_since_review() const { return static_cast<double>(fit_.steps) - at_.reviewed; }
  double rate() const { return rate_after(std::min<double>(at_.cuts, pace_.cuts), at_.setbacks); }

  void step() {
    const Stopwatch watch(&seconds_of_stage());
    const bool holds = fit_.steps < held_steps || !given_.empty();
    rule_.take(*objective_, {fit_.steps, rate(), ++at_.age, holds ? held_ : std::vector<int>(),
                             at_.phase == Phase::Placing});
    ++fit_.steps;
  }

  Measurement measure() {
    const Stopwatch watch(&seconds_of_stage());
    return objective_->measure();
  }

  /// Keeps the last window's steps or undoes them, and cuts the rate if they gained too little.
  void review() {
    const Measurement now = measure();
    const double gain = now.value - at_.objective;
    const double least_gain =
        (at_.phase == Phase::Placing ? placing_laxity : 1) * pace_.tolerance * steps_since_review();
    at_.reviewed = fit_.steps;
    const bool fails = !now.failure.empty() || gain < -pace_.collapse - 10 * now.rounding;
    if (fails) {
      fit_.failure = now.failure.empty() ? "the objective, which keeps falling" : now.failure;
      rule_.undo(*objective_);
      at_.age = 0;
      ++at_.setbacks;
    }
    if (std::ranges::any_of(objective_->plan().terms, &Term::expanded) &&
        (!now.failure.empty() || now.cancelled > most_cancelled * pace_.entries)) {
      stop_expanding();
      return;
    }
    if (fails) return;
    const Stopwatch watch(&seconds_of_stage());
    at_.objective = now.value;
    // Ridges are sought whenever progress stalls, and at ever longer intervals in case it only crawls.
    const bool seeks =
        !slopes_.leaves.empty() && (gain < least_gain || std::has_single_bit(fit_.trace.size()));
    const double leap =
        seeks ? follow_ridges(*objective_, rule_, slopes_, given_.empty() ? std::vector<int>() : held_,
                              least_gain + now.rounding)
              : 0;
    if (leap > 0) at_.objective = objective_->measure().value;
    rule_.remember(*objective_);
    fit_.trace.push_back({fit_.steps, at_.objective, rate()});
    if (hooks_.progress && at_.phase == Phase::All) hooks_.progress(fit_.trace.back());
    report_progress({fmt::format("{}step {}  ELBO {:.7g}",
                                 at_.phase == Phase::All ? "" : "starting: ", fit_.steps, at_.objective)});
    // A small leap may only have taken out the jitter of the steps.
    if (gain < least_gain && leap < pace_.collapse + 10 * now.rounding) {
      ++at_.cuts;
    } else {
      at_.setbacks = std::max(0.0, at_.setbacks - forgiven);
    }
  }

  void stop_expanding() {
    objective_->make_room();
    const Posterior posterior = objective_->posterior();
    at_.is_unexpanded = true;
    at_.age = 0;
    compile();
    start_from(posterior);
    at_.objective = measure().value;
  }

  /// The steps since the last review have not been checked yet.
  Status end(Status status) {
    if (measure().failure.empty()) return status;
    review();
    return status == Status::MaxSteps && !objective_->measure().failure.empty() ? Status::Diverged : status;
  }

  /// A checkpoint never replaces a finite one by one that is not.
  void checkpoint() {
    if (objective_->measure().failure.empty()) hooks_.checkpoint(snapshot(true));
  }

  Fit snapshot(bool with_state) {
    objective_->make_room();
    Fit copy = fit_;
    copy.posterior = objective_->posterior();
    if (!with_state) return copy;
    const std::vector<Node>& state = objective_->plan().state;
    for (std::size_t i = 0; i < state.size(); ++i)
      copy.state_arrays[state_key(i)] = objective_->device().download(state[i]);
    copy.state_arrays["held"].assign(held_.begin(), held_.end());
    at_.for_each(
        [&](const char* name, auto field) { copy.state_numbers[name] = static_cast<double>(field); });
    return copy;
  }

  void resume(Fit previous) {
    if (team::any(team::leads() && !previous.state_numbers.contains("phase")))
      throw UserError("this fit was made by another optimiser, so it cannot be resumed");
    at_.for_each([&]<class Field>(const char* name, Field& field) {
      field = static_cast<Field>(previous.state_numbers[name]);
    });
    held_.assign(previous.state_arrays["held"].begin(), previous.state_arrays["held"].end());
    fit_.trace = previous.trace;
    fit_.failure = previous.failure;
    at_ = team::from_leader(at_);
    fit_.steps = team::from_leader(previous.steps);
    team::share(fit_.trace);
    team::share(held_);
    compile();
    // A fit that was made in one piece has one group.
    at_.pilot_groups = at_.pilot_groups > 0 ? at_.pilot_groups : at_.groups;
    previous.posterior.resize(model_.variables.size());
    objective_->move_to(previous.posterior);
    const std::vector<Node>& state = objective_->plan().state;
    for (std::size_t i = 0; i < state.size(); ++i)
      objective_->device().upload(state[i], std::exchange(previous.state_arrays[state_key(i)], {}));
    use_groups_of_stage();
  }

  Model& model_;
  const Dataset& data_;
  const FitOptions& options_;
  const FitHooks& hooks_;
  Posterior given_;  ///< of the variables that never move
  std::optional<Objective> objective_;
  StepRule rule_;
  Slopes slopes_;
  Pace pace_;
  Position at_;
  std::vector<int> held_;
  Fit fit_{.elbo = NAN, .elbo_se = NAN};
};

}  // namespace

Fit optimise(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
             std::optional<Fit> resume) {
  return Optimisation(model, data, options, hooks).run(std::move(resume));
}

Fit optimise_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held) {
  return Optimisation(model, data, options, {}, held).run({});
}

double require_memory(Model model, const Dataset& data, FitOptions options) {
  // A GPU's memory is checked when it is chosen. The host must have room all the same, for the summaries.
  options.device = DeviceChoice::Cpu;
  Plan whole(model, data, {options, [&](Plan& plan) { StepRule(plan, options); }});
  return require_memory(data, whole, choose_blocking(model, data, options, whole).has_value());
}

}  // namespace famc
