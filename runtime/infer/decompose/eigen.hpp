#pragma once

// Between `Matrix` and Eigen, which does the small float64 algebra. Include this from source files only.

#define EIGEN_DONT_PARALLELIZE  // its blocking would depend on the number of threads
#include <Eigen/Core>

#include "runtime/infer/decompose/matrix.hpp"

namespace famc {

using Small = Eigen::MatrixXd;

Small to_small(const Matrix& a);
Matrix multiply(const Matrix& a, const Small& b);

/// The transpose of `a` times `a`, added up in float64.
Small gram(const Matrix& a);

struct Spectrum {
  Eigen::VectorXd values;  ///< falling
  Small vectors;
};

/// Of a symmetric matrix that is not empty.
Spectrum spectrum(const Small& a);

}  // namespace famc
