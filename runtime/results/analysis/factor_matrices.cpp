#include "runtime/results/analysis/factor_matrices.hpp"

#include <algorithm>

#include "runtime/results/analysis/measured_factors.hpp"

namespace famc {
namespace {

NamedSide name_side(const Model& model, const Dataset& data, const Side& side, Axis factor,
                    const std::shared_ptr<const Response>& response) {
  const auto named = std::ranges::find(model.quantities, side.value, &Quantity::value);
  return {.name = named == model.quantities.end() ? "" : named->name,
          .axis = side.axis,
          .labels = data.labels[model.graph->original(side.axis)],
          .mean = {side.value, {side.axis, factor}, Statistic::Mean},
          .sd = {side.value, {side.axis, factor}, Statistic::Sd, response}};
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

std::vector<FactorMatrices> factor_matrices(
    Model& model, const Dataset& data, const Posterior& posterior,
    const std::function<std::shared_ptr<const Response>()>& response) {
  std::vector<FactorMatrices> all;
  std::vector<Request> requests;
  for (const MeasuredFactors& measured : measure_factors(model, data, posterior)) {
    const FactorSet& set = measured.set;
    const std::shared_ptr<const Response> correction = response ? response() : nullptr;
    all.push_back({.set = set,
                   .table = measured.table,
                   .scores = name_side(model, data, set.scores, set.factor, correction),
                   .notices = notices_for(model, measured),
                   .measured_samples = measured.measured_samples});
    for (const FactorView& view : set.views) {
      const Observation& observation = model.observations[view.observation];
      const NamedSide loadings = name_side(model, data, view.loadings, set.factor, correction);
      all.back().views.push_back(
          {view_name(model, observation.name), underlying_support(observation), loadings});
      requests.insert(requests.end(), {loadings.mean, loadings.sd});
    }
  }
  if (all.empty()) return all;

  std::vector<std::vector<float>> summaries = summarise(model, data, posterior, requests);
  auto next = summaries.begin();
  for (FactorMatrices& matrices : all) {
    for (ViewMatrices& view : matrices.views) {
      view.means = std::move(*next++);
      view.sds = std::move(*next++);
    }
  }
  return all;
}

std::vector<std::vector<float>> summarise_rows(Model& model, const Dataset& data, const Posterior& posterior,
                                               const std::vector<Request>& requests,
                                               const std::vector<std::size_t>& rows) {
  const auto width = static_cast<std::size_t>(model.graph->size(requests.at(0).axes.at(1)));
  std::vector<std::vector<float>> kept(requests.size());
  auto next = rows.begin();
  const auto keep = [&](std::size_t first, const std::vector<std::vector<float>>& found) {
    for (; next != rows.end() && (*next - first) * width < found[0].size(); ++next) {
      for (std::size_t i = 0; i < kept.size(); ++i)
        std::copy_n(&found[i][(*next - first) * width], width, std::back_inserter(kept[i]));
    }
  };
  summarise_by_rows(model, data, posterior, requests, keep);
  return kept;
}

}  // namespace famc
