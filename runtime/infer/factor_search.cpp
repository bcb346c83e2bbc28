#include "runtime/infer/factor_search.hpp"

#include <fmt/format.h>

#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "runtime/engine/objective/dropped.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/infer/starts/sides.hpp"
#include "runtime/infer/starts/starts.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace {

/// Least squares gains (√rows + √columns)² / 2 nats from a factor of pure noise. A guide's spread and
/// shrinkage leave half of that at most; this adds a margin.
constexpr double kept_of_noise = 0.6;
/// Factors that explain within this ratio of each other are judged together: none can hide far above their
/// mean.
constexpr double alike = 1.5;

void copy_factor(const Model& model, const Switches& switches, const Posterior& from, std::int64_t source,
                 Posterior& to, std::int64_t target) {
  for (const int variable : switches.own) {
    for (const Part part : parts_of(model.variables[variable])) {
      if (part == Mixing) continue;
      std::vector<float> entries;
      for_each_entry_of(model, variable, part, switches.factor, source,
                        [&](std::size_t at) { entries.push_back(from[variable][part][at]); });
      auto next = entries.begin();
      for_each_entry_of(model, variable, part, switches.factor, target,
                        [&](std::size_t at) { to[variable][part][at] = *next++; });
    }
  }
}

/// Whether one sample holds more of the squares than all the others.
bool is_lonely(std::span<const float> scores) {
  const double largest = std::ranges::max(scores, {}, [](float score) { return std::abs(score); });
  return 2 * largest * largest > std::inner_product(scores.begin(), scores.end(), scores.begin(), 0.0);
}

/// Axes beyond the bits share one, and may then be filled less often.
std::uint32_t bit_of(std::size_t axis) { return std::rotl(1U, static_cast<int>(axis)); }

/// The index of the first that is 1 from `first` on, or their number.
std::int64_t next_free(const std::vector<float>& dropped, std::int64_t first = 0) {
  return std::find(dropped.begin() + first, dropped.end(), 1) - dropped.begin();
}

}  // namespace

std::vector<FactorSearch::Worth> FactorSearch::worths(std::size_t axis) {
  Objective& objective = ascent_.objective();
  std::vector<float> mask = dropped(axis);
  const Measurement whole = objective.measure();
  auto& [measured_at, found] = last_worths_[axis];
  if (std::exchange(measured_at, whole.value) == whole.value && found.size() == mask.size()) return found;
  found.assign(mask.size(), {});
  for (std::size_t k = 0; k < mask.size(); ++k) {
    if (std::exchange(mask[k], 1) == 1) continue;
    objective.device().upload(objective.plan().dropped[axis], mask);
    const Measurement without = objective.measure();
    found[k] = {whole.value - without.value, whole.likelihood - without.likelihood};
    mask[k] = 0;
  }
  objective.device().upload(objective.plan().dropped[axis], mask);
  return found;
}

/// Independent guides overcharge a factor, by up to a nat a loading under a horseshoe, and by more if its
/// rows are tied. So the ELBO alone would drop weak factors that do predict. Those are told by their
/// likelihood.
double FactorSearch::noise_level(const Switches& switches) const {
  double columns = 0;
  for (const FactorSet& set : switches.sets) {
    for (const FactorView& view : set.views) {
      for (const Axis axis : view.columns()) columns += model_.graph->volume({axis});
    }
  }
  const double rows = model_.graph->volume({switches.sets[0].scores.axis});
  return kept_of_noise * std::pow(std::sqrt(rows) + std::sqrt(columns), 2) / 2;
}

double FactorSearch::overcharge() {
  double total = 0;
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    for (const Worth& worth : worths(axis)) {
      if (worth.elbo < 0) total += std::max(worth.likelihood - noise_level(all[axis]) - worth.elbo, 0.0);
    }
  }
  return total;
}

