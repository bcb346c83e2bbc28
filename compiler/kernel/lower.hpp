#pragma once

#include <vector>

#include "compiler/kernel/ir.hpp"
#include "compiler/kernel/jobs.hpp"

namespace famc::kernel {

/// Kernels that compute the outputs. The values are arranged: they hold no lookup, `Damp` or random leaf.
Program lower(Graph& graph, const std::vector<Output>& outputs, const Target& target);

/// Takes the work on data alone out of `outputs`, which then read its results from new tensors. Returns the
/// outputs that fill those. What would take more memory than the data it is made from is left in place.
std::vector<Output> hoist_fixed_values(Graph& graph, std::vector<Output>& outputs);

}  // namespace famc::kernel
