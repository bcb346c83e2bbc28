#include "runtime/workflows/sides.hpp"

#include <fmt/format.h>

#include <numeric>

#include "runtime/results/export/margins.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

FactorMatrices first_factors(Query& query, bool shows_sds) {
  std::vector<FactorMatrices> all = factor_matrices(query.model, query.data, query.posterior, [&] {
    return shows_sds ? response_of(query.result) : nullptr;
  });
  if (all.empty()) throw UserError("this model has no factors", "ask for any of its variables by name");
  return std::move(all[0]);
}

std::vector<float> summarise_whole(Query& query, const Request& request, const std::string& name) {
  require_room(Work::Hold, query.model.graph->volume(Axes(request.axes)) * sizeof(float), in_quotes(name));
  std::vector<float> values;
  summarise_and_keep(query, {request}, [&](std::int64_t, const auto& run) {
    values.insert(values.end(), run[0].begin(), run[0].end());
  });
  return values;
}

SideArray array_of(MarginArray block, Query& query) {
  if (block.values.empty()) block.values = summarise_whole(query, block.request, block.name);
  for (std::size_t at = 0; !block.scales.empty() && at < block.values.size(); ++at)
    block.values[at] *= block.scales[at % block.width];
  return {block.name, block.width, std::move(block.columns), std::move(block.values)};
}

}  // namespace

std::vector<std::int32_t> FittedSide::rows_for(const std::vector<std::string>& names) const {
  if (names == labels || names == former_labels) {
    std::vector<std::int32_t> rows(names.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }
  LabelMatch match = match_labels(names, labels);
  if (LabelMatch former = match_labels(names, former_labels); former.count > match.count)
    match = std::move(former);
  if (too_few_match(match.count, names.size(), labels.size())) return {};
  if (match.repeated) {
    throw UserError(fmt::format("the label {} repeats, so it cannot be matched to the fit's",
                                in_quotes(names[*match.repeated])),
                    "make the labels unique before the fit");
  }
  return std::move(match.places);
}

std::vector<FittedSide> fitted_sides(const Result& result, const Context& context) {
  const InContext in(context);
  Query query(result);
  const FactorMatrices factors = first_factors(query, true);
  std::vector<FittedSide> sides;
  for (Margin& margin : gather_margins({query, factors})) {
    const ViewMatrices* view = sides.empty() ? nullptr : &factors.views[sides.size() - 1];
    FittedSide& side = sides.emplace_back(view != nullptr ? view->name : "", std::move(margin.labels));
    const Axis axis = (view != nullptr ? view->loadings : factors.scores).axis;
    const auto former = result.problem.former_labels.find(query.model.graph->axes[axis].name);
    if (former != result.problem.former_labels.end()) side.former_labels = former->second;
    for (MarginArray& block : margin.blocks) side.arrays.push_back(array_of(std::move(block), query));
    for (const Column& column : margin.columns)
      side.arrays.push_back({.name = column.name, .values = {column.values.begin(), column.values.end()}});
  }
  return sides;
}

Labelled factor_values(const Result& result, const Context& context) {
  const InContext in(context);
  Query query(result);
  const Request mean = first_factors(query, false).scores.mean;
  return label(result.problem, "factors", mean.axes, summarise_whole(query, mean, "factors"));
}

}  // namespace famc
