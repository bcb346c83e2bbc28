// The course of a fit: its starts, its phases, and what is kept of it for a checkpoint.

#include "runtime/infer/fit.hpp"

#include <fmt/format.h>

#include <utility>

#include "runtime/infer/factor_search.hpp"
#include "runtime/infer/observed_checks.hpp"
#include "runtime/infer/starts/block_starts.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// In multiply-adds. There are as many rival starts as have steps that together cost this much, within a
/// limit.
constexpr double rivals_budget = 3e7;
constexpr double most_rivals = 8;

using Outcome = Ascent::Outcome;

std::vector<int> given_variables(const Posterior& given) {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(given); ++i) {
    if (!given[i][Location].empty()) indices.push_back(i);
  }
  return indices;
}

class Course {
 public:
  Course(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
         Posterior given = {})
      : model_(model),
        data_(data),
        options_(options),
        hooks_(hooks),
        given_(std::move(given)),
        ascent_(model, data, options, fit_, given_variables(given_)),
        search_(model, data, ascent_, options.seed) {}

  Fit run(std::optional<Fit> previous) {
    if (previous) {
      resume(*std::exchange(previous, std::nullopt));
    } else {
      check_observed_values(model_, data_);
      begin_afresh();
    }
    std::optional<Status> status;
    while (!status) status = advance();
    fit_.status = *status;
    if (fit_.status != Status::Diverged) fit_.failure.clear();
    // Passes over many samples would keep an interrupted fit from being saved in time.
    if (at_.phase >= Phase::Early && (at_.groups == 0 || fit_.status != Status::Interrupted)) {
      const Stopwatch watch(&fit_.elbo_seconds);
      std::tie(fit_.elbo, fit_.elbo_se) = objective().elbo();
    }
    Fit result = snapshot(fit_.status != Status::Converged);
    if (fit_.status == Status::MaxSteps) {
      ascent_.estimate_remaining();
      std::tie(result.remaining_gain, result.unsettled) = std::pair(fit_.remaining_gain, fit_.unsettled);
    }
    return result;
  }

 private:
  Objective& objective() { return ascent_.objective(); }
  bool searches() const { return given_.empty(); }

  /// Nothing until the fit has ended.
  std::optional<Status> advance() {
    const auto asks = [](const std::function<bool()>& hook) { return team::any(hook && hook()); };
    // The limit may change when a fit is resumed, so its start has one of its own.
    const bool is_spent =
        at_.steps >=
        (at_.phase < Phase::Early ? FitOptions().max_steps : options_.steps.value_or(options_.max_steps));
    if (is_spent && at_.phase >= Phase::Early && at_.attempt >= at_.rivals)
      return ascent_.close() == Outcome::Diverged || has_runaway() ? Status::Diverged : Status::MaxSteps;
    if (asks(hooks_.should_stop) || asks(context().is_cancelled)) return ascent_.close(), Status::Interrupted;
    // A checkpoint never replaces a finite one by one that is not.
    if (asks(hooks_.wants_checkpoint) && objective().measure().failure.empty())
      hooks_.checkpoint(snapshot(true));
    if (at_.phase == Phase::Search) return search(), std::nullopt;
    const Outcome outcome = is_spent ? Outcome::Arrived : ascent_.advance();
    report_progress({fmt::format("{}step {}  ELBO {:.7g}", at_.phase < Phase::Early ? "starting: " : "",
                                 at_.steps, at_.objective)});
    if (outcome == Outcome::Going) return std::nullopt;
    if (outcome == Outcome::Diverged) return after_divergence();
    if (hooks_.progress && at_.phase >= Phase::Early && !fit_.trace.empty())
      hooks_.progress(fit_.trace.back());
    return outcome == Outcome::Arrived ? end_phase() : std::nullopt;
  }

  std::optional<Status> end_phase() {
    if (at_.attempt < at_.rivals && (at_.phase == Phase::Pilot || at_.phase == Phase::Rough)) {
      const bool judges_factors = at_.phase == Phase::Rough && searches();
      if (judges_factors && search_.drop_idle()) return std::nullopt;
      if (!end_rival(objective().mean() + (judges_factors ? search_.overcharge() : 0))) return std::nullopt;
    }
    switch (at_.phase) {
      case Phase::Pilot: place_the_others(); break;
      case Phase::Placing: enter(Phase::Early); break;
      case Phase::Early:
        at_.phase = Phase::Rough;
        if (searches()) search_.drop_idle();
        break;
      case Phase::Rough:
      case Phase::Search:
        if (searches() && search_.drop_idle()) break;
        at_.phase = Phase::Search;
        at_.move = 0;
        if (!searches()) ascent_.settle();
        break;
      case Phase::Settle:
        if (has_runaway()) return Status::Diverged;
        return fit_.unsettled.empty() ? Status::Converged : Status::Stalled;
    }
    return std::nullopt;
  }

