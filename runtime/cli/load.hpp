#pragma once

// The steps that come before a fit, which `check` and `explain` take too.

#include <cstdint>

#include "runtime/cli/arguments.hpp"

namespace famc {

/// Reads the model and its data, showing the progress of long reads.
Problem load(const Arguments& arguments);

/// In memory, and on disk.
std::int64_t data_bytes(const Dataset& data);
std::int64_t streamed_bytes(const Problem& problem);
std::int64_t posterior_bytes(const Model& model);

/// The bytes that a fit would still allocate. If they are not to be had, a UserError says what would fit.
std::int64_t require_memory(Problem& problem, const FitOptions& options);

}  // namespace famc
