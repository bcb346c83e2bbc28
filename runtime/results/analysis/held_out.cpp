#include "runtime/results/analysis/held_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "runtime/data/labelled.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

constexpr double default_share = 0.1;
/// More would barely shrink a standard error, and would soon outweigh the non-zeros of sparse data.
constexpr double most_by_default = 5e5;

/// An axis in an order that its labels decide.
struct SortedAxis {
  Axis axis = no_axis;
  std::uint64_t signature = 0;
  std::vector<std::int32_t> places;
};

SortedAxis sort_axis(const Graph& graph, const Dataset& data, Axis axis) {
  const auto keys = label_keys(data.labels[graph.original(axis)], graph.size(axis));
  SortedAxis sorted{axis, std::accumulate(keys.begin(), keys.end(), std::uint64_t{0}),
                    std::vector<std::int32_t>(keys.size())};
  std::iota(sorted.places.begin(), sorted.places.end(), 0);
  std::ranges::sort(sorted.places, {}, [&](std::int32_t place) { return keys[place]; });
  return sorted;
}

/// Skips from one chosen entry to the next, so that the work does not grow with the whole matrix.
HiddenEntries choose(const Graph& graph, const Dataset& data, const Input& input, double share,
                     std::uint64_t key) {
  std::vector<SortedAxis> axes;
  axes.reserve(input.axes.size());
  for (const Axis axis : input.axes) axes.push_back(sort_axis(graph, data, axis));
  std::ranges::stable_sort(axes, {}, &SortedAxis::signature);
  for (const SortedAxis& axis : axes) key = mix_keys(key, axis.signature);

  HiddenEntries hidden;
  const double volume = graph.volume(Axes(input.axes));
  double position = -1;
  while (true) {
    const double uniform = static_cast<double>((mix_keys(key, hidden.values.size()) >> 11U) + 1) * 0x1p-53;
    position += 1 + std::floor(std::log(uniform) / std::log1p(-share));
    if (position >= volume) return hidden;
    auto rest = static_cast<std::size_t>(position);
    for (const SortedAxis& axis : axes) {
      hidden.places[axis.axis].push_back(axis.places[rest % axis.places.size()]);
      rest /= axis.places.size();
    }
    hidden.values.push_back(not_available);
  }
}

float take(SparseRows& matrix, std::int32_t row, std::int32_t column) {
  const auto* end = matrix.columns.begin() + matrix.offsets[row + 1];
  const auto* found = std::lower_bound(matrix.columns.begin() + matrix.offsets[row], end, column);
  if (found == end || *found != column) return 0;
  return std::exchange(matrix.values.own()[found - matrix.columns.begin()], 0.0F);
}

void remove_entries(const Graph& graph, const Input& input, HiddenEntries& hidden, Array& array) {
  const auto& present = array.missing.present;
  std::vector<std::int64_t>& holes = array.missing.holes;
  const auto old_holes = std::ssize(holes);
  for (std::size_t entry = 0; entry < hidden.values.size(); ++entry) {
    const auto place = [&](std::size_t side) { return hidden.places[input.axes[side]][entry]; };
    std::int64_t position = 0;
    bool absent = false;
    for (std::size_t side = 0; side < input.axes.size(); ++side) {
      position = (position * graph.size(input.axes[side])) + place(side);
      absent = absent || (!present.empty() && !present[side].empty() && present[side][place(side)] == 0);
    }
    if (absent || std::binary_search(holes.begin(), holes.begin() + old_holes, position)) continue;
    holes.push_back(position);
    hidden.values[entry] = array.sparse ? take(*array.sparse, place(0), place(1))
                                        : std::exchange(array.dense.own()[position], 0.0F);
  }
  std::ranges::sort(holes);
}

/// The storage decides the rounding, so it too must follow from the entries that are left.
void store_by_density(Array& array, std::size_t rows, std::size_t columns) {
  if (array.sparse) {
    tidy(*array.sparse);
    return;
  }
  const auto zeros = static_cast<double>(std::ranges::count(array.dense, 0.0F));
  const auto entries = static_cast<double>(rows * columns);
  if (!prefers_sparse(entries, entries - zeros)) return;
  append_rows(array.sparse.emplace(), std::exchange(array.dense, {}), columns);
}

}  // namespace

std::vector<int> inputs_read_entrywise(const Model& model, Node node, const Axes& axes) {
  std::set<Node> reached{node};
  const std::vector<Node> nodes = reachable({node});
  for (const Node user : std::views::reverse(nodes)) {
    if (reached.contains(user) && is_elementwise(user->op))
      reached.insert(user->operands.begin(), user->operands.end());
  }
  std::vector<int> inputs;
  for (int index = 0; index < std::ssize(model.inputs); ++index) {
    const Input& input = model.inputs[index];
    if (!input.seen) continue;
    const bool is_read = reached.contains(input.values) || reached.contains(input.seen);
    if (is_read && !axes.empty() && Axes(input.axes) == axes) inputs.push_back(index);
  }
  return inputs;
}

HeldOut hold_out(const Model& model, Dataset& data, std::optional<double> share, std::uint64_t seed) {
  const Graph& graph = *model.graph;
  HeldOut held;
  for (const Observation& observation : model.observations) {
    const Axes axes(observation.axes);
    const double chosen = share.value_or(std::min(default_share, most_by_default / graph.volume(axes)));
    for (const int index : inputs_read_entrywise(model, observation.value, axes)) {
      if (held.contains(index)) continue;
      const Input& input = model.inputs[index];
      Array& array = data.arrays[index];
      remove_entries(graph, input, held[index] = choose(graph, data, input, chosen, seed), array);
      if (axes.size() == 2) store_by_density(array, graph.size(input.axes[0]), graph.size(input.axes[1]));
    }
  }
  return held;
}

}  // namespace famc
