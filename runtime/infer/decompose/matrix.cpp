#include "runtime/infer/decompose/matrix.hpp"

#include <algorithm>
#include <array>

// The binary must run on any x86-64, so the inner loops are compiled twice and picked when it is loaded. That
// is before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FAMC_CLONED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define FAMC_CLONED
#endif

namespace famc {
namespace {

using Lanes [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;
constexpr std::int64_t tile_rows = 6;  // twelve accumulators, which AVX2's sixteen registers can hold
constexpr std::int64_t block_depth = 128;
/// Columns of a dense matrix whose rows a sparse one visits at random. Wider rows would leave the cache.
constexpr std::int64_t panel_width = 32;
constexpr std::int64_t least_parallel_work = 1 << 20;

Lanes* lanes(float* values) { return reinterpret_cast<Lanes*>(values); }
const Lanes* lanes(const float* values) { return reinterpret_cast<const Lanes*>(values); }

/// Adds rows `top` onwards of `a`, over the columns `begin` to `end`, times `b` to the result.
FAMC_CLONED void add_tile(const Strided& a, const Matrix& b, std::int64_t top, std::int64_t begin,
                          std::int64_t end, Matrix& result) {
  // Past the last row the tile repeats it, and those sums are dropped.
  std::array<const float*, tile_rows> rows{};
  for (int i = 0; i < tile_rows; ++i) rows[i] = a.values + (std::min(top + i, a.rows - 1) * a.row_step);
  for (std::int64_t left = 0; left < b.stride; left += Matrix::padding) {
    Lanes sums[tile_rows][2] = {};  // std::array would drop the attributes
    for (std::int64_t k = begin; k < end; ++k) {
      const Lanes* right = lanes(b[k] + left);
#pragma GCC unroll 6
      for (int i = 0; i < tile_rows; ++i) {
        const float entry = rows[i][k * a.column_step];
        sums[i][0] += entry * right[0];
        sums[i][1] += entry * right[1];
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < tile_rows; ++i) {
      if (top + i >= a.rows) break;
      lanes(result[top + i] + left)[0] += sums[i][0];
      lanes(result[top + i] + left)[1] += sums[i][1];
    }
  }
}

FAMC_CLONED void gather_row(const SparseRows& a, std::int64_t row, const Matrix& b, float* result) {
  for (std::int64_t left = 0; left < b.stride; left += Matrix::padding) {
    Lanes low = {};
    Lanes high = {};
    for (std::int64_t at = a.offsets[row]; at < a.offsets[row + 1]; ++at) {
      const Lanes* right = lanes(b[a.columns[at]] + left);
      low += a.values[at] * right[0];
      high += a.values[at] * right[1];
    }
    lanes(result + left)[0] = low;
    lanes(result + left)[1] = high;
  }
}

FAMC_CLONED void scatter_row(const SparseRows& a, std::int64_t row, const float* right, Matrix& result) {
  const std::int64_t end = a.offsets[row + 1];
  const std::int64_t stride = result.stride;
  const std::int32_t* columns = a.columns.data();
  const float* values = a.values.data();
  for (std::int64_t left = 0; left < stride; left += Matrix::padding) {
    const Lanes low = lanes(right + left)[0];
    const Lanes high = lanes(right + left)[1];
    float* first = result[0] + left;
    for (std::int64_t at = a.offsets[row]; at < end; ++at) {
      const float entry = values[at];
      Lanes* sums = lanes(first + (columns[at] * stride));
      sums[0] += entry * low;
      sums[1] += entry * high;
    }
  }
}

template <class Product>
Matrix by_panels(std::int64_t rows, const Matrix& b, Product product) {
  Matrix result(rows, b.columns);
  for (std::int64_t left = 0; left < b.columns; left += panel_width) {
    const Matrix part = product(select_columns(b, left, std::min(panel_width, b.columns - left)));
    for (std::int64_t row = 0; row < rows; ++row) std::copy_n(part[row], part.columns, result[row] + left);
  }
  return result;
}

}  // namespace

Matrix multiply(const Strided& a, const Matrix& b) {
  Matrix result(a.rows, b.columns);
  const std::int64_t block = tile_rows * std::clamp<std::int64_t>(a.rows / 64, 1, 32);
#pragma omp parallel for schedule(dynamic) if (a.rows * a.columns * b.stride > least_parallel_work)
  for (std::int64_t first = 0; first < a.rows; first += block) {
    for (std::int64_t begin = 0; begin < a.columns; begin += block_depth) {
      for (std::int64_t top = first; top < std::min(first + block, a.rows); top += tile_rows) {
        add_tile(a, b, top, begin, std::min(begin + block_depth, a.columns), result);
      }
    }
  }
  return result;
}

Matrix multiply(const SparseRows& a, const Matrix& b) {
  if (b.columns > panel_width)
    return by_panels(std::ssize(a.offsets) - 1, b, [&](const Matrix& panel) { return multiply(a, panel); });
  Matrix result(std::ssize(a.offsets) - 1, b.columns);
#pragma omp parallel for schedule(dynamic, 64) if (std::ssize(a.values) * b.stride > least_parallel_work)
  for (std::int64_t row = 0; row < result.rows; ++row) gather_row(a, row, b, result[row]);
  return result;
}

Matrix multiply_transposed(const SparseRows& a, std::int64_t columns, const Matrix& b) {
  if (b.columns > panel_width)
    return by_panels(columns, b, [&](const Matrix& panel) { return multiply_transposed(a, columns, panel); });
  // Each share of the rows has a sum of its own, so there are few where a sum costs as much as its share.
  const std::int64_t shares = std::clamp<std::int64_t>(std::ssize(a.values) / (32 * (columns + 1)), 1, 16);
  std::vector<Matrix> sums(shares, Matrix(columns, b.columns));
#pragma omp parallel for schedule(dynamic) if (shares > 1)
  for (std::int64_t share = 0; share < shares; ++share) {
    for (std::int64_t row = b.rows * share / shares; row < b.rows * (share + 1) / shares; ++row) {
      scatter_row(a, row, b[row], sums[share]);
    }
  }
  for (std::int64_t share = 1; share < shares; ++share) {
    std::ranges::transform(sums[0].values, sums[share].values, sums[0].values.begin(), std::plus());
  }
  return std::move(sums[0]);
}

Matrix select_rows(const Matrix& a, std::span<const std::int64_t> rows) {
  Matrix result(std::ssize(rows), a.columns);
  for (std::int64_t row = 0; row < result.rows; ++row) std::copy_n(a[rows[row]], a.columns, result[row]);
  return result;
}

Matrix select_rows(const Matrix& a, std::int64_t first, std::int64_t count) {
  Matrix result(count, a.columns);
  std::copy_n(a[first], result.values.size(), result.values.begin());
  return result;
}

Matrix select_columns(const Matrix& a, std::int64_t first, std::int64_t count) {
  Matrix result(a.rows, count);
  for (std::int64_t row = 0; row < a.rows; ++row) std::copy_n(a[row] + first, count, result[row]);
  return result;
}

}  // namespace famc
