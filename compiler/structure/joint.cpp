#include "compiler/structure/joint.hpp"

#include "compiler/model/guide_parts.hpp"
#include "compiler/structure/structure.hpp"

namespace famc {
namespace {

/// A joint guide adds products of both sides with a factor-by-factor matrix. They may cost this share of the
/// product of the two sides, or so many multiply-adds as take no longer than starting a step's kernels.
constexpr double affordable_share = 0.25;
constexpr double free_work = 1e6;

bool is_affordable(const Graph& graph, const FactorSet& set) {
  const double factors = graph.volume({set.factor});
  const double rows = graph.volume({set.scores.axis});
  double columns = 0;
  for (const FactorView& view : set.views) columns += graph.volume({view.loadings.axis});
  return factors * factors * (rows + columns) <=
         std::max(affordable_share * rows * columns * factors, free_work);
}

}  // namespace

std::map<std::string, std::string> choose_joint_guides(const Model& model, Guiding guiding) {
  if (guiding == Guiding::Independent) return {};
  const Graph& graph = *model.graph;
  std::map<std::string, std::string> joint = joint_guides(model);
  for (const FactorSet& set : find_factor_sets(model)) {
    const bool is_regression = set.scores.variables.empty() || set.views[0].loadings.variables.empty();
    // Free factors turn until their scores are uncorrelated, and linear response is exact for a regression.
    if (guiding == Guiding::Auto && (!set.labelled || is_regression || !is_affordable(graph, set))) continue;
    const Side& side = set.scores.variables.empty() ? set.views[0].loadings : set.scores;
    for (const int index : side.variables) {
      const Variable& variable = model.variables[index];
      const Node multiplier = linear_coefficient(side.value, variable.base);
      if (can_be_joint(variable) && !variable.is_independent && multiplier &&
          !multiplier->axes.has(side.axis) && variable.base->axes.covers({set.factor, side.axis}) &&
          graph.size(set.factor) > 1)
        joint.emplace(variable.name, graph.axes[set.factor].name);
    }
  }
  return joint;
}

}  // namespace famc
