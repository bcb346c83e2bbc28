#pragma once

#include <vector>

#include "runtime/engine/blocks/excerpts.hpp"
#include "runtime/engine/summaries/summarise.hpp"

namespace famc {

/// Each request's value with every variable at its location and every gate open. A variable that no request
/// depends on may be empty in `locations`, or beyond its end. Small requests are interpreted, which is
/// sooner done than compiling them.
std::vector<std::vector<float>> evaluate(Model& model, const Dataset& data, const Posterior& locations,
                                         std::vector<Request> requests);

/// Excerpts in which each statistic of the data over the samples has its whole value. It takes passes over
/// them.
Excerpts excerpts_of(Model& model, const Dataset& data);

}  // namespace famc
