#include "runtime/engine/device/arrays.hpp"

#include <array>

#include "compiler/error.hpp"
#include "compiler/kernel/layout.hpp"

namespace famc {
namespace {

/// Calls `move(row-major position, position in memory)` for each entry, in blocks that suit a transpose.
template <class Move>
void for_each_entry(const Graph& graph, const Tensor& tensor, Move move) {
  constexpr std::int64_t block = 32;
  const kernel::Layout layout = kernel::layout_of(graph, Axes(tensor.axes));
  const std::int64_t columns = tensor.axes.empty() ? 1 : graph.size(tensor.axes.back());
  const std::int64_t stride = tensor.axes.empty() ? 1 : layout.strides.at(tensor.axes.back());
  const std::int64_t rows = static_cast<std::int64_t>(graph.volume(Axes(tensor.axes))) / columns;
  const std::int64_t span = stride == 1 ? columns : block;
#pragma omp parallel for if (rows * columns > 65536)
  for (std::int64_t first_row = 0; first_row < rows; first_row += block) {
    const std::int64_t count = std::min(block, rows - first_row);
    std::array<std::int64_t, block> starts{};
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t rest = first_row + i;
      for (auto axis = std::ssize(tensor.axes) - 2; axis >= 0; --axis) {
        starts[i] += rest % graph.size(tensor.axes[axis]) * layout.strides.at(tensor.axes[axis]);
        rest /= graph.size(tensor.axes[axis]);
      }
    }
    for (std::int64_t first = 0; first < columns; first += span) {
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t last = std::min(columns, first + span);
        for (std::int64_t column = first; column < last; ++column)
          move((first_row + i) * columns + column, starts[i] + column * stride);
      }
    }
  }
}

}  // namespace

std::size_t bytes_of(const Graph& graph, int tensor) {
  return kernel::layout_of(graph, Axes(graph.tensors[tensor].axes)).floats * sizeof(float);
}

void lay_out(const Graph& graph, int tensor, std::span<const float> entries, float* memory) {
  require(static_cast<double>(entries.size()) == graph.volume(Axes(graph.tensors[tensor].axes)),
          "an array does not fit its tensor");
  for_each_entry(graph, graph.tensors[tensor],
                 [=](std::int64_t from, std::int64_t to) { memory[to] = entries[from]; });
}

std::vector<float> row_major(const Graph& graph, int tensor, const float* memory) {
  std::vector<float> entries(static_cast<std::size_t>(graph.volume(Axes(graph.tensors[tensor].axes))));
  for_each_entry(graph, graph.tensors[tensor],
                 [&](std::int64_t to, std::int64_t from) { entries[to] = memory[from]; });
  return entries;
}

}  // namespace famc
