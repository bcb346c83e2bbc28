#pragma once
// A factor that has been dropped stays in the posterior, with loadings that are certain to be zero. So a
// posterior says by itself which factors its model has.

#include "compiler/structure/switches.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

/// Calls `visit` with the place of each entry of a part that belongs to the factor `k`.
void for_each_entry_of(const Model& model, int variable, Part part, Axis factor, std::int64_t k,
                       const std::function<void(std::size_t)>& visit);

void drop_factor(const Model& model, const Switches& switches, std::int64_t k, Posterior& posterior);
/// 1 for each factor that has been dropped.
std::vector<float> dropped_factors(const Model& model, const Switches& switches, const Posterior& posterior);

}  // namespace famc
