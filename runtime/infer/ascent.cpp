#include "runtime/infer/ascent.hpp"

#include <utility>

#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// In steps: the shortest run between measurements, which cost about one. It is twice the momentum's memory.
constexpr std::int64_t window = 10;
/// In nats for each entry and window. Steps have stalled when they gain less: a fifth of the tolerance.
constexpr double stall = tolerance / 5;
/// The phase before factors are dropped ends at so many times that gain, and the placing of samples at its
/// square.
constexpr double haste = 10;
/// Of the rate, at each cut and each setback.
constexpr double cut = 0.4;
/// Under draws, the jitter of the steps costs 0.025 nats an entry times the rate, which these make a tenth of
/// the tolerance.
constexpr int noisy_cuts = 4;
/// Observed and latent. Draws average out less in a smaller model, which waits longer in proportion, up to a
/// limit.
constexpr double many_entries = 2e4;
constexpr double most_patience = 10;
/// In nats for each entry. A window that loses more has overshot, and is undone.
constexpr double collapse = 0.5;
/// Undone windows, or Newton steps in vain, after which a fit gives up. The rate is then a ten-thousandth.
constexpr double most_setbacks = 10;
/// In steps. Most fits have stalled by then, so one that has not may be crawling.
constexpr std::int64_t first_newton = 256;
/// Of draws behind Newton's gradient, times the patience. More would cost more than the fit.
constexpr int most_pairs = 16;

}  // namespace

Ascent::Ascent(Model& model, const Dataset& data, const FitOptions& options, Fit& fit, std::vector<int> fixed)
    : model_(model), data_(data), options_(options), fit_(fit), fixed_(std::move(fixed)) {}

void Ascent::compile() {
  const Stopwatch watch(&fit_.compile_seconds);
  const bool is_first = !objective_;
  objective_.reset();
  std::optional<Blocking> kept;
  if (at.groups > 0) kept = {.partition = {.groups = at.groups}, .pilot_groups = at.pilot_groups};
  const auto add_lists = [&](Plan& plan) {
    rule_ = {plan, options_};
    if (!options_.steps) curvature_ = {plan, options_.kl_weight};
  };
  objective_.emplace(model_, data_, Recipe{options_, add_lists, !at.is_unexpanded, fixed_.empty()}, kept);
  entries_ = 0;
  for (int i = 0; i < std::ssize(model_.variables); ++i)
    entries_ += std::ranges::count(fixed_, i) > 0 ? 0 : model_.graph->volume(Axes(model_.variables[i].axes));
  const double scarcity = many_entries / (objective().plan().observed + entries_);
  patience_ = is_noisy() ? std::floor(std::clamp(scarcity, 1.0, most_patience)) : 1;
  fit_.device = objective_->plan().device;
  if (const std::optional<Blocking>& blocking = objective_->blocking) {
    std::tie(at.groups, at.pilot_groups) = std::pair(blocking->partition.groups, blocking->pilot_groups);
    fit_.batch = blocking->has_minibatches ? blocking->partition.group_size() : 0;
    fit_.block = blocking->partition.length;
    fit_.ranks = team::size();
    fit_.exchanged =
        team::size() > 1 ? (fit_.batch > 0 ? at.groups : 1) * objective_->blocks()->bytes_of_totals(0) : 0;
    if (is_first) notify(describe(*blocking, model_, objective_->blocks()->bytes_on_disk()));
  }
  if (is_first) notify(objective_->plan().device_notice);
}

bool Ascent::set_out(const Posterior& posterior) {
  objective().move_to(posterior);
  forget();
  return set_out();
}

void Ascent::forget() {
  rule_.forget(objective());
  at.age = 0;
}

bool Ascent::set_out() {
  // The groups that are not in use keep the same state, so that it is whole when their turn comes.
  if (objective().blocking) objective().blocks()->use_groups(0, at.groups);
  objective().remember();
  if (at.phase == Phase::Pilot) objective().blocks()->use_groups(0, at.pilot_groups);
  const Measurement first = objective().measure();
  fit_.failure = first.failure;
  at.objective = at.reviewed_objective = first.value;
  at.measured = at.reviewed = at.steps;
  at.glides = 0;
  at.is_review_due = false;
  at.next_newton = std::max(first_newton, 2 * at.steps);
  at.cuts = 0;
  if (!first.failure.empty()) at.setbacks = most_setbacks + 1;
  return first.failure.empty();
}

void Ascent::settle() {
  at.phase = Phase::Settle;
  // The steps have stalled at the full rate already.
  if (is_noisy()) at.cuts = 1;
}

