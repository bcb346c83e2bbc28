#include "runtime/infer/decompose/observed.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "compiler/graph/interpreter.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/engine/summaries/evaluate.hpp"

namespace famc {
namespace {

/// `source` has `rows` rows of `columns` entries.
Array transpose(const Array& source, std::int64_t rows, std::int64_t columns) {
  Array result;
  const auto moved = [&](std::int64_t at) { return (at % columns * rows) + (at / columns); };
  if (source.sparse) result.sparse = transposed(*source.sparse, columns);
  if (!source.sparse) result.dense = transposed(source.dense, rows, columns);
  result.missing.present.assign(source.missing.present.rbegin(), source.missing.present.rend());
  for (const std::int64_t at : source.missing.holes) result.missing.holes.push_back(moved(at));
  std::ranges::sort(result.missing.holes);
  return result;
}

/// A matrix that is computed entry by entry from one input.
struct Entrywise {
  int input = -1;
  std::vector<Node> steps;    ///< the elementwise operations over both axes, operands first
  std::vector<Node> margins;  ///< their operands that lack an axis, such as each row's total
};

std::optional<Entrywise> as_entrywise(const Model& model, Node value) {
  if (value->axes.size() > 2) return std::nullopt;
  Entrywise found;
  std::set<Node> needed{value};
  const std::vector<Node> nodes = reachable({value});
  for (const Node node : nodes | std::views::reverse) {
    if (!needed.contains(node)) continue;
    if (node->axes != value->axes) {
      found.margins.push_back(node);
    } else if (is_elementwise(node->op)) {
      found.steps.insert(found.steps.begin(), node);
      needed.insert(node->operands.begin(), node->operands.end());
    } else {
      const auto input = std::ranges::find_if(model.inputs, [&](const Input& candidate) {
        return candidate.label_axis == no_axis && (candidate.values == node || candidate.seen == node);
      });
      const auto index = static_cast<int>(input - model.inputs.begin());
      if (input == model.inputs.end() || (found.input >= 0 && found.input != index)) return std::nullopt;
      found.input = index;
    }
  }
  return found.input >= 0 ? std::optional(found) : std::nullopt;
}

/// `value` at an entry that is present and that holds `entry`, which may be the input itself.
Node at_entry(const Entrywise& function, const Input& input, Node value, Node entry) {
  std::map<Node, Node> images{{input.values, entry}};
  if (input.seen) images[input.seen] = value.graph().constant(1);
  for (const Node margin : function.margins) images[margin] = margin;
  for (const Node step : function.steps) {
    std::vector<Node> operands;
    for (const Node operand : step->operands) operands.push_back(images.at(operand));
    const auto zero = std::ranges::find_if(operands, [](Node operand) { return operand->is(0); });
    images[step] = step->op == Op::Mul && zero != operands.end() ? *zero : rebuild(step, operands);
  }
  return images.at(value);
}

/// The function at each non-zero of its input.
std::vector<float> map_non_zeros(Model& model, const Dataset& data, const Entrywise& function) {
  const Input& input = model.inputs[function.input];
  const SparseRows& source = *data.arrays[function.input].sparse;
  // Each node has a slot: the input's entry, its mask, the margins, then the steps.
  std::vector<Node> slots{input.values, input.seen};
  std::vector<Request> requests;
  for (const Node margin : function.margins) {
    slots.push_back(margin);
    requests.push_back({margin, {input.axes[margin->axes.has(input.axes[0]) ? 0 : 1]}});
  }
  const auto margins = evaluate(model, data, {}, requests);
  std::vector<std::vector<std::int64_t>> places;
  for (const Node step : function.steps) {
    slots.push_back(step);
    auto& own = places.emplace_back();
    for (const Node operand : step->operands)
      own.push_back(std::ranges::find(slots, operand) - slots.begin());
  }

  std::vector<float> result(source.values.size());
  std::vector<double> values(slots.size(), 1);
#pragma omp parallel for schedule(dynamic, 64) firstprivate(values)
  for (std::size_t row = 0; row < source.offsets.size() - 1; ++row) {
    for (std::int64_t at = source.offsets[row]; at < source.offsets[row + 1]; ++at) {
      values[0] = source.values[at];
      std::size_t slot = 2;
      for (std::size_t i = 0; i < margins.size(); ++i) {
        values[slot++] = margins[i][requests[i].axes[0] == input.axes[0] ? row : source.columns[at]];
      }
      for (std::size_t i = 0; i < places.size(); ++i) {
        std::array<double, 3> operands{};
        for (std::size_t j = 0; j < places[i].size(); ++j) operands[j] = values[places[i][j]];
        values[slot++] = evaluate_entry(function.steps[i]->op, operands, function.steps[i]->value);
      }
      result[at] = static_cast<float>(values.back());
    }
  }
  return result;
}

Array from_graph(Model& model, const Dataset& data, const Observation& observation, Axis rows,
                 std::vector<Axis> axes) {
  axes.insert(axes.begin(), rows);
  auto results = evaluate(model, data, {}, {{observation.value, axes}, {observation.seen, axes}});
  Array array;
  array.dense = std::move(results[0]);
  for (std::int64_t at = 0; at < std::ssize(array.dense); ++at) {
    if (results[1][at] != 0 && std::isfinite(array.dense[at])) continue;
    array.dense.own()[at] = 0;
    array.missing.holes.push_back(at);
  }
  return array;
}

}  // namespace

bool Observed::is_present(int side, std::int64_t position) const {
  const auto& present = array.missing.present;
  return present.empty() || present[side].empty() || present[side][position] != 0;
}

std::span<const std::int64_t> Observed::holes(std::int64_t row) const {
  const std::vector<std::int64_t>& all = array.missing.holes;
  return {std::ranges::lower_bound(all, row * columns), std::ranges::lower_bound(all, (row + 1) * columns)};
}

Observed observed_matrix(Model& model, const Dataset& data, const FactorView& view, Axis rows) {
  const Observation& observation = model.observations[view.observation];
  Observed observed{model.graph->size(rows),
                    static_cast<std::int64_t>(model.graph->volume(Axes(view.columns())))};
  const std::optional<Entrywise> function = as_entrywise(model, observation.value);
  const Input* input = function ? &model.inputs[function->input] : nullptr;
  const bool is_input =
      input != nullptr && at_entry(*function, *input, observation.value, input->values) == input->values;
  if (!function || !(is_input || stays_sparse(model, data, view))) {
    observed.array = from_graph(model, data, observation, rows, view.columns());
    return observed;
  }
  observed.array = data.arrays[function->input];
  if (!is_input && observed.array.sparse)
    observed.array.sparse->values = map_non_zeros(model, data, *function);
  if (input->axes.front() != rows)
    observed.array = transpose(observed.array, observed.columns, observed.rows);
  return observed;
}

bool stays_sparse(const Model& model, const Dataset& data, const FactorView& view) {
  const Node value = model.observations[view.observation].value;
  const std::optional<Entrywise> function = as_entrywise(model, value);
  if (!function) return false;
  const Array& array = data.arrays[function->input];
  return (array.streamed ? array.streamed->is_sparse : array.sparse.has_value()) &&
         at_entry(*function, model.inputs[function->input], value, model.graph->constant(0))->is(0);
}

int usable_groups(const Model& model, const FactorView& view) {
  if (view.groups < 0) return -1;
  const Input& labels = model.inputs[view.groups];
  return 3 * model.graph->size(labels.label_axis) <= model.graph->size(labels.axes.front()) ? view.groups
                                                                                            : -1;
}

}  // namespace famc
