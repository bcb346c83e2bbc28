#include "runtime/data/sparse_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/data/allocate.hpp"

namespace famc {
namespace {

std::size_t row_count(const SparseRows& matrix) { return matrix.offsets.size() - 1; }

bool is_tidy(const SparseRows& matrix) {
  const std::size_t rows = row_count(matrix);
  const std::int32_t* columns = matrix.columns.data();
  const float* values = matrix.values.data();
  int faults = 0;
#pragma omp parallel for reduction(| : faults) if (matrix.values.size() > parallel_threshold)
  for (std::size_t row = 0; row < rows; ++row) {
    const std::int64_t begin = matrix.offsets[row];
    const std::int64_t end = matrix.offsets[row + 1];
    if (begin < end) faults |= static_cast<int>(values[begin] == 0);
#pragma omp simd reduction(| : faults)
    for (std::int64_t i = begin + 1; i < end; ++i)
      faults |= static_cast<int>(columns[i] <= columns[i - 1]) | static_cast<int>(values[i] == 0);
  }
  return faults == 0;
}

void sort_rows(SparseRows& matrix) {
  const std::size_t rows = row_count(matrix);
  std::int32_t* columns = matrix.columns.own().data();
  float* values = matrix.values.own().data();
#pragma omp parallel if (matrix.values.size() > parallel_threshold)
  {
    std::vector<std::pair<std::int32_t, float>> entries;
#pragma omp for schedule(dynamic, 64)
    for (std::size_t row = 0; row < rows; ++row) {
      const std::int64_t begin = matrix.offsets[row];
      const std::int64_t end = matrix.offsets[row + 1];
      if (std::is_sorted(columns + begin, columns + end)) continue;
      entries.clear();
      for (std::int64_t i = begin; i < end; ++i) entries.emplace_back(columns[i], values[i]);
      std::ranges::sort(entries, {}, &std::pair<std::int32_t, float>::first);
      for (std::int64_t i = begin; i < end; ++i) std::tie(columns[i], values[i]) = entries[i - begin];
    }
  }
}

/// Storage with room for as many entries in each row as `rows` names it.
SparseRows with_room_for(std::size_t row_count, std::span<const std::int32_t> rows) {
  SparseRows matrix;
  matrix.offsets = allocate<std::int64_t>(static_cast<double>(row_count) + 1);
  for (const std::int32_t row : rows) ++matrix.offsets[row + 1];
  std::partial_sum(matrix.offsets.begin(), matrix.offsets.end(), matrix.offsets.begin());
  return matrix;
}

/// Puts `values` in the order of their rows, keeping their order within a row.
template <class T>
std::vector<T> by_row(std::vector<std::int64_t> next, const std::vector<std::int32_t>& rows,
                      const std::vector<T>& values) {
  std::vector<T> result = allocate<T>(static_cast<double>(values.size()));
  for (std::size_t i = 0; i < rows.size(); ++i) result[next[rows[i]]++] = values[i];
  return result;
}

}  // namespace

std::optional<std::string> find_fault_in_offsets(const std::vector<std::int64_t>& offsets, std::size_t rows,
                                                 std::size_t indices, std::size_t entries) {
  if (offsets.size() != rows + 1)
    return fmt::format("it has {} offsets where its shape needs {}", offsets.size(), rows + 1);
  if (indices != entries) return fmt::format("it has {} indices for {} values", indices, entries);
  if (offsets.front() != 0) return fmt::format("its offsets start at {}, not 0", offsets.front());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end())
    return fmt::format("its offsets fall from {} to {}", *(fall - 1), *fall);
  if (std::cmp_not_equal(offsets.back(), entries))
    return fmt::format("its offsets end at {}, but it has {} entries", offsets.back(), entries);
  return std::nullopt;
}

std::optional<std::string> find_fault_in_indices(std::span<const std::int32_t> indices, std::size_t columns) {
  const std::size_t entries = indices.size();
  std::uint32_t largest = 0;  // a negative index is a huge one here
  const std::int32_t* list = indices.data();
#pragma omp parallel for simd reduction(max : largest) if (parallel : entries > parallel_threshold)
  for (std::size_t i = 0; i < entries; ++i) largest = std::max(largest, static_cast<std::uint32_t>(list[i]));
  if (entries > 0 && largest >= columns) {
    return fmt::format("it has the index {} along a side of length {}", static_cast<std::int32_t>(largest),
                       columns);
  }
  return std::nullopt;
}

void tidy(SparseRows& matrix) {
  if (is_tidy(matrix)) return;
  sort_rows(matrix);
  std::int64_t kept = 0;
  std::int64_t next = 0;
  for (std::size_t row = 0; row < row_count(matrix); ++row) {
    const std::int64_t end = matrix.offsets[row + 1];
    while (next < end) {
      const std::int32_t column = matrix.columns[next];
      float total = 0;
      while (next < end && matrix.columns[next] == column) total += matrix.values[next++];
      if (total == 0) continue;
      matrix.columns.own()[kept] = column;
      matrix.values.own()[kept++] = total;
    }
    matrix.offsets[row + 1] = kept;
  }
  matrix.columns.own().resize(kept);
  matrix.values.own().resize(kept);
}

