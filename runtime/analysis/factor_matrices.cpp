#include "runtime/analysis/factor_matrices.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/analysis/measured_factors.hpp"
#include "runtime/svi/summarise.hpp"

namespace famc {
namespace {

Estimates request_side(const Model& model, const Dataset& data, const Side& side, Axis factor,
                       std::vector<Request>& requests) {
  for (const Statistic statistic : {Statistic::Mean, Statistic::Sd})
    requests.push_back({side.value, {side.axis, factor}, statistic});
  const auto named = std::ranges::find(model.quantities, side.value, &Quantity::value);
  return {.name = named == model.quantities.end() ? "" : named->name,
          .axis = side.axis,
          .labels = data.labels[model.graph->original(side.axis)]};
}

/// `drugs.y` is known to its user as `drugs`, unless that instance observes something else too.
std::string view_name(const Model& model, const std::string& name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string::npos) return name;
  const auto is_sibling = [&](const Observation& other) {
    return other.name.starts_with(name.substr(0, dot + 1));
  };
  return std::ranges::count_if(model.observations, is_sibling) == 1 ? name.substr(0, dot) : name;
}

}  // namespace

std::vector<FactorMatrices> factor_matrices(Model& model, const Dataset& data, const Posterior& posterior) {
  std::vector<FactorMatrices> all;
  std::vector<Request> requests;
  for (const MeasuredFactors& measured : measure_factors(model, data, posterior)) {
    const FactorSet& set = measured.set;
    all.push_back({.set = set,
                   .table = measured.table,
                   .scores = request_side(model, data, set.scores, set.factor, requests),
                   .notices = notices_for(model, measured)});
    for (const FactorView& view : set.views) {
      const Observation& observation = model.observations[view.observation];
      all.back().views.push_back({view_name(model, observation.name), observation.support,
                                  observed_matrix(model, data, view, set.scores.axis),
                                  request_side(model, data, view.loadings, set.factor, requests)});
    }
  }
  if (all.empty()) return all;

  std::vector<std::vector<float>> summaries = summarise(model, data, posterior, requests);
  auto next = summaries.begin();
  const auto fill = [&](Estimates& side) {
    side.mean = std::move(*next++);
    side.sd = std::move(*next++);
  };
  for (FactorMatrices& matrices : all) {
    fill(matrices.scores);
    for (ViewMatrices& view : matrices.views) fill(view.loadings);
  }
  return all;
}

void read_row(const Observed& observed, std::int64_t row, std::span<float> values) {
  const Array& array = *observed.array;
  const bool present = observed.is_present(0, row);
  std::ranges::fill(values, present ? 0 : NAN);
  if (!present) return;
  if (array.sparse) {
    for (std::int64_t at = array.sparse->offsets[row]; at < array.sparse->offsets[row + 1]; ++at)
      values[array.sparse->columns[at]] = array.sparse->values[at];
  } else {
    std::copy_n(array.dense.data() + (row * observed.columns), observed.columns, values.begin());
  }
  for (const std::int64_t hole : observed.holes(row)) values[hole - (row * observed.columns)] = NAN;
  if (array.missing.present.empty() || array.missing.present[1].empty()) return;
  for (std::int64_t column = 0; column < observed.columns; ++column) {
    if (array.missing.present[1][column] == 0) values[column] = NAN;
  }
}

}  // namespace famc