  void search() {
    const Position before = at_;
    if (at_.before_search == 0) at_.before_search = at_.steps;
    const FactorSearch::Outcome outcome = search_.try_move(at_.move++);
    at_.trial_steps = at_.steps - at_.before_search;
    if (outcome == FactorSearch::Outcome::Kept) {
      at_.phase = Phase::Rough;
    } else if (outcome == FactorSearch::Outcome::NoneLeft) {
      ascent_.settle();
      search_.grow() ? begin_afresh() : search_.drop_lonely();
    } else if (team::any(context().is_cancelled && context().is_cancelled())) {
      // The move is tried again when the fit is resumed.
      at_ = before;
    }
  }

  void begin_afresh() {
    at_ = {.is_unexpanded = at_.is_unexpanded};
    ascent_.compile();
    const bool has_rivals = begin();
    const double affordable = std::clamp(rivals_budget / objective().plan().step_cost.time, 1.0, most_rivals);
    at_.rivals = options_.steps ? 0 : options_.starts.value_or(has_rivals ? static_cast<int>(affordable) : 1);
    if (at_.rivals == 1) at_.rivals = 0;
  }

  /// True if other attempts would start elsewhere.
  bool begin() {
    const Stopwatch watch(&fit_.start_seconds);
    objective().make_room();
    std::optional<Blocking>& blocking = objective().blocking;
    Start start = blocking ? start_in_blocks(model_, data_, objective().excerpts(), *blocking, at_.attempt)
                           : make_start(model_, data_, options_.seed, at_.attempt);
    if (blocking) at_.pilot_groups = blocking->pilot_groups;
    at_.phase = at_.pilot_groups < at_.groups && searches() ? Phase::Pilot
                : options_.steps                            ? Phase::Settle
                                                            : Phase::Early;
    if (at_.phase == Phase::Pilot && at_.attempt == 0)
      notify(fmt::format("The fit starts from a pilot fit to {:.2g}% of them.",
                         100.0 * at_.pilot_groups / at_.groups));
    for (const int variable : given_variables(given_)) start.posterior[variable] = given_[variable];
    ascent_.held = start.informed;
    at_.steps = at_.before_search = at_.trial_steps = 0;
    fit_.trace.clear();
    // An objective that overflows may do so through the guides' widths alone.
    const auto sets_out = [&] {
      return at_.setbacks = 0, ascent_.set_out(start.posterior) && at_.objective > -runaway;
    };
    for (int halvings = 4; !sets_out() && halvings < 64 && searches(); halvings *= 2) {
      for (GuideValues& guide : start.posterior) {
        for (float& log_scale : guide[LogScale])
          log_scale -= static_cast<float>(halvings * std::numbers::ln2);
      }
    }
    return start.is_one_of_many;
  }

  /// True if that was the last, and the guides are those of the best.
  bool end_rival(double value) {
    if (value > at_.best_objective || best_.empty()) {
      at_.best_objective = std::max(at_.best_objective, value);
      objective().make_room();
      best_ = objective().posterior();
      best_trace_ = fit_.trace;
    }
    if (++at_.attempt < at_.rivals) return begin(), false;
    fit_.trace = std::exchange(best_trace_, {});
    at_.steps = fit_.trace.empty() ? 0 : fit_.trace.back().step;
    if (at_.phase == Phase::Early) at_.phase = Phase::Rough;
    ascent_.set_out(std::exchange(best_, {}));
    return true;
  }

  std::optional<Status> after_divergence() {
    if (at_.attempt < at_.rivals) {
      const std::string failure = fit_.failure;
      if (!end_rival(-HUGE_VAL) || at_.best_objective > Position().best_objective) return std::nullopt;
      fit_.failure = failure;
    }
    if (at_.pilot_groups == at_.groups || !searches()) return Status::Diverged;
    // A part of the samples may leave a latent without bound that all of them would hold.
    notify("The fit that began with a pilot diverged, so it starts again without one.");
    objective().blocking.value().pilot_groups = at_.groups;
    at_.attempt = at_.rivals = 0;
    return begin(), std::nullopt;
  }

  /// The shared latents keep what their steps have learnt, which holds for all the samples as for a few.
  void place_the_others() {
    const Stopwatch watch(&fit_.start_seconds);
    const Excerpts& excerpts = objective().excerpts();
    if (guide_entries(model_, {excerpts.samples()}) == 0) return enter(Phase::Early);
    objective().make_room();
    Posterior posterior = objective().posterior();
    const std::vector<std::int64_t> rows = objective().blocking.value().partition.rows_in(at_.pilot_groups);
    if (team::leads()) spread_to_all(model_, excerpts.take(posterior, rows), rows, posterior);
    objective().move_to(posterior);
    enter(Phase::Placing);
  }

