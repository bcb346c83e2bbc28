#pragma once

#include <cstdint>
#include <utility>

#include "runtime/engine/device/posterior.hpp"
#include "runtime/engine/objective/plan.hpp"

namespace famc {

/// The plain ELBO and its standard error in float64, by the interpreter. It is slow, and is for terms that
/// cancel beyond float32, as those of counts in the millions do.
std::pair<double, double> interpret_elbo(const Plan& plan, const Posterior& posterior, std::uint64_t seed,
                                         int draws);

}  // namespace famc