SparseRows from_entries(std::size_t row_count, const std::vector<std::int32_t>& rows,
                        std::vector<std::int32_t> columns, std::vector<float> values) {
  SparseRows matrix = with_room_for(row_count, rows);
  if (!std::ranges::is_sorted(rows)) {
    columns = by_row(matrix.offsets, rows, columns);
    values = by_row(matrix.offsets, rows, values);
  }
  matrix.columns = std::move(columns);
  matrix.values = std::move(values);
  tidy(matrix);
  return matrix;
}

void append_rows(SparseRows& matrix, std::span<const float> dense, std::size_t columns) {
  if (matrix.offsets.empty()) matrix.offsets.push_back(0);
  std::vector<std::int32_t> found(columns);
  std::vector<std::int32_t>& indices = matrix.columns.own();
  std::vector<float>& values = matrix.values.own();
  for (std::size_t start = 0; start < dense.size(); start += columns) {
    // Without a branch, because zeros come at random.
    std::size_t count = 0;
    for (std::size_t column = 0; column < columns; ++column) {
      found[count] = static_cast<std::int32_t>(column);
      count += static_cast<std::size_t>(dense[start + column] != 0);
    }
    for (std::size_t i = 0; i < count; ++i) {
      indices.push_back(found[i]);
      values.push_back(dense[start + found[i]]);
    }
    matrix.offsets.push_back(static_cast<std::int64_t>(matrix.values.size()));
  }
}

void move_columns(SparseRows& matrix, const std::vector<std::int32_t>& places) {
  for (std::size_t i = 0; i < matrix.columns.size(); ++i) {
    matrix.columns.own()[i] = places[matrix.columns[i]];
    if (matrix.columns.own()[i] < 0) matrix.values.own()[i] = 0;
  }
  tidy(matrix);
}

SparseRows pick_rows(const SparseRows& matrix, std::span<const std::int64_t> rows) {
  SparseRows taken{.offsets = {0}};
  for (const std::int64_t row : rows)
    taken.offsets.push_back(taken.offsets.back() +
                            (row < 0 ? 0 : matrix.offsets[row + 1] - matrix.offsets[row]));
  const auto pick = [&](const auto& from, auto& to) {
    reserve_large(to, static_cast<double>(taken.offsets.back()));
    for (const std::int64_t row : rows) {
      if (row >= 0)
        to.insert(to.end(), from.data() + matrix.offsets[row], from.data() + matrix.offsets[row + 1]);
    }
  };
  pick(matrix.columns, taken.columns.own());
  pick(matrix.values, taken.values.own());
  return taken;
}

SparseRows transposed(const SparseRows& matrix, std::size_t columns) {
  SparseRows result = with_room_for(columns, matrix.columns);
  std::vector<std::int32_t>& rows = result.columns.own() =
      allocate<std::int32_t>(static_cast<double>(matrix.values.size()));
  std::vector<float>& values = result.values.own() =
      allocate<float>(static_cast<double>(matrix.values.size()));
  std::vector<std::int64_t> next = result.offsets;
  // A band of columns at a time, so that the rows being written stay in the cache and threads share none.
  const std::size_t bands =
      std::clamp<std::size_t>(matrix.values.size() / (64 * matrix.offsets.size()), 1, columns / 1024 + 1);
  const std::size_t band_width = columns / bands + 1;
  const std::int32_t* indices = matrix.columns.data();
#pragma omp parallel for schedule(dynamic) if (matrix.values.size() > parallel_threshold)
  for (std::size_t band = 0; band < bands; ++band) {
    const auto first = static_cast<std::int64_t>(band * band_width);
    const auto beyond = static_cast<std::int64_t>((band + 1) * band_width);
    for (std::size_t row = 0; row < row_count(matrix); ++row) {
      const std::int64_t end = matrix.offsets[row + 1];
      std::int64_t i = std::lower_bound(indices + matrix.offsets[row], indices + end, first) - indices;
      for (; i < end && indices[i] < beyond; ++i) {
        const std::int64_t place = next[indices[i]]++;
        rows[place] = static_cast<std::int32_t>(row);
        values[place] = matrix.values[i];
      }
    }
  }
  return result;
}

std::vector<float> transposed(std::span<const float> matrix, std::size_t rows, std::size_t columns) {
  constexpr std::size_t tile = 32;
  std::vector<float> result = allocate<float>(static_cast<double>(matrix.size()));
#pragma omp parallel for if (matrix.size() > parallel_threshold)
  for (std::size_t left = 0; left < columns; left += tile) {
    for (std::size_t top = 0; top < rows; top += tile) {
      for (std::size_t column = left; column < std::min(columns, left + tile); ++column) {
        for (std::size_t row = top; row < std::min(rows, top + tile); ++row) {
          result[(column * rows) + row] = matrix[(row * columns) + column];
        }
      }
    }
  }
  return result;
}

std::vector<float> to_dense(const SparseRows& matrix, std::size_t columns) {
  std::vector<float> dense =
      allocate<float>(static_cast<double>(row_count(matrix)) * static_cast<double>(columns));
  for (std::size_t row = 0; row < row_count(matrix); ++row) {
    for (std::int64_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      dense[(row * columns) + matrix.columns[i]] = matrix.values[i];
    }
  }
  return dense;
}

}  // namespace famc
