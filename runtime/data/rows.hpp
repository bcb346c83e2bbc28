#pragma once

// Some of a data set's rows, wherever they are kept.

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

using RowList = std::span<const std::int64_t>;

/// 0, 1, 2, ...
std::vector<std::int64_t> first_rows(std::int64_t count);

/// The entries of a row-major array at `rows` of its axis number `side`.
std::vector<float> take_rows(std::span<const float> entries, const std::vector<std::int64_t>& shape,
                             std::size_t side, RowList rows);

/// The same of an input, in memory and in the same kind of storage. `rows` never decrease, but may repeat.
Array take_rows(const Array& array, const std::vector<std::int64_t>& shape, std::size_t side, RowList rows);

/// The reverse of `take_rows`, for `rows` that are the places from `skipped` on of a block `length` long.
void put_rows(std::span<const float> block, std::int64_t length, std::int64_t skipped, RowList rows,
              const std::vector<std::int64_t>& shape, std::size_t side, std::span<float> entries);

std::vector<std::int64_t> sizes_of(const Graph& graph, const std::vector<Axis>& axes);

/// The first of `rows` samples that belongs to a rank, of so many. Each rank has a run of them.
inline std::int64_t first_row_of(int rank, int ranks, std::int64_t rows) { return rows * rank / ranks; }

bool is_streamed(const Dataset& data);

/// Reads all that is streamed.
Dataset in_memory(const Model& model, const Dataset& data);

}  // namespace famc
