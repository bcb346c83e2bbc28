#include "runtime/engine/objective/dropped.hpp"

namespace famc {

namespace {

/// On a log scale. Nothing that a fit arrives at is exactly this.
constexpr float vanishing = -21;

}  // namespace

void for_each_entry_of(const Model& model, int variable, Part part, Axis factor, std::int64_t k,
                       const std::function<void(std::size_t)>& visit) {
  const Graph& graph = *model.graph;
  const std::vector<Axis> axes = axes_of(model.variables[variable], part);
  const auto place = std::ranges::find(axes, factor);
  const auto outer = static_cast<std::int64_t>(graph.volume(Axes(std::vector(axes.begin(), place))));
  const auto inner = static_cast<std::int64_t>(graph.volume(Axes(std::vector(place + 1, axes.end()))));
  for (std::int64_t i = 0; i < outer; ++i) {
    for (std::int64_t j = 0; j < inner; ++j) visit((((i * graph.size(factor)) + k) * inner) + j);
  }
}

void drop_factor(const Model& model, const Switches& switches, std::int64_t k, Posterior& posterior) {
  const auto fill = [&](int variable, Part part, float value) {
    std::vector<float>& entries = posterior[variable][part];
    if (!entries.empty())
      for_each_entry_of(model, variable, part, switches.factor, k,
                        [&](std::size_t at) { entries[at] = value; });
  };
  for (const int variable : switches.own) {
    for (const Part part : {Location, LogScale}) fill(variable, part, 0);
    if (model.variables[variable].joint != switches.factor) continue;
    std::vector<float>& mixing = posterior[variable][Mixing];
    const std::int64_t size = mixing.empty() ? 0 : model.graph->size(switches.factor);
    for (std::int64_t other = 0; other < size; ++other)
      mixing[(k * size) + other] = mixing[(other * size) + k] = other == k ? 1 : 0;
  }
  for (const auto& [variable, link] : switches.silencers) {
    fill(variable, Location, link == Link::Identity ? 0 : vanishing);
    fill(variable, LogScale, vanishing);
    fill(variable, GateLogit, vanishing / 2);
  }
}

std::vector<float> dropped_factors(const Model& model, const Switches& switches, const Posterior& posterior) {
  std::vector<float> dropped(model.graph->size(switches.factor), 1);
  const int variable = switches.silencers[0].first;
  const std::vector<float>& log_scales = posterior[variable][LogScale];
  for (std::int64_t k = 0; k < std::ssize(dropped) && !log_scales.empty(); ++k)
    for_each_entry_of(model, variable, LogScale, switches.factor, k,
                      [&](std::size_t at) { dropped[k] = log_scales[at] == vanishing ? dropped[k] : 0; });
  return dropped;
}

}  // namespace famc
