#pragma once

#include <string>
#include <vector>

#include "runtime/results/store/saved_fit.hpp"

namespace famc {

/// Why continuing `saved` would not give what an unbroken run of `problem` gives, a phrase for each
/// reason. Files may have moved, and the number of steps may have grown.
std::vector<std::string> obstacles_to_resuming(const Result& saved, const Problem& problem,
                                               const FitOptions& options);

}  // namespace famc
