#pragma once

// Products with a thin matrix, for the work before and after a fit. Blocks are chosen from shapes alone, so
// no result depends on the number of threads.

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/data/dataset.hpp"

namespace famc {

/// Row-major, with each row padded by zeros to a whole number of vectors.
struct Matrix {
  static constexpr std::int64_t padding = 16;

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;
  std::vector<float> values;

  Matrix() = default;
  Matrix(std::int64_t rows, std::int64_t columns)
      : rows(rows),
        columns(columns),
        stride((columns + padding - 1) / padding * padding),
        values(rows * stride) {}

  float* operator[](std::int64_t row) { return values.data() + (row * stride); }
  const float* operator[](std::int64_t row) const { return values.data() + (row * stride); }
};

/// A dense matrix that lies elsewhere.
struct Strided {
  const float* values = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_step = 0;
  std::int64_t column_step = 1;
};

inline Strided strided(const Matrix& a) { return {a.values.data(), a.rows, a.columns, a.stride, 1}; }
inline Strided transposed(const Strided& a) {
  return {a.values, a.columns, a.rows, a.column_step, a.row_step};
}

Matrix multiply(const Strided& a, const Matrix& b);
Matrix multiply(const SparseRows& a, const Matrix& b);
/// The transpose of `a`, which has `columns` columns, times `b`.
Matrix multiply_transposed(const SparseRows& a, std::int64_t columns, const Matrix& b);

Matrix select_rows(const Matrix& a, std::span<const std::int64_t> rows);
Matrix select_rows(const Matrix& a, std::int64_t first, std::int64_t count);
Matrix select_columns(const Matrix& a, std::int64_t first, std::int64_t count);

}  // namespace famc
