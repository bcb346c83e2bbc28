#pragma once

// Variance explained, from Gram matrices: no prediction is ever formed, and holes are subtracted one by one.

#include <optional>
#include <vector>

#include "runtime/infer/decompose/centred.hpp"
#include "runtime/results/analysis/factors.hpp"

namespace famc {

/// Sums over observed entries, with the data and the predictions both centred feature by feature.
struct SumsOfSquares {
  double data = 0;
  double explained = 0;                     ///< `data` less the squared residuals under all factors
  std::vector<double> explained_by_factor;  ///< the same for each factor alone
  std::vector<double> predicted_by_factor;  ///< the squares of each factor's own prediction
  /// The same in units of each feature's residual variance, and the sum over features of its square.
  std::vector<double> signal_by_factor;
  std::vector<double> squared_signal_by_factor;
  double rows = 0;
  double columns = 0;

  SumsOfSquares& operator+=(const SumsOfSquares& other);
  VarianceExplained shares() const;
  /// Whether the factor's prediction is more than negligible, and more than a fit to noise would be.
  bool is_active(std::size_t factor) const;
};

/// The prediction is `scores`, which has a row for each of the whole matrix, times the transposed `loadings`.
/// With a `largest_slope`, each feature's prediction, by all the factors or by one, is first multiplied by
/// its least-squares slope, from 0 to that. No share is then negative. Each feature is measured in its own
/// entry of `units`, which has one column.
SumsOfSquares sums_of_squares(const Centred& group, const Matrix& scores, const Matrix& loadings,
                              const Matrix& units, std::optional<double> largest_slope);

/// For loadings that were given, not fitted: marks the factors along which the standardised data vary more
/// than independent features would.
void mark_coherent(const Centred& group, const Matrix& loadings, std::vector<bool>& active);

/// Pearson's correlations between the columns, row-major; 0 for a constant column.
std::vector<double> column_correlations(const Matrix& a);

}  // namespace famc
