// A long table or an edge list: a column of labels for each axis, and perhaps one of values.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// The axes' columns come first among the texts, in the order of the axes.
ColumnPlan plan_columns(const LineReader& lines, const Layout& layout, const std::vector<std::string>& items,
                        const Wanted& wanted) {
  const auto refuse = [&](const std::string& fault) {
    return UserError(fmt::format("{}: {}\n  write the selector as {}=COLUMN,VALUES, from the columns {}",
                                 lines.path(), fault, fmt::join(wanted.axes, "=COLUMN,"),
                                 some_of(layout.names, 20)));
  };
  ColumnPlan plan;
  plan.texts.assign(wanted.axes.size(), layout.width);
  for (const std::string& item : items) {
    const std::size_t equals = item.find('=');
    if (equals == std::string::npos) {
      plan.numbers.push_back(find_column(lines, layout, item));
      continue;
    }
    const auto axis = std::ranges::find(wanted.axes, item.substr(0, equals));
    if (axis == wanted.axes.end()) throw refuse("the data have no axis " + in_quotes(item.substr(0, equals)));
    std::size_t& column = plan.texts[axis - wanted.axes.begin()];
    if (column != layout.width) throw refuse("the selector names the axis " + in_quotes(*axis) + " twice");
    column = find_column(lines, layout, item.substr(equals + 1));
  }
  for (std::size_t axis = 0; axis < wanted.axes.size(); ++axis) {
    if (plan.texts[axis] == layout.width)
      throw refuse("no column is given for the axis " + in_quotes(wanted.axes[axis]));
  }
  if (plan.numbers.size() > 1) throw refuse("only one column can hold the values");
  if (wanted.labels) {
    if (plan.numbers.empty()) throw refuse("no column is given for the labels");
    plan.texts.push_back(plan.numbers[0]);
    plan.numbers.clear();
  }
  if (std::set(plan.texts.begin(), plan.texts.end()).size() < plan.texts.size()) {
    throw refuse("the selector uses one column twice");
  }
  return plan;
}

/// Each row's row-major position in the array.
std::vector<std::int64_t> find_positions(const LineReader& lines, const Columns& columns, std::size_t axes) {
  std::vector<std::int64_t> positions(columns.lines.size());
  double volume = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const TextColumn& column = columns.texts[axis];
    volume *= static_cast<double>(column.names.size());
    if (axis > 1) require_memory(volume * sizeof(float));
    for (std::size_t row = 0; row < positions.size(); ++row) {
      if (column.names[column.codes[row]].empty())
        lines.fail(columns.lines[row], "a label is missing from this row");
      positions[row] = (positions[row] * std::ssize(column.names)) + column.codes[row];
    }
  }
  return positions;
}

void refuse_repeats(const LineReader& lines, const Columns& columns, const Wanted& wanted,
                    const std::vector<std::int64_t>& positions) {
  std::vector<std::int64_t> sorted = positions;
  std::ranges::sort(sorted);
  const auto repeat = std::ranges::adjacent_find(sorted);
  if (repeat == sorted.end()) return;
  const auto first = std::ranges::find(positions, *repeat) - positions.begin();
  const auto second = std::find(positions.begin() + first + 1, positions.end(), *repeat) - positions.begin();
  std::vector<std::string> labels;
  for (std::size_t axis = 0; axis < wanted.axes.size(); ++axis) {
    const TextColumn& column = columns.texts[axis];
    labels.push_back(wanted.axes[axis] + " " + in_quotes(column.names[column.codes[first]]));
  }
  throw UserError(fmt::format("{}: line {} and line {} both give {}\n  keep one row for each", lines.path(),
                              columns.lines[first], columns.lines[second], fmt::join(labels, " and ")));
}

}  // namespace

LabelledArray read_long_table(LineReader& lines, const Layout& layout, const std::vector<std::string>& items,
                              const Wanted& wanted) {
  const ColumnPlan plan = plan_columns(lines, layout, items, wanted);
  Columns columns = read_columns(lines, layout, plan);
  const std::vector<std::int64_t> positions = find_positions(lines, columns, wanted.axes.size());
  refuse_repeats(lines, columns, wanted, positions);

  LabelledArray array;
  double volume = 1;
  for (std::size_t axis = 0; axis < wanted.axes.size(); ++axis) {
    const std::string& name = layout.names[plan.texts[axis]];
    Dimension& dimension =
        array.dimensions.emplace_back(labelled_dimension(wanted.axes[axis], columns.texts[axis].names));
    dimension.origin = "values of " + in_quotes(name);
    volume *= static_cast<double>(dimension.labels.size());
  }
  if (plan.numbers.empty()) columns.dense.assign(positions.size(), 1);
  if (wanted.labels) {
    array =
        label_column(array.dimensions[0], layout.names[plan.texts[1]], with_missing_marked(columns.texts[1]));
  } else if (wanted.axes.size() == 2 && wanted.absent == 0) {
    array.sparse = from_entries(array.dimensions[0].labels.size(), columns.texts[0].codes,
                                std::move(columns.texts[1].codes), std::move(columns.dense));
  } else {
    array.dense = allocate(volume, wanted.absent);
    for (std::size_t row = 0; row < positions.size(); ++row)
      array.dense.own()[positions[row]] = columns.dense[row];
  }
  array.format = describe(layout, "long table");
  if (wanted.axes.size() == 2) array.orientation = "the names of the long table's columns";
  array.notes = std::move(columns.notes);
  if (plan.numbers.empty() && !wanted.labels)
    array.notes.emplace_back("no column of values was named, so each row is a 1");
  return array;
}

}  // namespace famc
