#pragma once

#include <cstdint>
#include <vector>

#include "runtime/infer/decompose/centred.hpp"

namespace famc {

/// Some of the columns of the matrix to decompose. Rows that are in none of its groups count as zero.
struct WeightedView {
  std::vector<Centred> groups;         ///< at least one
  std::vector<float> weights;          ///< multiply each column
  std::vector<double> explained = {};  ///< of each column's squares, by what is known; may be empty
};

/// The matrix is close to scores times the transposed loadings. Columns are in order of falling variance.
struct Components {
  Matrix scores;    ///< orthogonal columns, each with a mean square of 1
  Matrix loadings;  ///< the rows of all views, one after the other
  int clear = 0;    ///< how many of the leading components stand clear of the noise
};

/// The leading `count` components of the views side by side, or as many as their rank allows, by randomised
/// subspace iteration. Each row's random start comes from its key. They are orthogonal to the
/// columns of `known`, which are orthonormal.
Components truncated_svd(const std::vector<WeightedView>& views, const std::vector<std::uint64_t>& row_keys,
                         std::int64_t count, const Matrix& known = {});

/// Each column of `unfolded` is `size` runs, which are taken as multiples of one. Returns the multiples, with
/// a mean square of 1 and a positive sum, and leaves that one run.
Matrix take_outer_side(Matrix& unfolded, std::int64_t size);

/// Directions that hold nothing but float32's rounding are dropped.
Matrix orthonormalise(const Matrix& a);
/// The part of each weighted column's sum of squares that lies along the columns of `known`.
std::vector<double> explained_squares(const WeightedView& view, const Matrix& known);

}  // namespace famc
