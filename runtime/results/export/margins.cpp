#include "runtime/results/export/margins.hpp"

#include <cmath>

namespace famc {
namespace {

Margin margin_of(const NamedSide& side, const std::string& key, std::size_t factors) {
  return {.labels = {side.labels.begin(), side.labels.end()},
          .blocks = {{.name = key, .width = factors, .request = side.mean},
                     {.name = key + "_sd", .width = factors, .request = side.sd}}};
}

/// Scores have one variance however much their factors explain, so a faint factor would count as much in a
/// distance as the strongest. Each is multiplied by the norm of its loadings, as a principal component is.
MarginArray scaled_embedding(const Exported& exported) {
  const FactorMatrices& factors = exported.factors;
  std::vector<double> squares(factors.table.factors.size());
  for (const ViewMatrices& view : factors.views) {
    for (std::size_t at = 0; at < view.means.size(); ++at)
      squares[at % squares.size()] += std::pow(view.means[at], 2);
  }
  MarginArray block{.name = "X_famc_scaled", .width = squares.size(), .request = factors.scores.mean};
  for (const double square : squares) block.scales.push_back(static_cast<float>(std::sqrt(square)));
  return block;
}

}  // namespace

std::vector<Margin> gather_margins(const Exported& exported) {
  const FactorMatrices& factors = exported.factors;
  const Graph& graph = *exported.saved.model.graph;
  std::vector<Margin> margins;
  margins.push_back(margin_of(factors.scores, "X_famc", factors.table.factors.size()));
  margins[0].blocks.push_back(scaled_embedding(exported));
  std::ranges::transform(exported.annotations, std::back_inserter(margins[0].columns), column_of);
  std::vector<const NamedSide*> sides{&factors.scores};
  for (const ViewMatrices& view : factors.views) {
    margins.push_back(margin_of(view.loadings, "LFs", factors.table.factors.size()));
    margins.back().blocks[0].values = view.means;
    margins.back().blocks[1].values = view.sds;
    sides.push_back(&view.loadings);
  }

  const auto is_margin = [&](Axis axis) {
    return std::ranges::count(sides, graph.original(axis), &NamedSide::axis) > 0;
  };
  std::vector<Request> requests;
  std::vector<std::pair<std::size_t, std::string>> targets;
  for (std::size_t side = 0; side < sides.size(); ++side) {
    const std::string prefix = side == 0 ? "" : factors.views[side - 1].name + ".";
    for (const Quantity& quantity : exported.saved.model.quantities) {
      std::vector<Axis> axes = quantity.axes;
      const std::string name = quantity.name.substr(quantity.name.starts_with(prefix) ? prefix.size() : 0);
      if (!quantity.value->is_random() || quantity.name == sides[side]->name) continue;
      if (std::erase(axes, sides[side]->axis) != 1 || axes.size() > 1) continue;
      if (!axes.empty() && (is_margin(axes[0]) || name.find('.') != std::string::npos)) continue;
      axes.insert(axes.begin(), sides[side]->axis);
      if (axes.size() == 1) {
        requests.push_back({quantity.value, axes});
        targets.emplace_back(side, name);
        continue;
      }
      const Axis across = graph.original(axes[1]);
      margins[side].blocks.push_back({.name = "famc_" + name,
                                      .width = static_cast<std::size_t>(graph.size(across)),
                                      .columns = is_labelled(exported.saved.model, across)
                                                     ? exported.saved.data.labels[across]
                                                     : std::vector<std::string>(),
                                      .request = {quantity.value, axes}});
    }
  }
  std::vector<std::vector<float>> means;
  if (!requests.empty())
    means = summarise(exported.saved.model, exported.saved.data, exported.saved.posterior, requests);
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const auto& [side, name] = targets[index];
    margins[side].columns.push_back(column_of({"famc_" + name, {}, std::move(means[index])}));
  }
  for (const Frame& frame : exported.frames) {
    for (std::size_t side = 0; side < sides.size(); ++side) {
      if (frame.axis != graph.original(sides[side]->axis)) continue;
      const std::string owner = frame.input.empty() ? "input" : frame.input.substr(0, frame.input.find('.'));
      for_each_column(exported.saved.result, frame, [&](Column column) {
        if (side > 0) margins[side].carried.push_back(column);
        merge_column(margins[side].columns, std::move(column), owner);
      });
    }
  }
  return margins;
}

}  // namespace famc
