#pragma once

// The batching pass. Kernels see one block of the samples, so a sum over them is only a part of its total.
// Sums are weighted before the algebra, and cut out after it: the host then adds up the blocks' parts, scales
// them for a minibatch and all-reduces them over ranks.

#include <vector>

#include "compiler/kernel/jobs.hpp"

namespace famc {

/// The weight of a row that only fills up a block. It is a copy of a real row, too light to count in any
/// total, and as a power of two it divides exactly out of the row's own gradients, which keeps them finite.
inline constexpr float filler_weight = 0x1p-50F;

/// Multiplies the terms of each sum over the samples by `weights`, a leaf along them.
Node weigh_sums(Node root, Node weights);

/// The work for each block, and then the work on the totals.
struct Pass {
  std::vector<kernel::Output> each_block;
  std::vector<Node> totals;  ///< the targets in `each_block` that are to be added up over the blocks
  std::vector<kernel::Output> once;
};

/// For outputs that are linear in the sums over samples wherever they run along the samples, as an
/// objective's gradients are. A sum inside another, or in such an output, stays within its block.
Pass split_at_totals(Graph& graph, const std::vector<kernel::Output>& outputs, Axis samples);

/// For any outputs: as many passes as their sums are deep, each of which reads the totals of those before.
/// The outputs are left reading totals only.
std::vector<Pass> extract_totals(Graph& graph, std::vector<kernel::Output>& outputs, Axis samples);

}  // namespace famc
