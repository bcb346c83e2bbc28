#include "runtime/infer/decompose/eigen.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>

namespace famc {
namespace {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

auto mapped(const Matrix& a) {
  return Eigen::Map<const RowMajor>(a.values.data(), a.rows, a.stride).leftCols(a.columns);
}

}  // namespace

Small to_small(const Matrix& a) { return mapped(a).cast<double>(); }

Matrix multiply(const Matrix& a, const Small& b) {
  Matrix right(b.rows(), b.cols());
  Eigen::Map<RowMajor>(right.values.data(), right.rows, right.stride).leftCols(right.columns) =
      b.cast<float>();
  return multiply(strided(a), right);
}

Small gram(const Matrix& a) {
  constexpr std::int64_t block = 256;
  const std::int64_t shares = std::clamp<std::int64_t>(a.rows / (4 * block), 1, 16);
  std::vector<Small> sums(shares, Small::Zero(a.columns, a.columns));
#pragma omp parallel for schedule(dynamic) if (shares > 1)
  for (std::int64_t share = 0; share < shares; ++share) {
    const std::int64_t end = a.rows * (share + 1) / shares;
    for (std::int64_t top = a.rows * share / shares; top < end; top += block) {
      const Small part = mapped(a).middleRows(top, std::min(block, end - top)).transpose().cast<double>();
      sums[share].selfadjointView<Eigen::Lower>().rankUpdate(part);
    }
  }
  for (std::int64_t share = 1; share < shares; ++share) sums[0] += sums[share];
  return sums[0].selfadjointView<Eigen::Lower>();
}

Spectrum spectrum(const Small& a) {
  const Eigen::SelfAdjointEigenSolver<Small> solver(a);
  return {solver.eigenvalues().reverse(), solver.eigenvectors().rowwise().reverse()};
}

}  // namespace famc
