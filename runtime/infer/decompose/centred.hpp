#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/infer/decompose/matrix.hpp"
#include "runtime/infer/decompose/observed_runs.hpp"

namespace famc {

/// Brings data near the scale on which their factors add up.
struct Transform {
  enum class Kind : std::uint8_t { None, Log, LogCount };
  Kind kind = Kind::None;
  std::vector<float> row_factors;  ///< for `LogCount`, which is log1p(count * factor)
};

/// Counts become log1p of size-normalised values and positive values their logs; others stay as they are.
Transform transform_for(const ObservedRuns& observed, Support support);

/// A run of the rows of a `Centred`.
struct CentredRun {
  std::int64_t first = 0;  ///< among those rows
  std::vector<std::span<const std::int64_t>>
      holes;                       ///< of each row; their columns are these modulo the width
  std::shared_ptr<float[]> dense;  ///< not a vector, which would be zeroed first
  SparseRows sparse;               ///< if `dense` is null: not centred, with the mean in each hole
};

/// Some rows of a matrix, transformed, less each column's mean over them, and zero where missing.
class Centred {
 public:
  /// `rows` are all present.
  Centred(std::shared_ptr<const ObservedRuns> observed, std::shared_ptr<const Transform> transform,
          std::vector<std::int64_t> rows);

  /// Runs that memory has no room for are made again each time.
  void for_each(const std::function<void(const CentredRun&)>& visit) const;

  std::vector<std::int64_t> rows;
  std::int64_t columns = 0;
  std::vector<double> counts;   ///< of each column's observed entries
  std::vector<double> means;    ///< of each column
  std::vector<double> squares;  ///< each column's sum of squares about its mean

 private:
  std::shared_ptr<const ObservedRuns> observed_;
  std::shared_ptr<const Transform> transform_;
  std::optional<CentredRun> whole_;
};

/// The result has a row for each of `a.rows`.
Matrix multiply(const Centred& a, const Matrix& b);
/// `b` has a row for each of `a.rows`.
Matrix multiply_transposed(const Centred& a, const Matrix& b);

}  // namespace famc
