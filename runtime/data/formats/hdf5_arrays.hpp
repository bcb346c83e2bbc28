#pragma once

// What the HDF5 formats share: matrices, and tables of columns.

#include <functional>
#include <string>
#include <vector>

#include "runtime/data/formats/hdf5.hpp"
#include "runtime/data/labelled.hpp"
#include "runtime/data/read.hpp"

namespace famc {

/// The `indptr` of a sparse group that has so many compressed rows, checked against its other lists.
std::vector<std::int64_t> read_offsets(const Hdf5Node& group, std::size_t rows);
/// Its `indices`, checked against the length of the side that they run along.
std::vector<std::int32_t> read_indices(const Hdf5Node& group, std::size_t length,
                                       const ProgressSpan& progress, std::optional<Slab> slab = {});

/// A group of `data`, `indices` and `indptr`, checked against its shape.
SparseRows read_compressed(const Hdf5Node& group, std::size_t rows, std::size_t columns,
                           ProgressMeter* progress);

/// The rows and columns of a dense dataset or of a sparse group.
std::vector<std::int64_t> matrix_shape(const Hdf5Node& node);

/// A dense dataset or a sparse group, whose shape must be that of the two dimensions.
LabelledArray read_matrix(const Hdf5Node& node, Dimension rows, Dimension columns, ProgressMeter* progress);
/// The same, with its entries `unread`.
LabelledArray open_matrix(const Hdf5Node& node, Dimension rows, Dimension columns);

struct StoredColumn {
  std::vector<std::string> texts;  ///< empty where they are missing
  bool is_categorical = false;
};

using ColumnReader = std::function<StoredColumn(const std::string& name)>;

/// Some columns of `table` as a matrix, or a single one as a label column.
LabelledArray read_table_columns(const Hdf5Node& table, Dimension rows, const std::vector<std::string>& names,
                                 const ColumnReader& read_column, const Wanted& wanted);

/// The columns that `selector` picks: the one of that name, or else those between its commas.
std::vector<std::string> picked_names(const Hdf5Node& table, const std::string& selector);

}  // namespace famc