double Ascent::rate() const { return std::pow(cut, at.cuts + at.setbacks); }
double Ascent::least_gain() const { return stall * std::max(entries_, 1.0); }

void Ascent::step() {
  std::vector<int> still = fixed_;
  if (at.steps < window / 2) still.insert(still.end(), held.begin(), held.end());
  rule_.take(objective(), {at.steps++, rate(), ++at.age, still, at.phase == Phase::Placing});
}

Ascent::Outcome Ascent::advance() {
  if (at.setbacks > most_setbacks) return Outcome::Diverged;
  const Stopwatch watch(at.phase < Phase::Early ? &fit_.start_seconds : &fit_.optimise_seconds);
  if (at.is_review_due) return review_or_put_off(objective().measure());
  // Nesterov's momentum, over windows. Their steps damp what is stiff, so it builds up along ridges alone.
  if (at.steps == at.measured && at.glides > 0) rule_.glide(objective(), (at.glides - 1) / (at.glides + 1.0));
  step();
  const bool ends_window = (at.steps - at.measured) % (window * static_cast<std::int64_t>(patience_)) == 0;
  // Between reviews, only a glide needs the objective.
  return ends_window && (may_glide() || is_due()) ? end_window() : Outcome::Going;
}

/// Under draws, a glide would add to the jitter that the cuts are to take away.
bool Ascent::may_glide() { return !options_.steps && !(is_noisy() && at.cuts > 0); }

/// A fit that has taken long moves slowly, and needs longer to show that it still does.
bool Ascent::is_due() const {
  return at.steps - at.reviewed >= (at.reviewed - at.trial_steps) / window ||
         (!options_.steps && at.steps >= at.next_newton);
}

Ascent::Outcome Ascent::close() {
  if (objective().measure().failure.empty()) return Outcome::Going;
  end_window();
  return objective().measure().failure.empty() ? Outcome::Going : Outcome::Diverged;
}

Ascent::Outcome Ascent::end_window() {
  const Measurement now = objective().measure();
  const double gain = now.value - at.objective;
  at.measured = at.steps;
  const double most_lost =
      is_noisy() || options_.steps ? (collapse * entries_) + (window * window) : window * least_gain();
  const bool fails = !now.failure.empty() || gain < -most_lost - (window * now.rounding);
  const bool overshot = at.glides > 1 && (fails || (gain < -now.rounding && !is_noisy()));
  if (fails || overshot) {
    objective().go_back();
    at.glides = 0;
    if (fails) forget();
    if (overshot) return Outcome::Going;
    fit_.failure = now.failure.empty() ? "the objective, which keeps falling" : now.failure;
    ++at.setbacks;
    at.next_newton = at.steps;
  }
  // A square that is multiplied out cancels, and may leave more rounding than the tolerance allows.
  if (std::ranges::any_of(objective().plan().terms, &Term::expanded) &&
      (!now.failure.empty() || now.cancellation > tolerance * entries_)) {
    objective().make_room();
    const Posterior posterior = objective().posterior();
    at.is_unexpanded = true;
    at.has_units = false;
    compile();
    set_out(posterior);
    return Outcome::Going;
  }
  if (fails) return Outcome::Going;
  if (now.value > runaway) {
    fit_.failure = "the objective, which grows without bound";
    return Outcome::Diverged;
  }
  at.objective = now.value;
  at.glides = may_glide() && gain > 0 ? at.glides + 1 : 0;
  if (at.glides == 0) objective().remember();
  return is_due() ? review_or_put_off(now) : Outcome::Going;
}

/// Newton's step may take longer than a job is given after a signal. It is then undone, and left for the fit
/// that resumes.
Ascent::Outcome Ascent::review_or_put_off(const Measurement& now) {
  const Position before = at;
  at.is_review_due = false;
  try {
    return review(now);
  } catch (const Cancelled&) {
    for (auto& [leaf, entries] : std::exchange(before_newton_, {}))
      objective().device().upload(leaf, entries);
    at = before;
    at.is_review_due = true;
    return Outcome::Going;
  }
}

