#include "runtime/results/analysis/twins.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/batching/samples.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// Adds each non-zero of an array to the key of its position on the axis number `side`.
void add_to_keys(const Array& array, const std::vector<std::int64_t>& shape, std::size_t side,
                 std::uint64_t salt, std::vector<std::uint64_t>& keys) {
  const std::int64_t inner = std::reduce(shape.begin() + static_cast<std::ptrdiff_t>(side) + 1, shape.end(),
                                         std::int64_t{1}, std::multiplies());
  const auto add = [&](std::int64_t at, float value) {
    const std::int64_t k = at / inner % shape[side];
    if (value != 0)
      keys[k] += mix_keys(mix_keys(salt, at - (k * inner)), std::bit_cast<std::uint32_t>(value));
  };
  for (std::int64_t at = 0; at < std::ssize(array.dense); ++at) add(at, array.dense[at]);
  if (!array.sparse) return;
  const SparseRows& rows = *array.sparse;
  for (std::int64_t row = 0; row + 1 < std::ssize(rows.offsets); ++row) {
    for (std::int64_t at = rows.offsets[row]; at < rows.offsets[row + 1]; ++at)
      add((row * shape[1]) + rows.columns[at], rows.values[at]);
  }
}

}  // namespace

std::vector<std::string> find_twins(const Model& model, const Dataset& data, Axis factor) {
  const Graph& graph = *model.graph;
  std::vector<std::uint64_t> keys(graph.size(factor));
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::vector<Axis>& axes = model.inputs[i].axes;
    const std::size_t side = side_of(graph, axes, graph.original(factor));
    if (!model.inputs[i].used || side == axes.size()) continue;
    if (data.arrays[i].streamed || !data.arrays[i].codes.empty()) return {};
    add_to_keys(data.arrays[i], sizes_of(graph, axes), side, i, keys);
  }
  std::vector<std::string> twins;
  for (std::size_t k = 0; k < keys.size(); ++k) {
    if (keys[k] != 0 && std::ranges::count(keys, keys[k]) > 1)
      twins.push_back(data.labels[graph.original(factor)][k]);
  }
  return twins;
}

}  // namespace famc
