#pragma once

// What an observation observes, as a matrix with the scores' axis along its rows.

#include <cstdint>
#include <span>

#include "compiler/structure/structure.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

struct Observed {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Array array;

  /// Whether `position` on the rows (`side` 0) or the columns (1) has any entry.
  bool is_present(int side, std::int64_t position) const;
  /// The row-major positions of the holes in one row.
  std::span<const std::int64_t> holes(std::int64_t row) const;
};

Observed observed_matrix(Model& model, const Dataset& data, const FactorView& view, Axis rows);

/// Whether that matrix is sparse.
bool stays_sparse(const Model& model, const Dataset& data, const FactorView& view);

/// The label column of `view`, or -1 if its groups are too small to have means of their own.
int usable_groups(const Model& model, const FactorView& view);

}  // namespace famc
