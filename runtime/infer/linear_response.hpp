#pragma once
// A guide that holds latents independent understates their spread. The inverse of the objective's curvature
// in all the guides' parameters gives the covariance of their means, exactly so for a Gaussian posterior.

#include "runtime/engine/summaries/response.hpp"
#include "runtime/infer/fit.hpp"

namespace famc {

/// Of the variables that are free, with the others held.
Response linear_response(Model& model, const Dataset& data, FitOptions options, const Fit& fit,
                         const std::vector<bool>& is_free);

}  // namespace famc