Ascent::Outcome Ascent::review(Measurement now) {
  const double gain = now.value - at.reviewed_objective;
  const auto steps = static_cast<double>(at.steps - std::exchange(at.reviewed, at.steps));
  const double laxity = std::pow(haste, at.phase == Phase::Placing ? 2 : at.phase == Phase::Early ? 1 : 0);
  const double least = (laxity * least_gain()) + now.rounding;
  const bool has_stalled = gain < least * steps / (window * patience_);
  if (!has_stalled) at.setbacks = std::max(0.0, at.setbacks - (1 / most_setbacks));
  // Noise, or steps that overshoot, can hide progress that a lower rate would show.
  const int cuts_needed =
      at.phase == Phase::Settle && is_noisy() ? noisy_cuts + static_cast<int>(std::log(patience_)) : 0;
  const bool is_calm = at.cuts >= cuts_needed;
  if (has_stalled && (!is_calm || (at.phase == Phase::Settle && at.cuts < noisy_cuts &&
                                   (gain < -now.rounding || options_.steps))))
    ++at.cuts;
  bool has_arrived = has_stalled && is_calm && !options_.steps;
  // A crawl through ground that is not concave adds up, unseen by curvature. So a tenth more steps at this
  // pace must promise less than the tolerance too.
  const double promise = (gain - now.rounding) / steps * static_cast<double>(at.steps) / window;
  if (at.phase == Phase::Settle && !is_noisy() && promise > tolerance * entries_) has_arrived = false;
  const bool wants_evidence = has_arrived && at.phase == Phase::Settle;
  if (!options_.steps && at.phase >= Phase::Early && (wants_evidence || at.steps >= at.next_newton)) {
    // It starts from the guides that are remembered, which ends the glide.
    objective().remember();
    at.glides = 0;
    objective().make_room();
    std::vector<Node> moved = objective().plan().parameters;
    for (const auto& [variable, leaf] : objective().plan().log_units) moved.push_back(leaf);
    for (const Node leaf : moved) before_newton_[leaf] = objective().device().download(leaf);
    const NewtonStep leap = newton(now, wants_evidence, true);
    before_newton_.clear();
    // Under draws, a leap also wins back what the jitter of the steps has lost since the last one.
    const double progress = leap.gain + std::min(gain, 0.0);
    const bool is_faster = progress / leap.passes > std::max(gain, 0.0) / steps;
    at.next_newton = is_faster ? at.steps : 2 * at.steps;
    at.fruitless =
        wants_evidence && leap.gain < std::max(least_gain(), leap.remaining / 2) ? at.fruitless + 1 : 0;
    has_arrived =
        wants_evidence ? leap.excess <= 1 || at.fruitless > most_setbacks : has_arrived && progress < least;
    // All else has to follow a long leap.
    if (leap.gain > entries_ * collapse) at.cuts = 0;
  }
  at.objective = at.reviewed_objective = now.value;
  fit_.trace.push_back({at.steps, at.objective, rate()});
  return has_arrived ? Outcome::Arrived : Outcome::Measured;
}

NewtonStep Ascent::newton(Measurement& height, bool is_evidence, bool moves) {
  std::vector<bool> is_free(model_.variables.size(), true);
  for (const int variable : fixed_) is_free[variable] = false;
  const int pairs = most_pairs * static_cast<int>(patience_);
  const NewtonOptions options{.is_free = is_free,
                              .draw = (std::int64_t{1} << 30U) + (at.steps * 2 * pairs),
                              .most_pairs = is_evidence ? pairs : 1,
                              .steps = at.steps - at.trial_steps,
                              .has_units = std::exchange(at.has_units, true),
                              .moves = moves};
  const NewtonStep leap = newton_step(objective(), curvature_, options, height);
  fit_.remaining_gain = leap.remaining;
  fit_.unsettled = leap.excess > 1 ? model_.variables[leap.worst].name : "";
  return leap;
}

void Ascent::estimate_remaining() {
  Measurement height;
  try {
    if (!options_.steps) newton(height, false, false);
  } catch (const Cancelled&) {
    fit_.remaining_gain = NAN;
  }
}

bool Ascent::prefers(const Posterior& proposal, const Posterior& incumbent, double most_lost) {
  const Stopwatch watch(&fit_.optimise_seconds);
  const double wanted = objective().mean(2 * window) + least_gain();
  const double bar = at.objective + least_gain();
  const double least_likelihood = objective().measure().likelihood - most_lost;
  const double setbacks = at.setbacks;
  bool is_going = set_out(proposal);
  for (int round = 0; is_going && !team::any(context().is_cancelled && context().is_cancelled()); ++round) {
    const double before = at.objective;
    for (int i = 0; i < std::min<std::int64_t>(window, (round + 1) * window / 2); ++i) step();
    const Measurement now = objective().measure();
    at.objective = now.value;
    if (now.value > bar && now.likelihood > least_likelihood && objective().mean(2 * window) > wanted)
      return set_out();
    // It goes on while as many more windows at this pace would bring it there.
    is_going = now.failure.empty() && (round == 0 || (now.value - before > least_gain() &&
                                                      now.value + (window * (now.value - before)) > bar));
  }
  at.setbacks = setbacks;
  set_out(incumbent);
  return false;
}

}  // namespace famc
