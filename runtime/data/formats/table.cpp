// A labelled matrix, or some of its columns, in CSV, TSV and the like.

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/data/text/fields.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

bool is_value(const std::string& text) { return parse_number(text) || parse_comma_number(text); }

/// Whether a named first column holds labels. Numbers are data if they repeat or have fractions.
bool holds_labels(const std::vector<std::string>& distinct, std::size_t rows, const Layout& layout) {
  if (layout.names[0].empty() || !std::ranges::all_of(distinct, is_value)) return true;
  if (!layout.has_header || distinct.size() < rows || layout.width == 1) return false;
  return names_labels(layout.names[0]) || std::ranges::all_of(distinct, is_digits);
}

std::vector<std::string> distinct_in_sample(const Layout& layout, std::size_t column) {
  std::set<std::string> distinct;
  for (const auto& row : layout.sample) distinct.insert(row[column]);
  return {distinct.begin(), distinct.end()};
}

/// The first column, unless that holds measurements and the last one holds a different name in each row.
std::size_t likely_label_column(const Layout& layout) {
  const std::size_t rows = layout.sample.size();
  const std::size_t last = layout.width - 1;
  const bool at_end = !holds_labels(distinct_in_sample(layout, 0), rows, layout) &&
                      is_text_column(layout, last) && distinct_in_sample(layout, last).size() == rows;
  return at_end ? last : 0;
}

std::vector<std::size_t> pick_columns(const LineReader& lines, const Layout& layout,
                                      const std::string& selector) {
  if (selector.empty()) return {};
  const auto is_name = [&](const std::string& name) { return std::ranges::count(layout.names, name) > 0; };
  std::vector<std::size_t> picked;
  for (const std::string& item : is_name(selector) ? std::vector{selector} : selector_items(selector)) {
    if (is_name(item) || !is_column_range(item)) {
      picked.push_back(find_column(lines, layout, item));
      continue;
    }
    const std::size_t dash = item.find('-');
    const auto number = [](const std::string& digits) { return digits.size() < 10 ? std::stoul(digits) : 0; };
    const std::size_t first = number(item.substr(0, dash));
    const std::size_t last = dash + 1 == item.size() ? layout.width : number(item.substr(dash + 1));
    if (first < 1 || first > last || last > layout.width) {
      throw UserError(
          fmt::format("{}: the columns {} are not among the table's {}", lines.path(), item, layout.width));
    }
    for (std::size_t column = first; column <= last; ++column) picked.push_back(column - 1);
  }
  if (std::set(picked.begin(), picked.end()).size() < picked.size()) {
    throw UserError(
        fmt::format("{}: the selector {} picks a column twice", lines.path(), in_quotes(selector)));
  }
  return picked;
}

/// A table needs no selector to be read as a long one if its header names every axis.
std::vector<std::string> implied_long_selector(const LineReader& lines, const Layout& layout,
                                               const Wanted& wanted) {
  std::vector<std::string> rest = layout.names;
  std::vector<std::string> items;
  for (const std::string& axis : wanted.axes) {
    if (wanted.axes.size() < 2 || std::erase(rest, axis) != 1) return {};
    items.push_back(fmt::format("{0}={0}", axis));
  }
  std::erase(rest, "");
  if (std::ranges::count(rest, "value") == 1) rest = {"value"};
  if (rest.size() > 1 && !items.empty()) {
    throw UserError(
        fmt::format("{}: this is a long table, and any of {} could hold its values\n"
                    "  say which, as in PATH:{},{},VALUES",
                    lines.path(), some_of(rest), items[0], items[1]));
  }
  if (!items.empty()) items.insert(items.end(), rest.begin(), rest.end());
  return items;
}

Dimension row_labels(const LineReader& lines, const Columns& columns) {
  Dimension rows = labelled_dimension("row", columns.texts[0].expanded());
  if (const auto unnamed = std::ranges::find(rows.labels, ""); unnamed != rows.labels.end()) {
    lines.fail(columns.lines[unnamed - rows.labels.begin()], "this row has no label");
  }
  const std::string last = lower_case(rows.labels.back());
  if (last == "total" || last == "totals" || last == "grand total" || last == "sum") {
    lines.fail(
        columns.lines.back(),
        fmt::format(
            "the last row, {}, looks like a total of the others\n  remove it, or rename it if it is data",
            in_quotes(rows.labels.back())));
  }
  return rows;
}

