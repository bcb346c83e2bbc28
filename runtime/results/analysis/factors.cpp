#include "runtime/results/analysis/factors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "compiler/structure/symmetry.hpp"
#include "runtime/results/analysis/measured_factors.hpp"

namespace famc {
namespace {

template <class Values>
void reorder(Values& values, const std::vector<int>& order, std::int64_t step = 1) {
  const Values before = values;
  const std::int64_t block = std::ssize(order) * step;
  for (std::int64_t first = 0; first < std::ssize(values); first += block) {
    for (std::int64_t k = 0; k < std::ssize(order); ++k) {
      for (std::int64_t i = 0; i < step; ++i)
        values[first + (k * step) + i] = before[first + (order[k] * step) + i];
    }
  }
}

/// The distance between neighbours along the axis number `place`.
std::int64_t step_along(const Graph& graph, const std::vector<Axis>& axes, std::size_t place) {
  std::int64_t step = 1;
  for (std::size_t later = place + 1; later < axes.size(); ++later) step *= graph.size(axes[later]);
  return step;
}

void reorder_variables(const Model& model, Axis axis, const std::vector<int>& order, Posterior& posterior) {
  const Graph& graph = *model.graph;
  for (std::size_t index = 0; index < posterior.size(); ++index) {
    for (const Part part : parts_of(model.variables[index])) {
      const std::vector<Axis> axes = axes_of(model.variables[index], part);
      for (std::size_t place = 0; place < axes.size(); ++place) {
        if (graph.original(axes[place]) == axis)
          reorder(posterior[index][part], order, step_along(graph, axes, place));
      }
    }
  }
}

void reorder_measurements(MeasuredFactors& measured, const std::vector<int>& order) {
  reorder(measured.table.active, order);
  for (ViewSummary& view : measured.table.views) {
    reorder(view.overall.per_factor, order);
    for (VarianceExplained& group : view.per_group) reorder(group.per_factor, order);
  }
  reorder(measured.signs, order);
  reorder(measured.correlations, order);
  reorder(measured.correlations, order, std::ssize(order));
  for (std::vector<double>& view : measured.size_correlations) reorder(view, order);
}

/// Active factors first, each kind by its variance explained summed over all the views along `axis`.
std::vector<int> sorted_order(const Graph& graph, Axis axis, const std::vector<MeasuredFactors>& all) {
  std::vector<std::pair<bool, double>> keys(graph.size(axis));
  for (const MeasuredFactors& measured : all) {
    if (graph.original(measured.set.factor) != axis) continue;
    for (std::size_t k = 0; k < keys.size(); ++k) {
      keys[k].first = keys[k].first || measured.table.active[k];
      for (const ViewSummary& view : measured.table.views) {
        const double share = view.overall.per_factor[k];
        keys[k].second += std::isfinite(share) ? share : 0;
      }
    }
  }
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int k) { return keys[k]; });
  return order;
}

void fix_signs(Model& model, MeasuredFactors& measured, Posterior& posterior) {
  const std::vector<int> negated = sign_symmetry(model, measured.set);
  if (negated.empty()) return;
  const std::vector<float>& signs = measured.signs;
  const std::int64_t factors = std::ssize(signs);
  for (const int index : negated) {
    const Variable& variable = model.variables[index];
    const auto place = std::ranges::find(variable.axes, measured.set.factor) - variable.axes.begin();
    const std::int64_t step = step_along(*model.graph, variable.axes, place);
    std::vector<float>& location = posterior[index][Location];
    for (std::int64_t first = 0; first < std::ssize(location); first += factors * step) {
      for (std::int64_t k = 0; k < factors; ++k) {
        for (std::int64_t i = 0; i < step; ++i) location[first + (k * step) + i] *= signs[k];
      }
    }
    std::vector<float>& mixing = posterior[index][Mixing];
    for (std::int64_t i = 0; variable.joint == measured.set.factor && i < std::ssize(mixing); ++i)
      mixing[i] *= signs[i / factors] * signs[i % factors];
  }
  for (std::int64_t k = 0; k < factors; ++k) {
    for (std::int64_t other = 0; other < factors; ++other)
      measured.correlations[(k * factors) + other] *= signs[k] * signs[other];
    for (std::vector<double>& view : measured.size_correlations) {
      if (!view.empty()) view[k] *= signs[k];
    }
  }
}

FactorSummary summary_of(const Model& model, const std::vector<MeasuredFactors>& all) {
  FactorSummary summary;
  for (const MeasuredFactors& measured : all) {
    summary.tables.push_back(measured.table);
    for (const std::string& notice : notices_for(model, measured)) {
      if (std::ranges::count(summary.notices, notice) == 0) summary.notices.push_back(notice);
    }
  }
  return summary;
}

}  // namespace

FactorSummary summarise_factors(Model& model, const Dataset& data, const Posterior& posterior) {
  return summary_of(model, measure_factors(model, data, posterior));
}

FactorSummary arrange_factors(Model& model, const Dataset& data, Posterior& posterior) {
  const Graph& graph = *model.graph;
  std::vector<MeasuredFactors> all = measure_factors(model, data, posterior);
  std::set<Axis> axes;
  for (MeasuredFactors& measured : all) {
    fix_signs(model, measured, posterior);
    axes.insert(graph.original(measured.set.factor));
  }
  for (const Axis axis : axes) {
    if (!can_reorder(model, axis)) continue;
    const std::vector<int> order = sorted_order(graph, axis, all);
    reorder_variables(model, axis, order, posterior);
    for (MeasuredFactors& measured : all) {
      if (graph.original(measured.set.factor) == axis) reorder_measurements(measured, order);
    }
  }
  return summary_of(model, all);
}

}  // namespace famc
