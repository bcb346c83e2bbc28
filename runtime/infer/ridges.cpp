#include "runtime/infer/ridges.hpp"

#include <cmath>
#include <deque>
#include <optional>
#include <ranges>
#include <valarray>

#include "runtime/system/team.hpp"

namespace famc {
namespace {

using Vector = std::valarray<double>;

constexpr std::size_t remembered_moves = 30;
constexpr int most_moves = 150;
constexpr int most_probes = 20;
/// In nats. The search ends after this many moves in a row have gained less.
constexpr double negligible_gain = 1e-4;
constexpr int most_idle_moves = 6;
/// The fixed draws are as many as cost this much together, within limits.
constexpr double probe_budget = 5e5;
constexpr int confirming_draws = 40;
/// In nats: what those draws may show by chance.
constexpr double chance_gain = 0.3;

double dot(const Vector& a, const Vector& b) { return (a * b).sum(); }

/// Positions are in units of each entry's posterior sd, from where the search began.
struct Probe {
  Vector position;
  Measurement height;
  Vector slope;
};

class Search {
 public:
  Search(Objective& objective, const StepRule& rule, const Slopes& slopes, const std::vector<int>& held)
      : objective_(objective),
        slopes_(slopes),
        origin_(objective.posterior()),
        draws_(objective.plan().draws()
                   ? static_cast<int>(std::clamp(probe_budget / objective.plan().step_cost.time, 2.0, 12.0))
                   : 1) {
    for (std::size_t i = 0; i < origin_.size(); ++i) {
      const bool moves = std::ranges::find(held, static_cast<int>(i)) == held.end();
      for (std::vector<float>& part : origin_[i]) team::share(part);
      const auto gain = rule.gains.find(objective.plan().guides[i][Location]);
      std::vector<float> gains = gain == rule.gains.end() ? std::vector(origin_[i][Location].size(), 0.01F)
                                                          : objective.device().download(gain->second);
      team::share(gains);
      for (std::size_t j = 0; j < origin_[i][Location].size(); ++j) {
        const double unit =
            origin_[i][LogScale].empty() ? std::sqrt(gains[j]) : std::exp(origin_[i][LogScale][j]);
        units_.push_back(moves ? unit : 0);
      }
    }
  }

  Vector run() {
    Probe here = probe(Vector(0.0, units_.size()));
    for (int move = 0, idle = 0; move < most_moves && idle < most_idle_moves; ++move) {
      std::optional<Probe> next = search_line(here, direction(here.slope));
      if (!next) break;
      const Vector shift = next->position - here.position;
      idle = dot(shift, here.slope) < negligible_gain ? idle + 1 : 0;
      moves_.emplace_back(shift, here.slope - next->slope);
      if (moves_.size() > remembered_moves) moves_.pop_front();
      here = std::move(*next);
    }
    return here.position;
  }

  void go_to(const Vector& position) {
    Posterior moved = origin_;
    std::size_t next = 0;
    for (GuideValues& guide : moved) {
      for (float& location : guide[Location]) {
        location = static_cast<float>(location + units_[next] * position[next]);
        ++next;
      }
    }
    objective_.move_to(moved);
  }

 private:
  Probe probe(const Vector& position) {
    go_to(position);
    const auto [height, slope] = slopes_.read(objective_, draws_);
    return {position, height, Vector(slope.data(), slope.size()) * Vector(units_.data(), units_.size())};
  }

  /// The two-loop recursion. The units are a fair guess at the curvature, so it starts from the identity.
  Vector direction(Vector slope) const {
    std::vector<double> shares;
    for (const auto& [shift, change] : moves_ | std::views::reverse) {
      shares.push_back(dot(shift, slope) / dot(shift, change));
      slope -= shares.back() * change;
    }
    for (const auto& [shift, change] : moves_) {
      slope += (shares.back() - dot(change, slope) / dot(shift, change)) * shift;
      shares.pop_back();
    }
    return slope;
  }

  /// Goes by the slope, since the first gains along a ridge are below the rounding of the height.
  std::optional<Probe> search_line(const Probe& from, const Vector& along) {
    const double initial = dot(from.slope, along);
    double short_of = 0;
    double beyond = INFINITY;
    double length = 1;
    for (int count = 0; count < most_probes && initial > 0; ++count) {
      Probe next = probe(from.position + length * along);
      const double share = dot(next.slope, along) / initial;
      const bool holds = next.height.value >= from.height.value - 4 * from.height.rounding - negligible_gain;
      if (holds && std::abs(share) <= 0.6) return next;
      (holds && share > 0 ? short_of : beyond) = length;
      if (std::isinf(beyond)) {
        length *= 4;
      } else {
        length = short_of == 0 ? beyond / 4 : (short_of + beyond) / 2;
      }
    }
    return {};
  }

  Objective& objective_;
  const Slopes& slopes_;
  Posterior origin_;
  int draws_;
  std::vector<double> units_;
  std::deque<std::pair<Vector, Vector>> moves_;
};

}  // namespace

Slopes::Slopes(Plan& plan) {
  Outputs outputs;
  for (std::size_t i = 0; i < plan.model.variables.size(); ++i) {
    leaves.push_back(plan.model.graph->add_tensor({"slope", Role::Data, plan.model.variables[i].axes}));
    outputs.push_back({leaves.back(), plan.gradients.at(plan.guides[i][Location])});
  }
  list = plan.add(outputs);
}

std::pair<Measurement, std::vector<double>> Slopes::read(Objective& objective, int draws) const {
  constexpr std::int64_t first_draw = -100000;
  Measurement height;
  std::vector<double> slope;
  for (int i = 0; i < draws; ++i) {
    const Measurement one = objective.measure(first_draw - i);
    height.value += one.value / draws;
    height.rounding += one.rounding / draws;
    objective.run(list, first_draw - i);
    std::size_t next = 0;
    for (const Node leaf : leaves) {
      for (const double entry : objective.device().download(leaf))
        (i == 0 ? slope.emplace_back() : slope[next++]) += entry / draws;
    }
  }
  team::share(slope);
  return {height, slope};
}

double follow_ridges(Objective& objective, const StepRule& rule, const Slopes& slopes,
                     const std::vector<int>& held, double least_gain) {
  const double before = objective.mean(confirming_draws);
  Search search(objective, rule, slopes, held);
  const Vector best = search.run();
  search.go_to(best);
  const double gain = objective.mean(confirming_draws) - before;
  if (gain > least_gain + (objective.plan().draws() ? chance_gain : 0)) return gain;
  search.go_to(0.0 * best);
  return 0;
}

}  // namespace famc
