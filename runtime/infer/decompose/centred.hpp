#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/infer/decompose/matrix.hpp"
#include "runtime/infer/decompose/observed.hpp"

namespace famc {

/// Brings data near the scale on which their factors add up.
struct Transform {
  enum class Kind : std::uint8_t { None, Log, LogCount };
  Kind kind = Kind::None;
  std::vector<float> row_factors;  ///< for `LogCount`, which is log1p(count * factor)
};

/// Counts become log1p of size-normalised values and positive values their logs; others stay as they are.
Transform transform_for(const Observed& observed, Support support);

/// Some rows of a matrix, transformed, less each column's mean over them, and zero where missing.
struct Centred {
  std::vector<std::int64_t> rows;
  std::int64_t columns = 0;
  std::vector<double> counts;   ///< of each column's observed entries
  std::vector<double> means;    ///< of each column
  std::vector<double> squares;  ///< each column's sum of squares about its mean

  std::shared_ptr<float[]> dense;  ///< not a vector, which would be zeroed first
  SparseRows sparse;               ///< if `dense` is null: not centred, with the mean in each hole
};

/// `rows` are all present.
Centred centre(const Observed& observed, const Transform& transform, std::vector<std::int64_t> rows);

/// The result has a row for each of `a.rows`.
Matrix multiply(const Centred& a, const Matrix& b);
/// `b` has a row for each of `a.rows`.
Matrix multiply_transposed(const Centred& a, const Matrix& b);

}  // namespace famc
