#include "runtime/infer/newton.hpp"

#include <numeric>
#include <utility>

#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// Of a curvature, in a parameter's own units: float32 cannot tell a flatter ridge from none.
constexpr double least_curvature = 1e-7;
/// A solution has about so many products, or an eighth of the fit's work, unless it is exact sooner or still
/// gaining.
constexpr int usual_products = 8;
/// In observed entries. No solution has more products than take this much work, or as much as the fit has.
/// One among factors, which may go on gaining along a rotation, has twice its usual share of that.
constexpr double affordable_entries = 4e8;
constexpr double most_products = 400;
/// As a share of a solution. Halving ends here.
constexpr double shortest_step = 1 / most_products;
/// In steps: a product has seven contractions where a gradient has three.
constexpr double product_cost = 2.5;
/// Of draws behind a gradient that is to be evidence. Fewer seldom show anything.
constexpr int fewest_pairs = 4;
/// On a log scale. A scale or a share that is this sure is held to a tenth of this, 1%, and not of its sd.
constexpr double least_log_sd = 0.1;

double total(const std::vector<double>& parts) { return std::accumulate(parts.begin(), parts.end(), 0.0); }

void throw_if_any_is_cancelled() {
  if (team::any(context().is_cancelled && context().is_cancelled())) throw Cancelled();
}

struct Solution {
  double gain = 0;  ///< by the quadratic
  Curvature::Figures squares;
};

/// The slope along a solution at fresh pairs of draws, which shows how much of its gain is real.
struct Slope {
  double mean = 0;
  double mean_square = 0;

  void add(double value, int pairs) { mean += value / pairs, mean_square += value * value / pairs; }
  double sd() const { return std::sqrt(std::max(mean_square - (mean * mean), 0.0)); }
};

struct Verdict {
  std::size_t worst = 0;
  double excess = 0;
  double remaining = 0;
};

class Newton {
 public:
  Newton(Objective& objective, const Curvature& curvature, const NewtonOptions& options, Measurement& height)
      : objective_(objective),
        curvature_(curvature),
        options_(options),
        height_(height),
        draw_(options.draw) {}

  /// With the others held, which would only blur the probes.
  void measure_units(const std::vector<bool>& is_free) {
    const auto is_measured = [&](const auto& unit) { return is_free[unit.first]; };
    if (std::ranges::none_of(objective_.plan().log_units, is_measured)) return;
    curvature_.confine(objective_, is_free);
    step.passes += product_cost * curvature_.measure_units(objective_, draw_, !options_.has_units);
  }

  void take(const std::vector<bool>& is_free, bool is_exact) {
    curvature_.confine(objective_, is_free);
    // A solution that is cut short does not repay as many draws.
    most_pairs_ = is_exact ? options_.most_pairs : std::max(options_.most_pairs / fewest_pairs, 1);
    int pairs = objective_.plan().draws() ? std::min(fewest_pairs, most_pairs_) : 0;
    Verdict verdict = attempt(pairs, is_exact);
    while (verdict.excess > 1 && pairs > 0 && pairs < most_pairs_)
      verdict = attempt(pairs = std::min(4 * pairs, most_pairs_), is_exact);
    // A variable's tolerance could hide a few of its entries. Exact solutions are cheap while they converge.
    const bool polishes = is_exact && pairs == 0 && options_.moves && options_.most_pairs > 1;
    for (double before = HUGE_VAL;
         polishes && verdict.remaining > tolerance && verdict.remaining < before / 2;)
      before = std::exchange(verdict.remaining, attempt(0, true).remaining);
    step.remaining += verdict.remaining;
    if (verdict.excess > step.excess)
      std::tie(step.worst, step.excess) = std::pair(verdict.worst, verdict.excess);
  }

  NewtonStep step;

 private:
  Verdict attempt(int pairs, bool is_exact) {
    const int draws = std::max(2 * pairs, 1);
    for (int i = 0; i < draws; ++i) add_gradient(i > 0 ? 1 : 0, 1.0 / draws);
    const Solution solution = solve(is_exact);
    if (solution.gain == 0) return {};
    std::vector<Slope> slopes(solution.squares.size());
    // Draws only inflate a gain, so one that is small as it stands needs no more of them. An exact solution
    // is worth taking all the same.
    if (!is_exact && pairs > 0 && options_.most_pairs > 1) {
      const Verdict plain = judge(solution, slopes, 0, 1, is_exact);
      if (plain.excess <= 1) return plain;
    }
    Slope whole;
    for (int pair = 0; pair < pairs; ++pair) {
      const Curvature::Figures one = add_gradient(1, 0);
      const Curvature::Figures mirrored = add_gradient(1, 0);
      for (std::size_t i = 0; i < slopes.size(); ++i) slopes[i].add((one[i] + mirrored[i]) / 2, pairs);
      whole.add((total(one) + total(mirrored)) / 2, pairs);
    }
    const double trust = pairs > 0 ? std::clamp(whole.mean / (2 * solution.gain), 0.0, 1.0) : 1;
    const double before = step.gain;
    const double reach =
        options_.moves ? search_line(trust, pairs > 0 ? std::sqrt(2 * solution.gain) + whole.sd() : 0) : 1;
    // Among factors, a solution may run far along a direction that is flat only close by. What it promises
    // counts as far as the objective bears it out.
    const double realised =
        pairs == 0 && options_.moves ? (step.gain - before + height_.rounding) / solution.gain : 1;
    const double borne_out = is_exact ? 1 : std::clamp(realised, 0.0, reach * (2 - reach));
    Verdict verdict = judge(solution, slopes, pairs, borne_out, is_exact);
    verdict.remaining *= trust;
    return verdict;
  }

