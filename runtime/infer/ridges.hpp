#pragma once

#include "runtime/infer/steps.hpp"

namespace famc {

/// A list that stores the gradient by each variable's location.
struct Slopes {
  Slopes() = default;
  explicit Slopes(Plan& plan);
  /// The objective at a few fixed draws, with its gradient by all the locations in a row.
  std::pair<Measurement, std::vector<double>> read(Objective& objective, int draws) const;

  std::vector<Node> leaves;
  std::size_t list = 0;
};

/// Steps that treat each entry alone crawl along a ridge, such as that between an intercept and the slope of
/// an uncentred covariate. This follows one with L-BFGS, on the locations at fixed draws, and keeps the
/// result if fresh draws confirm a gain of at least `least_gain`. Returns that gain, or 0.
double follow_ridges(Objective& objective, const StepRule& rule, const Slopes& slopes,
                     const std::vector<int>& held, double least_gain);

}  // namespace famc