bool FactorSearch::drop_idle() {
  std::vector<std::pair<std::size_t, std::int64_t>> idle;
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    const double level = noise_level(all[axis]);
    std::vector<std::pair<double, std::int64_t>> weak;
    for (std::int64_t k = 0; const Worth& worth : worths(axis)) {
      if (worth.elbo < 0 && worth.likelihood < level) weak.emplace_back(worth.likelihood, k);
      ++k;
    }
    // Several may share one real factor. So the stronger half goes only while all that go explain no more
    // than noise would in one.
    std::ranges::sort(weak);
    double lost = 0;
    for (std::size_t rank = 0; rank < weak.size(); ++rank) {
      lost += std::max(weak[rank].first, 0.0);
      if (2 * rank < weak.size() || lost < level) idle.emplace_back(axis, weak[rank].second);
    }
  }
  if (idle.empty()) return false;
  ascent_.objective().make_room();
  Posterior posterior = ascent_.objective().posterior();
  for (const auto& [axis, k] : idle) {
    drop_factor(model_, all[axis], k, posterior);
    ascent_.at.overfilled |= ascent_.at.filled & bit_of(axis);
  }
  ascent_.set_out(posterior);
  return true;
}

void FactorSearch::drop_lonely() {
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    const Switches& own = all[axis];
    const std::vector<Worth> losses = worths(axis);
    if (std::ranges::min(losses, {}, &Worth::likelihood).likelihood >= noise_level(own)) continue;
    ascent_.objective().make_room();
    Posterior posterior = ascent_.objective().posterior();
    bool has_dropped = false;
    team::lead([&] {
      const Side& scores = own.sets[0].scores;
      const auto values = evaluate(model_, data_, posterior, {{scores.value, {own.factor, scores.axis}}});
      const std::int64_t rows = model_.graph->size(scores.axis);
      for (std::int64_t k = 0; k < std::ssize(losses); ++k) {
        if (losses[k].likelihood >= noise_level(own) ||
            !is_lonely({&values[0][k * rows], static_cast<std::size_t>(rows)}))
          continue;
        drop_factor(model_, own, k, posterior);
        has_dropped = true;
      }
    });
    if (team::any(has_dropped)) ascent_.set_out(posterior);
  }
}

FactorSearch::Outcome FactorSearch::propose(const std::function<bool(Posterior&)>& change, double most_lost) {
  ascent_.objective().make_room(guide_entries(model_) * sizeof(float));
  const Posterior incumbent = ascent_.objective().posterior();
  Posterior proposal = incumbent;
  bool has_changed = false;
  team::lead([&] { has_changed = change(proposal); });
  return team::any(has_changed) && ascent_.prefers(proposal, incumbent, most_lost) ? Outcome::Kept
                                                                                   : Outcome::Rejected;
}

FactorSearch::Outcome FactorSearch::drop_weakest(std::size_t axis, const Switches& switches,
                                                 bool with_its_like) {
  const std::vector<Worth> losses = worths(axis);
  const auto weakest = std::ranges::min_element(losses, {}, &Worth::likelihood);
  if (std::isinf(weakest->likelihood)) return Outcome::Rejected;
  std::vector<std::int64_t> chosen{weakest - losses.begin()};
  for (std::int64_t k = 0; with_its_like && k < std::ssize(losses); ++k) {
    if (k != chosen[0] && losses[k].elbo < 0 && losses[k].likelihood < alike * weakest->likelihood)
      chosen.push_back(k);
  }
  if (with_its_like && chosen.size() == 1) return Outcome::Rejected;
  const Outcome outcome = propose(
      [&](Posterior& posterior) {
        for (const std::int64_t k : chosen) drop_factor(model_, switches, k, posterior);
        return true;
      },
      noise_level(switches) * static_cast<double>(chosen.size()));
  if (outcome == Outcome::Kept) ascent_.at.overfilled |= ascent_.at.filled & bit_of(axis);
  return outcome;
}

