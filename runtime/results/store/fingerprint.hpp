#pragma once

#include "runtime/data/problem.hpp"
#include "runtime/engine/objective/options.hpp"

namespace famc {

/// Stands for the release of famc, the model, its data, the options and `key`. It takes a pass over the data.
std::uint64_t fingerprint(const Problem& problem, const FitOptions& options, std::uint64_t key);

}  // namespace famc
