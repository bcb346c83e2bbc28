#include "runtime/infer/ridges.hpp"

#include <cmath>
#include <deque>
#include <optional>
#include <ranges>
#include <valarray>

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
  Search(Trainer& trainer, const std::vector<float>& held)
      : trainer_(trainer),
        origin_(trainer.posterior()),
        draws_(trainer.draws()
                   ? static_cast<int>(std::clamp(probe_budget / trainer.plan().step_cost.time, 2.0, 12.0))
                   : 1) {
    const std::vector<std::vector<float>> gains = trainer.point_variances();
    for (std::size_t i = 0; i < origin_.size(); ++i) {
      const bool moves = std::ranges::find(held, static_cast<float>(i)) == held.end();
      for (std::size_t j = 0; j < origin_[i][Location].size(); ++j) {
        const double unit =
            origin_[i][LogScale].empty() ? std::sqrt(gains[i][j]) : std::exp(origin_[i][LogScale][j]);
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
    trainer_.move_to(moved);
  }

 private:
  Probe probe(const Vector& position) {
    go_to(position);
    const auto [height, slope] = trainer_.height_and_slope(draws_);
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

  Trainer& trainer_;
  Posterior origin_;
  int draws_;
  std::vector<double> units_;
  std::deque<std::pair<Vector, Vector>> moves_;
};

}  // namespace

double follow_ridges(Trainer& trainer, const std::vector<float>& held, double least_gain) {
  const double before = trainer.mean_objective(confirming_draws);
  Search search(trainer, held);
  const Vector best = search.run();
  search.go_to(best);
  const double gain = trainer.mean_objective(confirming_draws) - before;
  if (gain > least_gain + (trainer.draws() ? chance_gain : 0)) return gain;
  search.go_to(0.0 * best);
  return 0;
}

}  // namespace famc
