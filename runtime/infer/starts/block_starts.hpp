#pragma once

// Starts for more samples than can be looked at together.

#include "runtime/engine/blocks/excerpts.hpp"
#include "runtime/engine/objective/blocking.hpp"
#include "runtime/infer/starts/starts.hpp"

namespace famc {

/// The start of all the samples if they are few enough, and otherwise that of the pilot's. A pilot would
/// switch off a factor that it cannot tell from noise, so the first attempt then makes it as large as it can
/// be. Every rank calls it, and only the leader gets the guides.
Start start_in_blocks(Model& model, const Dataset& data, const Excerpts& excerpts, Blocking& blocking,
                      int attempt);

/// Gives every sample outside `rows` the mean of the guides of those in it, but for a location whose `init`
/// or prior differs by sample. `known` has just those rows.
void spread_to_all(const Model& model, const Posterior& known, RowList rows, Posterior& all);

}  // namespace famc
