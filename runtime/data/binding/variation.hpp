#pragma once

#include <vector>

#include "runtime/data/binding/bound.hpp"

namespace famc {

struct Variability {
  std::vector<double> scores;  ///< for each place on the axis
  bool of_counts = false;
};

/// How much each feature, along one side of an aligned matrix, varies over the samples that are kept. It is
/// the variance, except of counts and other unlogged amounts: there it is how far a feature's deviance from a
/// constant share of each sample's total exceeds that of the quieter features with a like mean. It takes one
/// pass.
Variability measure_variation(const BoundInput& bound, std::size_t side, const AxisLabels& labels);

}  // namespace famc
