#include "runtime/data/labelled.hpp"

#include <algorithm>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/wording.hpp"

namespace famc {
namespace {

std::vector<float> transposed(const std::vector<float>& matrix, std::size_t rows, std::size_t columns) {
  constexpr std::size_t tile = 32;
  std::vector<float> result = allocate<float>(static_cast<double>(matrix.size()));
#pragma omp parallel for if (matrix.size() > parallel_threshold)
  for (std::size_t left = 0; left < columns; left += tile) {
    for (std::size_t top = 0; top < rows; top += tile) {
      for (std::size_t column = left; column < std::min(columns, left + tile); ++column) {
        for (std::size_t row = top; row < std::min(rows, top + tile); ++row) {
          result[(column * rows) + row] = matrix[(row * columns) + column];
        }
      }
    }
  }
  return result;
}

}  // namespace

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
  array.codes = std::move(column.codes);
  return array;
}

}  // namespace famc
