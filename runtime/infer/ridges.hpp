#pragma once

#include <vector>

#include "runtime/engine/objective/objective.hpp"

namespace famc {

/// Steps that treat each entry alone crawl along a ridge, such as that between an intercept and the slope of
/// an uncentred covariate. This follows one with L-BFGS, on the locations at fixed draws, and keeps the
/// result if fresh draws confirm a gain of at least `least_gain`. Returns that gain, or 0. The plan must have
/// its `slopes`. `held` lists variables that do not move.
double follow_ridges(Trainer& trainer, const std::vector<float>& held, double least_gain);

}  // namespace famc
