#include "runtime/decompose/observed.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/graph/interpreter.hpp"
#include "runtime/decompose/evaluate.hpp"

namespace famc {
namespace {

SparseRows transpose(const SparseRows& source, std::int64_t columns) {
  SparseRows result{std::vector<std::int64_t>(columns + 1), std::vector<std::int32_t>(source.columns.size()),
                    std::vector<float>(source.values.size())};
  for (const std::int32_t column : source.columns) ++result.offsets[column + 1];
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  std::vector<std::int64_t> next = result.offsets;
  for (std::int32_t row = 0; row + 1 < std::ssize(source.offsets); ++row) {
    for (std::int64_t at = source.offsets[row]; at < source.offsets[row + 1]; ++at) {
      const std::int64_t place = next[source.columns[at]]++;
      result.columns[place] = row;
      result.values[place] = source.values[at];
    }
  }
  return result;
}

/// `source` has `rows` rows of `columns` entries.
Array transpose(const Array& source, std::int64_t rows, std::int64_t columns) {
  Array result;
  const auto moved = [&](std::int64_t at) { return (at % columns * rows) + (at / columns); };
  if (source.sparse) result.sparse = transpose(*source.sparse, columns);
  result.dense.resize(source.dense.size());
  for (std::int64_t at = 0; at < std::ssize(source.dense); ++at) result.dense[moved(at)] = source.dense[at];
  result.missing.present.assign(source.missing.present.rbegin(), source.missing.present.rend());
  for (const std::int64_t at : source.missing.holes) result.missing.holes.push_back(moved(at));
  std::ranges::sort(result.missing.holes);
  return result;
}

/// The input of which `value` is a function entry by entry, with constants alone beside it; else -1.
int sole_input(const Model& model, Node value) {
  const std::vector<Node> nodes = reachable({value});
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    const Input& input = model.inputs[index];
    const bool suffices = std::ranges::all_of(nodes, [&](Node node) {
      return node == input.values || node == input.seen || node->op == Op::Constant ||
             is_elementwise(node->op);
    });
    if (suffices && input.values->axes == value->axes && input.label_axis == no_axis) return index;
  }
  return -1;
}

/// `function` of the leaf `argument` at each of `entries`.
std::vector<float> map_entries(Node function, Node argument, const std::vector<float>& entries) {
  const std::vector<Node> nodes = reachable({function});
  std::vector<std::vector<std::int64_t>> places(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const Node operand : nodes[i]->operands) {
      places[i].push_back(std::ranges::find(nodes, operand) - nodes.begin());
    }
  }
  std::vector<float> result(entries.size());
  std::vector<double> values(nodes.size());
  std::vector<double> operands;
#pragma omp parallel for firstprivate(values, operands)
  for (std::size_t at = 0; at < entries.size(); ++at) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      operands.clear();
      for (const std::int64_t place : places[i]) operands.push_back(values[place]);
      if (operands.empty()) {
        values[i] = nodes[i] == argument ? entries[at] : nodes[i]->value;
      } else {
        values[i] = evaluate_entry(nodes[i]->op, operands, nodes[i]->value);
      }
    }
    result[at] = static_cast<float>(values.back());
  }
  return result;
}

/// The observed values without a dense copy: an input itself, or a function of a sparse one that keeps its
/// zeros. Null for anything else.
std::shared_ptr<const Array> from_input(Model& model, const Dataset& data, Node value, int index) {
  const Input& input = model.inputs[index];
  const Array& array = data.arrays[index];
  const Node function = input.seen ? substitute(value, {{input.seen, model.graph->constant(1)}}) : value;
  if (function == input.values) return {std::shared_ptr<const Array>(), &array};
  if (!array.sparse || map_entries(function, input.values, {0}).front() != 0) return nullptr;
  auto mapped = std::make_shared<Array>(array);
  mapped->sparse = SparseRows{array.sparse->offsets, array.sparse->columns,
                              map_entries(function, input.values, array.sparse->values)};
  return mapped;
}

Array from_graph(Model& model, const Dataset& data, const Observation& observation, Axis rows, Axis columns) {
  auto results =
      evaluate(model, data, {}, {{observation.value, {rows, columns}}, {observation.seen, {rows, columns}}});
  Array array;
  array.dense = std::move(results[0]);
  for (std::int64_t at = 0; at < std::ssize(array.dense); ++at) {
    if (results[1][at] != 0 && std::isfinite(array.dense[at])) continue;
    array.dense[at] = 0;
    array.missing.holes.push_back(at);
  }
  return array;
}

}  // namespace

bool Observed::is_present(int side, std::int64_t position) const {
  const auto& present = array->missing.present;
  return present.empty() || present[side].empty() || present[side][position] != 0;
}

std::span<const std::int64_t> Observed::holes(std::int64_t row) const {
  const std::vector<std::int64_t>& all = array->missing.holes;
  return {std::ranges::lower_bound(all, row * columns), std::ranges::lower_bound(all, (row + 1) * columns)};
}

std::vector<double> Observed::row_totals() const {
  std::int64_t present = 0;
  for (std::int64_t column = 0; column < columns; ++column) present += is_present(1, column) ? 1 : 0;
  const std::optional<SparseRows>& sparse = array->sparse;
  const float* values = sparse ? sparse->values.data() : array->dense.data();
  const auto offset = [&](std::int64_t row) { return sparse ? sparse->offsets[row] : row * columns; };
  std::vector<double> totals(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto seen = static_cast<double>(std::max<std::int64_t>(present - std::ssize(holes(row)), 1));
    totals[row] = std::accumulate(values + offset(row), values + offset(row + 1), 0.0) *
                  static_cast<double>(present) / seen;
  }
  return totals;
}

Observed observed_matrix(Model& model, const Dataset& data, const FactorView& view, Axis rows) {
  const Observation& observation = model.observations[view.observation];
  Observed observed{model.graph->size(rows), model.graph->size(view.loadings.axis), nullptr};
  const int index = sole_input(model, observation.value);
  if (index >= 0) observed.array = from_input(model, data, observation.value, index);
  if (!observed.array) {
    observed.array = std::make_shared<Array>(from_graph(model, data, observation, rows, view.loadings.axis));
  } else if (model.inputs[index].axes.front() != rows) {
    observed.array = std::make_shared<Array>(transpose(*observed.array, observed.columns, observed.rows));
  }
  return observed;
}

std::vector<std::vector<std::int64_t>> rows_by_group(const Observed& observed, const Model& model,
                                                     const Dataset& data, int groups) {
  std::vector<std::vector<std::int64_t>> rows(
      groups < 0 ? 1 : model.graph->size(model.inputs[groups].label_axis));
  for (std::int64_t row = 0; row < observed.rows; ++row) {
    if (observed.is_present(0, row)) rows[groups < 0 ? 0 : data.arrays[groups].codes[row]].push_back(row);
  }
  return rows;
}

int usable_groups(const Model& model, const FactorView& view) {
  if (view.groups < 0) return -1;
  const Input& labels = model.inputs[view.groups];
  return 3 * model.graph->size(labels.label_axis) <= model.graph->size(labels.axes.front()) ? view.groups
                                                                                            : -1;
}

}  // namespace famc
