#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/kernel/ir.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/memory.hpp"

namespace famc {

/// A sparse matrix as the kernels read it: see `kernel::Buffer`.
struct BlockedSparse {
  Block offsets;
  Block columns;
  Block values;

  const Block& part(kernel::Buffer::Kind kind) const {
    if (kind == kernel::Buffer::Kind::Offsets) return offsets;
    return kind == kernel::Buffer::Kind::Columns ? columns : values;
  }
};

/// `matrix` holds the buffer's tensor.
BlockedSparse block_sparse(const Graph& graph, const kernel::Buffer& buffer, const SparseRows& matrix);

/// What the buffer would take if no entry of its tensor were zero.
std::size_t most_bytes(const Graph& graph, const kernel::Buffer& buffer);

}  // namespace famc
