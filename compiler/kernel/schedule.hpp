#pragma once

// Puts jobs in order and fuses them. A kernel holds all the work along one lane axis that can be done a
// tile at a time, so a tile's predictor, gradients and update meet in the cache.

#include <set>
#include <vector>

#include "compiler/kernel/jobs.hpp"

namespace famc::kernel {

/// One nest of loops over the current tile.
struct Stage {
  Nest nest;
  std::vector<std::size_t> jobs;
  int kernel = 0;
  /// Consecutive stages with the same number share a loop over tiles of `nest.row`; -1 outside any.
  int row_loop = -1;
  std::set<Node> loaded;  ///< inline nodes that an earlier stage has stored
  std::set<Node> kept;    ///< inline nodes that this stage stores for a later one
};

std::vector<Stage> schedule(const Jobs& jobs);

/// The nodes that a map's loops need.
std::vector<Node> roots_of(const Jobs& jobs, const Stage& stage);

}  // namespace famc::kernel
