#pragma once

// Parses the body of a table, on all threads.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/labelled.hpp"
#include "runtime/data/text/layout.hpp"
#include "runtime/data/text/lines.hpp"

namespace famc {

/// The columns to keep, by position. One may be in both lists, but in neither twice.
struct ColumnPlan {
  std::vector<std::size_t> texts;
  std::vector<std::size_t> numbers;
  bool may_be_sparse = false;
  bool may_have_levels = false;  ///< for the advice on a column that is not all numbers
};

struct Columns {
  std::vector<std::int64_t> lines;  ///< of each row
  std::vector<TextColumn> texts;
  /// The numbers, a row for each row. They are sparse if allowed and the first rows are mostly zero.
  std::vector<float> dense;
  std::optional<SparseRows> sparse;
  std::vector<std::string> notes;
};

/// Reads to the end of the file.
Columns read_columns(LineReader& lines, const Layout& layout, const ColumnPlan& plan);

/// The NAME in `factor(NAME)`, which asks for a column's numbers to be taken as categories.
std::optional<std::string> name_in_factor(const std::string& item);

/// Whether most of a column's distinct values are not numbers. A few words among numbers are likelier slips.
bool holds_categories(const TextColumn& column);

/// Fills one column of a dense matrix with each row's position among the categories.
void put_categories(LabelledArray& matrix, std::size_t column, const TextColumn& texts);

/// Marks the rows that say `NA`, or nothing, as missing.
TextColumn with_missing_marked(const TextColumn& column);

}  // namespace famc
