#pragma once

#include <vector>

namespace famc {

/// One variable's guide, on the unconstrained scale, row-major over its declared axes.
struct GuideValues {
  std::vector<float> location;
  std::vector<float> log_scale;   ///< empty for a point estimate
  std::vector<float> gate_logit;  ///< empty except for a `SpikeSlab`
};

/// For each of the model's variables.
using Posterior = std::vector<GuideValues>;

}  // namespace famc
