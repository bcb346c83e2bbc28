#include "runtime/results/analysis/baselines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/system/context.hpp"

namespace famc {
namespace {

/// The correlations of this many genes with all others are held at once.
constexpr std::size_t most_scored = 2048;

/// `place` gives the position of each scored gene. The observation marks the samples, which may be streamed.
constexpr const char* formulas = R"(
axis cell, gene, tf, scored
data expression[{}]
data network[gene, tf]
data place[scored]
observe expression ~ Normal(0, 1)
let level = log_levels(expression, looks_like_amounts(expression, cell, gene), cell, gene)
let z = (level - mean(cell, level)) / feature_spread(level, cell, gene)
let known = network != 0
let sign = (network > 0) - (network < 0)
let contrast = settled(sign - mean(gene, sign))
let is_own = position(gene) == place
let r = settled(sum(cell, z * sum(gene, z * is_own)) / sum(cell, 1))
let near = (position(gene) != place) * exp(20 * (r - 1))
let degree[scored, tf] = sum(gene, known)
let correlation[scored, tf] = abs(sum(gene, r * contrast)) / (sd(cell, settled(sum(gene, z * contrast))) + 1e-9)
let vote[scored, tf] = sum(gene, near * known) / sum(gene, near)
)";

}  // namespace

std::vector<std::vector<double>> score_baselines(const Problem& problem, const std::vector<double>& wanted) {
  const std::vector<Input>& inputs = problem.model.inputs;
  const auto expression = std::ranges::find(inputs, "expression", &Input::name);
  const auto network = std::ranges::find(inputs, "network", &Input::name);
  if (expression == inputs.end() || !expression->used || expression->axes.size() != 2) return {};
  if (!Axes(expression->axes).has(network->axes[0])) return {};
  const bool is_turned = expression->axes[0] == network->axes[0];
  const auto labels = [&](Axis axis) { return problem.data.labels[problem.model.graph->original(axis)]; };
  Dataset data{
      {labels(expression->axes[is_turned ? 1 : 0]), labels(network->axes[0]), labels(network->axes[1]), {}},
      {problem.data.arrays[expression - inputs.begin()], problem.data.arrays[network - inputs.begin()], {}}};
  const std::size_t tfs = data.labels[2].size();
  std::vector<float> genes;
  for (std::size_t gene = 0; gene < data.labels[1].size(); ++gene) {
    const auto is_number = [](double value) { return !std::isnan(value); };
    if (std::ranges::any_of(std::span(wanted).subspan(gene * tfs, tfs), is_number))
      genes.push_back(static_cast<float>(gene));
  }

  const Sources sources =
      sources_from_text("baselines.fam", fmt::format(formulas, is_turned ? "gene, cell" : "cell, gene"));
  std::vector scores(baseline_names.size(), std::vector<double>(wanted.size(), NAN));
  for (std::size_t first = 0; first < genes.size(); first += most_scored) {
    report_progress(
        {"scoring the baselines", static_cast<double>(first) / static_cast<double>(genes.size())});
    const auto places = std::span(genes).subspan(first, std::min(most_scored, genes.size() - first));
    data.labels[3] = invent_labels("scored", std::ssize(places));
    data.arrays[2].dense = std::vector(places.begin(), places.end());
    Model model = elaborate(sources, {});
    set_axis_sizes(model, data);
    std::vector<Request> requests;
    for (const char* name : baseline_names) {
      const Quantity& quantity = *std::ranges::find(model.quantities, name, &Quantity::name);
      requests.push_back({quantity.value, quantity.axes});
    }
    const std::vector<std::vector<float>> found = summarise(model, data, {}, requests);
    for (std::size_t index = 0; index < scores.size(); ++index) {
      for (std::size_t row = 0; row < places.size(); ++row)
        std::copy_n(&found[index][row * tfs], tfs,
                    &scores[index][static_cast<std::size_t>(places[row]) * tfs]);
    }
  }
  return scores;
}

}  // namespace famc
