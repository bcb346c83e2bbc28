#pragma once

#include <cstdint>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/infer/starts/starts.hpp"

namespace famc {

/// Overwrites the scores and loadings of free factors in `start`, which is complete, from a decomposition of
/// the data. Returns the sets for which it did.
std::vector<FactorSet> start_free_factors(Model& model, const Dataset& data, std::uint64_t seed, int attempt,
                                          Start& start);

}  // namespace famc
