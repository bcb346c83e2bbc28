#include "runtime/data/formats/hdf5_arrays.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {

namespace {

void refuse_damage(const Hdf5Node& group, const std::optional<std::string>& fault) {
  if (fault) group.fail("this sparse matrix is damaged: " + *fault);
}

TextColumn encoded(const std::vector<std::string>& texts) {
  TextColumn column;
  for (const std::string& text : texts) {
    if (text.empty()) {
      column.add_missing();
    } else {
      column.add(text);
    }
  }
  return column;
}

}  // namespace

std::vector<std::int64_t> read_offsets(const Hdf5Node& group, std::size_t rows) {
  std::vector<std::int64_t> offsets = group["indptr"].numbers<std::int64_t>();
  const auto length = [&](const char* name) {
    const std::vector<std::int64_t> shape = group[name].shape();
    if (shape.size() != 1) refuse_damage(group, fmt::format("its '{}' is not a list", name));
    return static_cast<std::size_t>(shape[0]);
  };
  const std::size_t indices = length("indices");
  refuse_damage(group, find_fault_in_offsets(offsets, rows, indices, length("data")));
  return offsets;
}

std::vector<std::int32_t> read_indices(const Hdf5Node& group, std::size_t length,
                                       const ProgressSpan& progress, std::optional<Slab> slab) {
  std::vector<std::int32_t> indices = group["indices"].numbers<std::int32_t>(progress, slab);
  refuse_damage(group, find_fault_in_indices(indices, length));
  return indices;
}

SparseRows read_compressed(const Hdf5Node& group, std::size_t rows, std::size_t columns,
                           ProgressMeter* progress) {
  SparseRows matrix;
  matrix.offsets = read_offsets(group, rows);
  matrix.columns = read_indices(group, columns, {.meter = progress, .from = 0, .to = 0.5});
  matrix.values = group["data"].numbers<float>({.meter = progress, .from = 0.5, .to = 1});
  tidy(matrix);
  return matrix;
}

std::vector<std::int64_t> matrix_shape(const Hdf5Node& node) {
  std::vector<std::int64_t> shape;
  if (node.is_group()) {
    auto stated = node.attribute("shape");
    if (!stated) stated = node.attribute("h5sparse_shape");
    if (!stated) node.fail("this is not a matrix\n  it holds " + some_of(node.children(), 30));
    shape = stated->numbers<std::int64_t>();
  } else {
    shape = node.shape();
  }
  if (shape.size() == 1) shape.push_back(1);
  constexpr std::int64_t longest = std::numeric_limits<std::int32_t>::max();
  if (shape.size() != 2 || shape[0] < 0 || shape[1] < 0 || shape[0] > longest || shape[1] > longest) {
    node.fail(fmt::format("this is not a matrix: its shape is ({})", fmt::join(shape, ", ")));
  }
  return shape;
}

LabelledArray open_matrix(const Hdf5Node& node, Dimension rows, Dimension columns) {
  const std::vector<std::int64_t> shape = matrix_shape(node);
  if (shape[0] != std::ssize(rows.labels) || shape[1] != std::ssize(columns.labels)) {
    node.fail(fmt::format("this is {} x {}, but the file has labels for {} x {}", shape[0], shape[1],
                          rows.labels.size(), columns.labels.size()));
  }
  LabelledArray matrix;
  matrix.dimensions.push_back(std::move(rows));
  matrix.dimensions.push_back(std::move(columns));
  StoredMatrix stored{.node = node, .rows = shape[0], .columns = shape[1]};
  if (node.is_group()) {
    const std::string encoding =
        node.text_attribute(node.attribute("h5sparse_format") ? "h5sparse_format" : "encoding-type");
    if (!encoding.starts_with("csr") && !encoding.starts_with("csc"))
      node.fail(fmt::format("the encoding {} is neither CSR nor CSC", in_quotes(encoding)));
    stored.encoding = encoding.starts_with("csr") ? Encoding::Csr : Encoding::Csc;
  }
  matrix.unread = std::make_shared<StoredMatrix>(std::move(stored));
  return matrix;
}

LabelledArray read_matrix(const Hdf5Node& node, Dimension rows, Dimension columns, ProgressMeter* progress) {
  LabelledArray matrix = open_matrix(node, std::move(rows), std::move(columns));
  read_whole(matrix, progress);
  return matrix;
}

LabelledArray read_table_columns(const Hdf5Node& table, Dimension rows, const std::vector<std::string>& names,
                                 const ColumnReader& read_column, const Wanted& wanted) {
  if (names.empty() || (wanted.labels && names.size() > 1)) {
    table.fail(fmt::format("pick one column, as in PATH:{}/NAME\n  it holds {}", table.name(),
                           some_of(table.children(), 30)));
  }
  const std::size_t height = rows.labels.size();
  const auto entries_of = [&](const std::string& name) {
    StoredColumn column = read_column(name);
    if (column.texts.size() != height)
      table[name].fail(fmt::format("it has {} entries for {} labels", column.texts.size(), height));
    return column;
  };
  if (wanted.labels) return label_column(std::move(rows), names[0], encoded(entries_of(names[0]).texts));

  LabelledArray matrix;
  matrix.dense = allocate<float>(static_cast<double>(height) * static_cast<double>(names.size()));
  matrix.dimensions.push_back(std::move(rows));
  matrix.dimensions.emplace_back(labelled_dimension("column", names)).is_picked = true;
  const Dimension& down = matrix.dimensions[0];
  for (std::size_t column = 0; column < names.size(); ++column) {
    std::string& name = matrix.dimensions[1].labels[column];
    const auto asked = wanted.may_have_levels && !table.has(name) ? name_in_factor(name) : std::nullopt;
    name = asked.value_or(name);
    const auto [texts, is_categorical] = entries_of(name);
    std::size_t row = 0;
    for (std::optional<float> value; row < height && (value = parse_number(texts[row])); ++row)
      matrix.dense.own()[(row * names.size()) + column] = *value;
    if (wanted.may_have_levels &&
        (asked || is_categorical || (row < height && holds_categories(encoded(texts))))) {
      put_categories(matrix, column, encoded(texts));
    } else if (row < height) {
      table[name].fail(fmt::format("{} {} has {}, which is not a number", down.item,
                                   in_quotes(down.labels[row]), in_quotes(texts[row])));
    }
  }
  return matrix;
}

std::vector<std::string> picked_names(const Hdf5Node& table, const std::string& selector) {
  return table.has(selector) ? std::vector{selector} : selector_items(selector);
}

}  // namespace famc
