#include "runtime/data/rows.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/sparse_rows.hpp"

namespace famc {
namespace {

/// An array as three axes, with the one that rows are taken from in the middle.
struct Cut {
  Cut(const std::vector<std::int64_t>& shape, std::size_t side) : length(shape[side]) {
    for (std::size_t i = 0; i < shape.size(); ++i) (i < side ? outer : inner) *= i == side ? 1 : shape[i];
  }

  std::int64_t outer = 1;
  std::int64_t length;
  std::int64_t inner = 1;
};

template <class Value>
std::vector<Value> take(std::span<const Value> entries, const Cut& cut, RowList rows) {
  const std::int64_t count = entries.empty() ? 0 : cut.outer * std::ssize(rows);
  std::vector<Value> taken(count * cut.inner);
#pragma omp parallel for if (taken.size() > parallel_threshold)
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t from = (i / std::ssize(rows) * cut.length) + rows[i % std::ssize(rows)];
    std::copy_n(&entries[from * cut.inner], cut.inner, &taken[i * cut.inner]);
  }
  return taken;
}

SparseRows take_sparse_columns(const SparseRows& matrix, RowList columns) {
  SparseRows taken{.offsets = {0}};
  for (std::size_t row = 0; row + 1 < matrix.offsets.size(); ++row) {
    auto next = matrix.columns.begin() + matrix.offsets[row];
    const auto end = matrix.columns.begin() + matrix.offsets[row + 1];
    for (std::size_t i = 0; i < columns.size() && next != end; ++i) {
      if (*next < columns[i]) next = std::lower_bound(next, end, columns[i]);
      if (next == end || *next != columns[i]) continue;
      taken.columns.own().push_back(static_cast<std::int32_t>(i));
      taken.values.own().push_back(matrix.values[next - matrix.columns.begin()]);
    }
    taken.offsets.push_back(std::ssize(taken.values));
  }
  return taken;
}

std::vector<std::int64_t> take_holes(const std::vector<std::int64_t>& holes, const Cut& cut, RowList rows) {
  std::vector<std::int64_t> taken;
  auto next = holes.begin();
  for (std::int64_t i = 0; i < cut.outer * std::ssize(rows) && next != holes.end(); ++i) {
    const std::int64_t first = ((i / std::ssize(rows) * cut.length) + rows[i % std::ssize(rows)]) * cut.inner;
    if (*next < first) next = std::lower_bound(next, holes.end(), first);
    for (auto hole = next; hole != holes.end() && *hole < first + cut.inner; ++hole)
      taken.push_back(*hole - first + (i * cut.inner));
  }
  return taken;
}

}  // namespace

std::vector<float> take_rows(std::span<const float> entries, const std::vector<std::int64_t>& shape,
                             std::size_t side, RowList rows) {
  return take(entries, Cut(shape, side), rows);
}

Array take_rows(const Array& array, const std::vector<std::int64_t>& shape, std::size_t side, RowList rows) {
  require(!array.streamed || side == 0, "a streamed matrix is read by its rows");
  const Cut cut(shape, side);
  Array taken = array.streamed ? array.streamed->source->read(rows)
                               : Array{.dense = take<float>(array.dense, cut, rows),
                                       .codes = take<std::int32_t>(array.codes, cut, rows)};
  if (array.sparse) taken.sparse = (side == 0 ? pick_rows : take_sparse_columns)(*array.sparse, rows);
  for (const std::vector<std::uint8_t>& present : array.missing.present) {
    const bool is_cut = taken.missing.present.size() == side;
    taken.missing.present.push_back(is_cut ? take<std::uint8_t>(present, Cut({cut.length}, 0), rows)
                                           : present);
  }
  taken.missing.holes = take_holes(array.missing.holes, cut, rows);
  return taken;
}

void put_rows(std::span<const float> block, std::int64_t length, std::int64_t skipped, RowList rows,
              const std::vector<std::int64_t>& shape, std::size_t side, std::span<float> entries) {
  const Cut cut(shape, side);
  for (std::int64_t outer = 0; outer < cut.outer; ++outer) {
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      std::copy_n(&block[((outer * length) + skipped + i) * cut.inner], cut.inner,
                  &entries[((outer * cut.length) + rows[i]) * cut.inner]);
    }
  }
}

std::vector<std::int64_t> first_rows(std::int64_t count) {
  std::vector<std::int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

std::vector<std::int64_t> sizes_of(const Graph& graph, const std::vector<Axis>& axes) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(axes.size());
  for (const Axis axis : axes) sizes.push_back(graph.size(axis));
  return sizes;
}

bool is_streamed(const Dataset& data) {
  return std::ranges::any_of(data.arrays, [](const Array& array) { return array.streamed.has_value(); });
}

Dataset in_memory(const Model& model, const Dataset& data) {
  Dataset whole = data;
  for (std::size_t i = 0; i < data.arrays.size(); ++i) {
    if (!data.arrays[i].streamed) continue;
    const std::vector<std::int64_t> shape = sizes_of(*model.graph, model.inputs[i].axes);
    share(whole.arrays[i] = take_rows(data.arrays[i], shape, 0, first_rows(shape[0])));
  }
  return whole;
}

}  // namespace famc
