#include "runtime/data/labelled.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
Dimension labelled_dimension(const std::string& item, std::vector<std::string> labels) {
  Dimension dimension;
  dimension.item = item;
  dimension.origin = item + "s";
  dimension.labels = std::move(labels);
  return dimension;
}

Dimension numbered_dimension(const std::string& item, std::int64_t size) {
  Dimension dimension = labelled_dimension(item, allocate<std::string>(static_cast<double>(size)));
  for (std::int64_t i = 0; i < size; ++i) dimension.labels[i] = std::to_string(i + 1);
  dimension.numbered = true;
  return dimension;
}

LabelledArray dense_array(Entries<float> entries, std::vector<std::vector<std::string>> labels) {
  LabelledArray array{.format = "an array", .dense = std::move(entries)};
  double volume = 1;
  for (std::vector<std::string>& side : labels) {
    volume *= static_cast<double>(side.size());
    array.dimensions.push_back(
        labelled_dimension(array.dimensions.empty() ? "row" : "column", std::move(side)));
  }
  if (volume != static_cast<double>(array.dense.size()))
    throw UserError(fmt::format("an array has {} entries, but labels for {}", array.dense.size(), volume));
  return array;
}

LabelledArray sparse_array(SparseRows matrix, std::vector<std::string> rows,
                           std::vector<std::string> columns) {
  auto fault =
      find_fault_in_offsets(matrix.offsets, rows.size(), matrix.columns.size(), matrix.values.size());
  if (!fault) fault = find_fault_in_indices(matrix.columns, columns.size());
  if (fault) throw UserError("a sparse array does not match its labels: " + *fault);
  tidy(matrix);
  return {.format = "a sparse array",
          .dimensions = {labelled_dimension("row", std::move(rows)),
                         labelled_dimension("column", std::move(columns))},
          .sparse = std::move(matrix)};
}

void transpose(LabelledArray& matrix) {
  const std::size_t rows = matrix.dimensions[0].labels.size();
  const std::size_t columns = matrix.dimensions[1].labels.size();
  if (matrix.sparse) {
    matrix.sparse = transposed(*matrix.sparse, columns);
  } else {
    matrix.dense = transposed(matrix.dense, rows, columns);
  }
  std::swap(matrix.dimensions[0], matrix.dimensions[1]);
  matrix.reversed = !matrix.reversed;
}

void TextColumn::add(std::string_view text) {
  auto found = index_.find(text);
  if (found == index_.end()) {
    found = index_.emplace(text, static_cast<std::int32_t>(names.size())).first;
    names.emplace_back(text);
  }
  codes.push_back(found->second);
}

std::vector<std::string> TextColumn::expanded() const {
  std::vector<std::string> texts;
  texts.reserve(codes.size());
  for (const std::int32_t code : codes) texts.push_back(code < 0 ? "" : names[code]);
  return texts;
}

LabelledArray label_column(Dimension rows, const std::string& name, TextColumn column) {
  LabelledArray array;
  array.dimensions.push_back(std::move(rows));
  array.dimensions.push_back(labelled_dimension("value", std::move(column.names)));
  array.dimensions[1].origin = "values of " + in_quotes(name);
  array.dimensions[1].title = name;
  array.codes = std::move(column.codes);
  return array;
}

}  // namespace famc