  void enter(Phase phase) {
    at_.phase = phase;
    at_.steps = at_.age = 0;
    ascent_.held.clear();
    fit_.trace.clear();
    ascent_.set_out();
  }

  bool has_runaway() {
    for (std::size_t i = 0; i < model_.variables.size(); ++i) {
      const std::vector<float> location =
          objective().device().download(objective().plan().guides[i][Location]);
      if (!team::any(std::ranges::any_of(location, [](float x) { return std::abs(x) > runaway; }))) continue;
      fit_.failure = fmt::format("{} ({}), which grows without bound", model_.variables[i].name,
                                 model_.variables[i].place);
      return true;
    }
    return false;
  }

  /// Calls `visit(key, entries)` for each array of the rival that is best so far.
  template <class Visit>
  void for_each_of_best(Visit visit) {
    for (std::size_t i = 0; i < best_.size(); ++i) {
      for (const Part part : parts_of(model_.variables[i]))
        visit(fmt::format("best{}_{}", i, part_names[part]), best_[i][part]);
    }
  }

  Fit snapshot(bool with_state) {
    objective().make_room();
    Fit copy = fit_;
    copy.steps = at_.steps;
    copy.posterior = objective().posterior();
    for (const auto& [axis, sizes] : model_.growing) copy.sizes.push_back(model_.graph->size(axis));
    if (!with_state) return copy;
    for (std::size_t i = 0; const Node leaf : objective().plan().state)
      copy.state_arrays[fmt::format("state{}", i++)] = objective().device().download(leaf);
    copy.state_arrays["held"].assign(ascent_.held.begin(), ascent_.held.end());
    for_each_of_best(
        [&](const std::string& key, const std::vector<float>& entries) { copy.state_arrays[key] = entries; });
    copy.best_trace = best_trace_;
    at_.for_each(
        [&](const char* name, auto field) { copy.state_numbers[name] = static_cast<double>(field); });
    return copy;
  }

  void resume(Fit previous) {
    if (team::any(team::leads() && !previous.state_numbers.contains("next_newton")))
      throw UserError("this fit was made by another optimiser, so it cannot be resumed");
    at_.for_each([&]<class Field>(const char* name, Field& field) {
      field = static_cast<Field>(previous.state_numbers[name]);
    });
    at_ = team::from_leader(at_);
    team::share(previous.sizes);
    for (auto size = previous.sizes.begin(); const auto& [axis, limits] : model_.growing)
      model_.graph->axes[axis].size = *size++;
    ascent_.held.assign(previous.state_arrays["held"].begin(), previous.state_arrays["held"].end());
    team::share(ascent_.held);
    team::share(fit_.trace = previous.trace);
    team::share(best_trace_ = previous.best_trace);
    fit_.failure = previous.failure;
    if (at_.attempt > 0 && at_.attempt < at_.rivals) best_.resize(model_.variables.size());
    for_each_of_best([&](const std::string& key, std::vector<float>& entries) {
      entries = std::move(previous.state_arrays[key]);
    });
    const bool was_whole = at_.groups == 0;
    ascent_.compile();
    if (was_whole) at_.pilot_groups = at_.groups;
    previous.posterior.resize(model_.variables.size());
    objective().move_to(previous.posterior);
    for (std::size_t i = 0; const Node leaf : objective().plan().state)
      objective().device().upload(leaf,
                                  std::exchange(previous.state_arrays[fmt::format("state{}", i++)], {}));
    if (at_.phase == Phase::Pilot) objective().blocks()->use_groups(0, at_.pilot_groups);
  }

  Model& model_;
  const Dataset& data_;
  const FitOptions& options_;
  const FitHooks& hooks_;
  Posterior given_;  ///< of the variables that never move
  Fit fit_{.elbo = NAN, .elbo_se = NAN};
  Ascent ascent_;
  Position& at_ = ascent_.at;
  FactorSearch search_;
  Posterior best_;  ///< of the rivals so far
  std::vector<TracePoint> best_trace_;
};

}  // namespace

Fit optimise(Model& model, const Dataset& data, const FitOptions& options, const FitHooks& hooks,
             std::optional<Fit> resume) {
  return Course(model, data, options, hooks).run(std::move(resume));
}

Fit optimise_the_rest(Model& model, const Dataset& data, const FitOptions& options, const Posterior& held) {
  return Course(model, data, options, {}, held).run({});
}

double require_memory(Model model, const Dataset& data, FitOptions options) {
  // A GPU's memory is checked when it is chosen. The host must have room all the same, for the summaries.
  options.device = DeviceChoice::Cpu;
  Plan whole(model, data, {options, [&](Plan& plan) {
                             StepRule(plan, options);
                             if (!options.steps) Curvature(plan, options.kl_weight);
                           }});
  return require_memory(data, whole, choose_blocking(model, data, options, whole).has_value());
}

}  // namespace famc
