#pragma once

// What an observation observes, as a matrix with the scores' axis along its rows.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

struct Observed {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::shared_ptr<const Array> array;  ///< the data set's own where no copy is needed

  /// Whether `position` on the rows (`side` 0) or the columns (1) has any entry.
  bool is_present(int side, std::int64_t position) const;
  /// The row-major positions of the holes in one row.
  std::span<const std::int64_t> holes(std::int64_t row) const;
  /// The sum of each row, as if its holes were like its other entries.
  std::vector<double> row_totals() const;
};

/// The result may refer to `data`.
Observed observed_matrix(Model& model, const Dataset& data, const FactorView& view, Axis rows);

/// The present rows of each group, by the label column in the input `groups`; one group of all if it is -1.
std::vector<std::vector<std::int64_t>> rows_by_group(const Observed& observed, const Model& model,
                                                     const Dataset& data, int groups);

/// The label column of `view`, or -1 if its groups are too small to have means of their own.
int usable_groups(const Model& model, const FactorView& view);

}  // namespace famc