/// A residual that has given more factors than could stay has no more to give.
FactorSearch::Outcome FactorSearch::fill(std::size_t axis, const Switches& switches) {
  if ((ascent_.at.overfilled & bit_of(axis)) != 0) return Outcome::Rejected;
  const Outcome outcome =
      propose([&](Posterior& posterior) { return add_from_residual(switches, posterior); });
  if (outcome == Outcome::Kept) ascent_.at.filled |= bit_of(axis);
  return outcome;
}

FactorSearch::Outcome FactorSearch::try_move(int number) {
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    const Switches& own = all[axis];
    for (const bool with_its_like : {true, false}) {
      if (number-- == 0) return drop_weakest(axis, own, with_its_like);
    }
    for (std::size_t other = 0; other < all.size(); ++other) {
      const std::vector<float> mask = dropped(axis);
      for (std::int64_t k = 0; k < std::ssize(mask) && other != axis; ++k) {
        if (mask[k] == 0 && number-- == 0)
          return propose([&](Posterior& posterior) { return hand_over(own, k, all[other], posterior); });
      }
    }
    if (number-- == 0) return fill(axis, own);
  }
  return Outcome::NoneLeft;
}

bool FactorSearch::add_from_residual(const Switches& switches, Posterior& posterior) {
  const std::vector<float> mask = dropped_factors(model_, switches, posterior);
  if (next_free(mask) == std::ssize(mask)) return false;
  const Start start = start_from_residual(model_, data_, seed_, switches.sets[0], posterior);
  std::int64_t k = 0;
  for (std::int64_t place = next_free(mask); place < std::ssize(mask) && k < start.clear_factors;
       place = next_free(mask, place + 1))
    copy_factor(model_, switches, start.posterior, k++, posterior, place);
  return k > 0;
}

bool FactorSearch::hand_over(const Switches& from, std::int64_t k, const Switches& to, Posterior& posterior) {
  const std::vector<float> mask = dropped_factors(model_, to, posterior);
  const std::int64_t place = next_free(mask);
  const FactorSet& giver = from.sets[0];
  const FactorSet& taker = to.sets[0];
  std::vector<std::pair<const Side*, const Side*>> sides{{&giver.scores, &taker.scores}};
  for (const FactorView& view : taker.views) {
    const auto same = std::ranges::find(giver.views, view.observation, &FactorView::observation);
    if (same != giver.views.end()) sides.emplace_back(&same->loadings, &view.loadings);
  }
  if (place == std::ssize(mask) || sides.size() == 1) return false;
  copy_factor(model_, to, start_from_priors(model_, data_), place, posterior, place);
  for (const auto& [source, target] : sides) {
    const std::optional<Handle> handle = find_handle(model_, *target, to.factor);
    if (!handle || source->axis != target->axis || handle->is_positive()) return false;
    const auto values = evaluate(
        model_, data_, posterior,
        {{source->value, {from.factor, source->axis}}, {handle->coefficient, {to.factor, source->axis}}});
    const std::int64_t rows = model_.graph->size(source->axis);
    std::int64_t row = 0;
    for_each_entry_of(model_, handle->variable, Location, to.factor, place, [&](std::size_t at) {
      posterior[handle->variable][Location][at] =
          values[0][(k * rows) + row] / values[1][(place * rows) + row];
      ++row;
    });
  }
  drop_factor(model_, from, k, posterior);
  return true;
}

bool FactorSearch::grow() {
  bool has_grown = false;
  for (std::size_t axis = 0; axis < axes().size(); ++axis) {
    const auto sizes = model_.growing.find(axes()[axis].factor);
    if (sizes == model_.growing.end() || std::ranges::count(dropped(axis), 1) > 0) continue;
    if (std::ranges::min(worths(axis), {}, &Worth::elbo).elbo < 0) continue;
    AxisInfo& info = model_.graph->axes[sizes->first];
    if (info.size == sizes->second.second) continue;
    const std::int64_t before = std::exchange(info.size, std::min(2 * info.size, sizes->second.second));
    notify(fmt::format("All {} factors along '{}' are in use, so the fit starts again with {}.", before,
                       info.name, info.size));
    has_grown = true;
  }
  return has_grown;
}

}  // namespace famc