/// Puts back a first column that was set aside as labels and turned out to be numbers.
void prepend_column(const LineReader& lines, Columns& columns, std::size_t width) {
  const TextColumn& first = columns.texts[0];
  const std::size_t rows = first.codes.size();
  std::vector<float> values;
  for (const std::string& text : first.names) {
    const auto value = parse_number(text);
    if (!value && could_group_thousands(text) && columns.notes.empty()) {
      const auto row = std::ranges::find(first.codes, std::ssize(values)) - first.codes.begin();
      lines.fail(
          columns.lines[row],
          fmt::format("the comma in {} could be a decimal mark or a thousands separator", in_quotes(text)));
    }
    values.push_back(value ? *value : parse_comma_number(text).value_or(not_available));
  }
  if (columns.sparse) {
    SparseRows& sparse = *columns.sparse;
    sparse.columns.own().resize(sparse.columns.size() + rows);
    sparse.values.own().resize(sparse.columns.size());
    for (auto row = static_cast<std::int64_t>(rows) - 1; row >= 0; --row) {
      for (std::int64_t i = sparse.offsets[row + 1] - 1; i >= sparse.offsets[row]; --i) {
        sparse.columns.own()[i + row + 1] = sparse.columns[i] + 1;
        sparse.values.own()[i + row + 1] = sparse.values[i];
      }
      sparse.columns.own()[sparse.offsets[row] + row] = 0;
      sparse.values.own()[sparse.offsets[row] + row] = values[first.codes[row]];
      sparse.offsets[row + 1] += row + 1;
    }
    tidy(sparse);
    return;
  }
  columns.dense.resize(rows * (width + 1));
  float* dense = columns.dense.data();
  for (std::size_t row = rows; row-- > 0;) {
    std::copy_backward(dense + (row * width), dense + ((row + 1) * width), dense + ((row + 1) * (width + 1)));
    dense[row * (width + 1)] = values[first.codes[row]];
  }
}

[[noreturn]] void refuse_no_columns(const LineReader& lines, const Layout& layout) {
  throw UserError(
      fmt::format("{}: there are labels but no columns of data; the first line is {}\n"
                  "  separate the fields with tabs, commas or semicolons",
                  lines.path(), in_quotes(layout.first_line)));
}

LabelledArray read_wide_table(LineReader& lines, const Layout& layout, const ReadRequest& request) {
  const std::size_t label_position = likely_label_column(layout);
  std::vector<std::size_t> picked = pick_columns(lines, layout, request.selector);
  if (request.selector.empty()) {
    for (std::size_t column = 0; column < layout.width; ++column) {
      if (column != label_position) picked.push_back(column);
    }
    if (picked.empty() && (layout.sample.empty() || is_text_column(layout, 0)))
      refuse_no_columns(lines, layout);
  }

  ColumnPlan plan{.texts = {label_position}, .numbers = {}, .may_be_sparse = true};
  if (!request.wanted.labels) {
    plan.numbers = picked;
  } else if (picked.size() != 1) {
    throw UserError(fmt::format("{}: one column of labels is needed\n  pick it as PATH:COLUMN, from {}",
                                lines.path(), some_of(layout.names, 20)));
  } else if (picked[0] != label_position) {
    plan.texts.push_back(picked[0]);
  }
  Columns columns = read_columns(lines, layout, plan);

  const std::size_t row_count = columns.lines.size();
  const bool labelled = label_position > 0 || holds_labels(columns.texts[0].names, row_count, layout);
  if (labelled && picked.empty()) refuse_no_columns(lines, layout);
  if (!labelled && request.selector.empty() && !request.wanted.labels) {
    prepend_column(lines, columns, picked.size());
    picked.insert(picked.begin(), 0);
  }
  Dimension rows =
      labelled ? row_labels(lines, columns) : numbered_dimension("row", std::ssize(columns.lines));
  rows.lines = std::move(columns.lines);

  LabelledArray table;
  if (request.wanted.labels) {
    table = label_column(std::move(rows), layout.names[picked[0]], with_missing_marked(columns.texts.back()));
  } else {
    table.dimensions.push_back(std::move(rows));
    Dimension& across = table.dimensions.emplace_back(labelled_dimension("column", {}));
    for (const std::size_t column : picked) across.labels.push_back(layout.names[column]);
    across.numbered = !layout.has_header;
    table.dense = std::move(columns.dense);
    table.sparse = std::move(columns.sparse);
  }
  table.format = describe(layout, "table");
  table.notes = std::move(columns.notes);
  if (!labelled) {
    table.notes.push_back(
        fmt::format("the first column, {}, is data and not labels, so the rows are numbered",
                    in_quotes(layout.names[0])));
  }
  return table;
}

}  // namespace

bool is_column_range(std::string_view item) {
  const std::size_t dash = item.find('-');
  return dash != std::string_view::npos && is_digits(item.substr(0, dash)) &&
         (dash + 1 == item.size() || is_digits(item.substr(dash + 1)));
}

LabelledArray read_table(LineReader& lines, const ReadRequest& request) {
  std::vector<std::string> items = selector_items(request.selector);
  std::vector<std::string> picked;
  picked.reserve(items.size());
  for (const std::string& item : items) picked.push_back(item.substr(item.find('=') + 1));
  const Layout layout = find_layout(lines, picked);

  bool is_long = picked != items && std::ranges::count(layout.names, request.selector) == 0;
  if (items.empty()) {
    items = implied_long_selector(lines, layout, request.wanted);
    is_long = !items.empty();
  }
  LabelledArray table = is_long ? read_long_table(lines, layout, items, request.wanted)
                                : read_wide_table(lines, layout, request);
  table.notes.insert(table.notes.begin(), layout.notes.begin(), layout.notes.end());
  return table;
}

}  // namespace famc