  /// `slopes` come from so many `pairs` of fresh draws.
  Verdict judge(const Solution& solution, const std::vector<Slope>& slopes, int pairs, double borne_out,
                bool is_exact) {
    Verdict verdict{.remaining = borne_out * solution.gain};
    for (std::size_t i = 0; i < solution.squares.size(); ++i) {
      // Either bounds what this variable has to gain when all the others follow it.
      const double apparent = borne_out * std::min(solution.gain, solution.squares[i] / 2);
      // Draws inflate that. Their part in the fresh slope averages out over the entries.
      const double noise = pairs > 0 ? apparent - std::clamp(slopes[i].mean / 2, 0.0, apparent) : 0;
      const double left = apparent - noise + (noise / std::sqrt(entries_of(i)));
      const double allowed =
          tolerance_of(i, is_exact) +
          ((noise + (slopes[i].sd() / std::sqrt(std::max(pairs, 1)))) * pairs / most_pairs_);
      const double excess = std::isfinite(solution.gain) ? left / allowed : HUGE_VAL;
      if (excess > verdict.excess) verdict = {i, excess, verdict.remaining};
    }
    return verdict;
  }

  Curvature::Figures add_gradient(double keep, double share) {
    throw_if_any_is_cancelled();
    ++step.passes;
    return curvature_.add_gradient(objective_, draw_++, keep, share);
  }

  double multiply(double momentum) {
    step.passes += product_cost;
    return curvature_.multiply(objective_, momentum);
  }

  Solution solve(bool is_exact) {
    Curvature::Squares squares = curvature_.advance(objective_, {.keep_solution = 0});
    double gain = std::isfinite(squares.residual) ? 0 : NAN;
    double momentum = 0;
    const auto steps = static_cast<double>(options_.steps);
    const double share = is_exact ? 1 : 2.0 / usual_products;
    const double limit =
        std::clamp(std::max(share * steps / product_cost, affordable_entries / objective_.plan().observed),
                   1.0 * usual_products, most_products);
    for (int count = 1; count <= limit && squares.residual / least_curvature > std::max(tolerance, gain);
         ++count) {
      throw_if_any_is_cancelled();
      const double bend = multiply(momentum);
      // Where the objective does not bend down, the gradient itself is the only guide.
      if (!(bend > 0) && count > 1) break;
      const double length = bend > 0 ? squares.residual / bend : 1;
      const double before = squares.residual;
      squares = curvature_.advance(objective_, {.along = length, .against = length});
      momentum = squares.residual / before;
      gain += length * before / 2;
      // At this pace, as many products again would add under half.
      const bool has_slowed =
          count >= std::max<double>(usual_products, steps / (usual_products * product_cost)) &&
          count * length * before < std::max(tolerance, gain);
      if (!(bend > 0) || (has_slowed && !is_exact)) break;
    }
    return {gain, squares.solution};
  }

  double entries_of(std::size_t index) const {
    return objective_.whole.graph->volume(Axes(objective_.whole.variables[index].axes));
  }

  double tolerance_of(std::size_t index, bool is_exact) {
    const Variable& variable = objective_.whole.variables[index];
    if (is_exact || variable.support == Support::Real || variable.axes.size() > 1 ||
        variable.guide == Guide::Point)
      return tolerance * entries_of(index);
    double allowed = 0;
    for (const float log_scale : objective_.device().download(objective_.plan().guides[index][LogScale]))
      allowed += tolerance * std::max(1.0, std::pow(least_log_sd / std::exp(log_scale), 2));
    return team::from_leader(allowed);
  }

  /// Returns the share of `length` that it went. `noise` is how far the draws may move the measured gain of a
  /// whole step.
  double search_line(double length, double noise) {
    if (!(length >= shortest_step)) return 1;
    // A wild solution promises much and so looks noisy, which must not excuse any loss.
    noise = std::min(noise, std::max(1.0, tolerance * guide_entries(objective_.whole)));
    for (double share = 1; share * length >= shortest_step; share /= 2) {
      curvature_.move(objective_, share * length);
      const Measurement now = objective_.measure();
      ++step.passes;
      const double doubt = now.rounding + height_.rounding + (share * length * noise);
      if (!now.failure.empty() || now.value < height_.value - doubt) continue;
      step.gain += now.value - std::exchange(height_, now).value;
      objective_.remember();
      return share;
    }
    objective_.go_back();
    return shortest_step;
  }

  Objective& objective_;
  const Curvature& curvature_;
  const NewtonOptions& options_;
  Measurement& height_;
  std::int64_t draw_;
  int most_pairs_ = 1;
};

}  // namespace

NewtonStep newton_step(Objective& objective, const Curvature& curvature, const NewtonOptions& options,
                       Measurement& height) {
  Newton newton(objective, curvature, options, height);
  // Factors bend every which way, so a solution for them is cut short. That would hide a ridge among the
  // other variables, such as that of an intercept and a calendar year, so those are first solved for exactly.
  std::vector<bool> others = options.is_free;
  Model model = objective.whole;
  for (const FactorSet& set : find_factor_sets(model)) {
    for (std::size_t i = 0; i < others.size(); ++i) {
      const bool is_regression = set.scores.variables.empty() || set.views[0].loadings.variables.empty();
      if (!is_regression && Axes(model.variables[i].axes).has(set.factor)) others[i] = false;
    }
  }
  std::vector<bool> factors = options.is_free;
  for (std::size_t i = 0; i < factors.size(); ++i) factors[i] = factors[i] && !others[i];
  newton.measure_units(others);
  newton.measure_units(factors);
  newton.take(others, true);
  if (others != options.is_free) newton.take(options.is_free, false);
  return newton.step;
}

}  // namespace famc
