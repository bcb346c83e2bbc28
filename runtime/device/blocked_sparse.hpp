#pragma once

#include <cstdint>

#include "runtime/data/dataset.hpp"
#include "runtime/device/memory.hpp"

namespace famc {

/// A sparse matrix as the kernels read it: see `kernel::Buffer`.
struct BlockedSparse {
  Block offsets;
  Block columns;
  Block values;
};

/// `matrix` has `columns` columns. With `transposed`, these become the rows.
BlockedSparse block_sparse(const SparseRows& matrix, std::int64_t columns, bool transposed,
                           std::int64_t block);

}  // namespace famc
