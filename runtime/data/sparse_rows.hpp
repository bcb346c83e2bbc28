#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/dataset.hpp"

namespace famc {

/// Below this many entries, waking other threads costs more than it saves.
inline constexpr std::size_t parallel_threshold = std::size_t{1} << 18U;

/// What is wrong with the offsets of compressed rows that came from a file, beside lists of these lengths.
std::optional<std::string> find_fault_in_offsets(const std::vector<std::int64_t>& offsets, std::size_t rows,
                                                 std::size_t indices, std::size_t entries);
/// What is wrong with their indices, if any lies outside so many columns.
std::optional<std::string> find_fault_in_indices(std::span<const std::int32_t> indices, std::size_t columns);

/// Sorts each row, adds up entries in the same place as SciPy does, and drops zeros.
void tidy(SparseRows& matrix);

/// Compresses entries that come in any order.
SparseRows from_entries(std::size_t row_count, const std::vector<std::int32_t>& rows,
                        std::vector<std::int32_t> columns, std::vector<float> values);

/// Appends the rows of a dense block.
void append_rows(SparseRows& matrix, std::span<const float> dense, std::size_t columns);

/// Moves each entry to `places[column]`, and drops it where that is negative.
void move_columns(SparseRows& matrix, const std::vector<std::int32_t>& places);

/// Some rows, in any order. A negative one is empty.
SparseRows pick_rows(const SparseRows& matrix, std::span<const std::int64_t> rows);

SparseRows transposed(const SparseRows& matrix, std::size_t columns);
std::vector<float> transposed(std::span<const float> matrix, std::size_t rows, std::size_t columns);
std::vector<float> to_dense(const SparseRows& matrix, std::size_t columns);

}  // namespace famc
