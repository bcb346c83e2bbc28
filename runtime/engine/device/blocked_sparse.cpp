#include "runtime/engine/device/blocked_sparse.hpp"

#include <numeric>
#include <vector>

#include "compiler/kernel/layout.hpp"

namespace famc {

BlockedSparse block_sparse(const Graph& graph, const kernel::Buffer& buffer, const SparseRows& matrix) {
  const Axis second = graph.tensors[buffer.tensor].axes[1];
  const std::int64_t columns = graph.size(second);
  const bool transposed = buffer.row == second;
  const std::int64_t block = buffer.block;
  const std::int64_t rows = std::ssize(matrix.offsets) - 1;
  const std::int64_t lists =
      transposed ? kernel::ceil_div(rows, block) * columns : kernel::ceil_div(columns, block) * rows;
  const std::size_t room = matrix.values.size() + kernel::line_floats;
  BlockedSparse blocked{Block((lists + 2) * sizeof(std::int64_t)), Block(room * sizeof(std::int32_t)),
                        Block(room * sizeof(float))};

  std::vector<std::int64_t> column_lists(columns);
  for (std::int64_t column = 0; column < columns; ++column)
    column_lists[column] = transposed ? column : column / block * rows;
  // No two blocks of rows add to the same list, so they can be taken in parallel.
  const auto for_entries = [&](const auto& body) {
#pragma omp parallel for schedule(dynamic)
    for (std::int64_t first = 0; first < rows; first += block) {
      for (std::int64_t row = first; row < std::min(rows, first + block); ++row) {
        const std::int64_t row_list = transposed ? first / block * columns : row;
        for (std::int64_t entry = matrix.offsets[row]; entry < matrix.offsets[row + 1]; ++entry) {
          body(row_list + column_lists[matrix.columns[entry]], row, entry);
        }
      }
    }
  };
  // A counting sort: each list's cursor starts one place further on, and ends as the next list's start.
  auto* offsets = blocked.offsets.as<std::int64_t>();
  for_entries([&](std::int64_t list, std::int64_t, std::int64_t) { ++offsets[list + 2]; });
  std::partial_sum(offsets, offsets + lists + 2, offsets);
  for_entries([&](std::int64_t list, std::int64_t row, std::int64_t entry) {
    const std::int64_t place = offsets[list + 1]++;
    blocked.columns.as<std::int32_t>()[place] =
        transposed ? static_cast<std::int32_t>(row) : matrix.columns[entry];
    blocked.values.as<float>()[place] = matrix.values[entry];
  });
  return blocked;
}

std::size_t most_bytes(const Graph& graph, const kernel::Buffer& buffer) {
  const auto entries = static_cast<std::int64_t>(graph.volume(Axes(graph.tensors[buffer.tensor].axes)));
  const std::int64_t rows = graph.size(buffer.row);
  if (buffer.kind != kernel::Buffer::Kind::Offsets) return (entries + kernel::line_floats) * sizeof(float);
  return ((kernel::ceil_div(entries / rows, buffer.block) * rows) + 2) * sizeof(std::int64_t);
}

}  // namespace famc
