#pragma once

// Between row-major arrays and the layout that kernels read.

#include <span>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

std::size_t bytes_of(const Graph& graph, int tensor);

/// Leaves the padding as it is.
void lay_out(const Graph& graph, int tensor, std::span<const float> entries, float* memory);
std::vector<float> row_major(const Graph& graph, int tensor, const float* memory);

}  // namespace famc
