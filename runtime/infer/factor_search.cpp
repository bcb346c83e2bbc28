#include "runtime/infer/factor_search.hpp"

#include <fmt/format.h>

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

/// The index of the first that is 1 from `first` on, or their number.
std::int64_t next_free(const std::vector<float>& dropped, std::int64_t first = 0) {
  return std::find(dropped.begin() + first, dropped.end(), 1) - dropped.begin();
}

}  // namespace

std::vector<FactorSearch::Worth> FactorSearch::worths(std::size_t axis) {
  Objective& objective = ascent_.objective();
  std::vector<float> mask = dropped(axis);
  std::vector<Worth> found(mask.size());
  const Measurement whole = objective.measure();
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
    for (const FactorView& view : set.views) columns += model_.graph->volume({view.loadings.axis});
  }
  const double rows = model_.graph->volume({switches.sets[0].scores.axis});
  return kept_of_noise * std::pow(std::sqrt(rows) + std::sqrt(columns), 2) / 2;
}

bool FactorSearch::drop_idle() {
  std::vector<std::pair<std::size_t, std::int64_t>> idle;
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    for (std::int64_t k = 0; const Worth& worth : worths(axis)) {
      if (worth.elbo < 0 && worth.likelihood < noise_level(all[axis])) idle.emplace_back(axis, k);
      ++k;
    }
  }
  if (idle.empty()) return false;
  ascent_.objective().make_room();
  Posterior posterior = ascent_.objective().posterior();
  for (const auto& [axis, k] : idle) drop_factor(model_, all[axis], k, posterior);
  ascent_.set_out(posterior);
  return true;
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

FactorSearch::Outcome FactorSearch::try_move(int number) {
  const std::vector<Switches> all = whole_axes();
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    const Switches& own = all[axis];
    if (number-- == 0) {
      const std::vector<Worth> losses = worths(axis);
      const auto weakest = std::ranges::min_element(losses, {}, &Worth::likelihood);
      if (std::isinf(weakest->likelihood)) return Outcome::Rejected;
      return propose(
          [&](Posterior& posterior) {
            return drop_factor(model_, own, weakest - losses.begin(), posterior), true;
          },
          noise_level(own));
    }
    for (std::size_t other = 0; other < all.size(); ++other) {
      const std::vector<float> mask = dropped(axis);
      for (std::int64_t k = 0; k < std::ssize(mask) && other != axis; ++k) {
        if (mask[k] == 0 && number-- == 0)
          return propose([&](Posterior& posterior) { return hand_over(own, k, all[other], posterior); });
      }
    }
    if (number-- == 0)
      return propose([&](Posterior& posterior) { return add_from_residual(own, posterior); });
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
