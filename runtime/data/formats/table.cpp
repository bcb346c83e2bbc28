// A labelled matrix, or some of its columns, in CSV, TSV and the like.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/columns.hpp"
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

bool is_whole(const std::string& text) {
  const auto value = parse_number(text);
  return value && *value == std::round(*value);
}

/// Whether a column is named and filled like one of identifiers.
bool holds_identifiers(const Layout& layout, std::size_t column) {
  return names_identifiers(layout.names[column]) &&
         (is_text_column(layout, column) ||
          std::ranges::all_of(distinct_in_sample(layout, column), is_whole));
}

/// The first column, unless that repeats and another names the samples, or it holds measurements and the last
/// one holds a different name in each row.
std::size_t likely_label_column(const Layout& layout) {
  const std::size_t rows = layout.sample.size();
  if (layout.has_header && !layout.names[0].empty() && noun_of(layout.names[0]) != Noun::Feature &&
      distinct_in_sample(layout, 0).size() < rows) {
    for (std::size_t column = 1; column < layout.width; ++column) {
      if (holds_identifiers(layout, column) && noun_of(layout.names[column]) != Noun::Feature &&
          distinct_in_sample(layout, column).size() == rows) {
        return column;
      }
    }
  }
  const std::size_t last = layout.width - 1;
  const bool at_end = !holds_labels(distinct_in_sample(layout, 0), rows, layout) &&
                      is_text_column(layout, last) && distinct_in_sample(layout, last).size() == rows;
  return at_end ? last : 0;
}

std::vector<std::size_t> pick_columns(const LineReader& lines, const Layout& layout,
                                      const std::string& selector, std::vector<std::size_t>* factors) {
  if (selector.empty()) return {};
  const auto is_name = [&](const std::string& name) { return std::ranges::count(layout.names, name) > 0; };
  std::vector<std::size_t> picked;
  for (const std::string& item : is_name(selector) ? std::vector{selector} : selector_items(selector)) {
    if (const auto name = name_in_factor(item); name && factors != nullptr && !is_name(item)) {
      picked.push_back(factors->emplace_back(find_column(lines, layout, *name)));
      continue;
    }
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

bool wants_whole_table(const ReadRequest& request) {
  return request.selector.empty() && request.wanted.axes.size() == 2 && !request.wanted.may_have_levels;
}

/// The column that labels the rows if the first only numbers them, or else 0.
std::size_t labels_after_numbers(const Layout& layout, const ReadRequest& request,
                                 const std::vector<std::size_t>& picked) {
  if (!layout.has_header || layout.width < 3 || !names_row_numbers(layout.names[0]) ||
      !std::ranges::all_of(distinct_in_sample(layout, 0), is_digits)) {
    return 0;
  }
  const bool is_whole_table = wants_whole_table(request);
  // Where the first column repeats, only a column of identifiers shows that it is no label.
  const bool numbers_repeat = distinct_in_sample(layout, 0).size() < layout.sample.size();
  std::size_t of_text = 0;
  std::size_t repeating = 0;
  for (std::size_t column = 1; column < layout.width; ++column) {
    const bool identifies = holds_identifiers(layout, column);
    if (!identifies && !is_text_column(layout, column)) continue;
    if (column > 1 && std::ranges::count(picked, column) > 0) continue;
    if (distinct_in_sample(layout, column).size() == layout.sample.size()) {
      if (identifies || column == 1) return column;
      // Among covariates, text is data.
      if (of_text == 0 && !numbers_repeat && (is_whole_table || !picked.empty())) of_text = column;
    } else if (identifies && is_whole_table && repeating == 0 &&
               (column == 1 || noun_of(layout.names[column]) == Noun::Sample)) {
      repeating = column;
    }
  }
  return repeating > 0 ? repeating : of_text;
}

/// Whether it does, now that all the rows are read. Some may have been filtered out since they were numbered.
bool numbers_rows(const TextColumn& first, const TextColumn& second, const Layout& layout, std::size_t column,
                  bool is_whole_table) {
  const std::size_t rows = first.codes.size();
  if (!std::ranges::all_of(first.names, is_digits)) return false;
  const bool are_small = std::ranges::all_of(first.names, [&](const std::string& number) {
    return parse_number(number).value_or(0) <= 10 * static_cast<float>(rows);
  });
  const bool are_distinct = second.names.size() == rows && std::ranges::none_of(second.names, means_missing);
  // Large numbers are likelier Entrez IDs, with a symbol among the annotations.
  if (column > 1 && noun_of(layout.names[column]) != Noun::Sample) return are_distinct && are_small;
  return is_whole_table ? are_distinct || are_small
                        : are_distinct && (are_small || names_identifiers(layout.names[column]));
}

/// Takes out the columns that annotate the rows, if any of them holds text. Binding sees to those of other
/// tables, once it knows what their rows are.
std::vector<std::size_t> take_annotations(const Layout& layout, std::size_t labels,
                                          std::vector<std::size_t>& picked) {
  const auto is_text = [&](std::size_t column) { return is_text_column(layout, column); };
  std::vector<std::size_t> found;
  // Annotations stand to one side of the measurements.
  if (std::none_of(picked.begin(), picked.begin() + std::min<std::ptrdiff_t>(std::ssize(picked), 10),
                   is_text) &&
      (picked.empty() || !is_text(picked.back()))) {
    return found;
  }
  const std::vector<std::size_t> of_genes = find_gene_annotations(layout.names);
  const bool of_samples =
      noun_of(layout.names[0]) == Noun::Sample || noun_of(layout.names[labels]) == Noun::Sample;
  for (const std::size_t column : picked) {
    const std::string& name = layout.names[column];
    if (std::ranges::count(of_genes, column) > 0 ? !of_samples || is_text(column)
                                                 : names_identifiers(name) && is_text(column)) {
      found.push_back(column);
    }
  }
  if (found.size() == picked.size()) return {};
  std::erase_if(picked, [&](std::size_t column) { return std::ranges::count(found, column) > 0; });
  return found;
}

Dimension row_labels(const LineReader& lines, const Columns& columns, const TextColumn& labels) {
  require_memory(static_cast<double>(labels.codes.size() * sizeof(std::string)));
  Dimension rows = labelled_dimension("row", labels.expanded());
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

/// Which columns of a wide table are read, and as what.
struct WidePlan {
  std::size_t labels = 0;               ///< the column that likely labels the rows
  std::size_t after_numbers = 0;        ///< the one that does if that only numbers them, or 0
  std::vector<std::size_t> picked;      ///< those that hold the data
  std::vector<std::size_t> categories;  ///< among those
  std::vector<std::size_t> aside;
  ColumnPlan columns;

  /// Its place among the texts, where it is added if need be.
  std::size_t text(std::size_t column) {
    if (std::ranges::count(columns.texts, column) == 0) columns.texts.push_back(column);
    return std::ranges::find(columns.texts, column) - columns.texts.begin();
  }
};

bool has_categories(const Layout& layout, std::size_t column) {
  TextColumn sample;
  for (const auto& row : layout.sample) sample.add(row[column]);
  return holds_categories(sample);
}

WidePlan plan_wide_table(const LineReader& lines, const Layout& layout, const ReadRequest& request) {
  WidePlan plan{.labels = likely_label_column(layout)};
  plan.picked = pick_columns(lines, layout, request.selector,
                             request.wanted.may_have_levels ? &plan.categories : nullptr);
  if (plan.labels == 0) plan.after_numbers = labels_after_numbers(layout, request, plan.picked);
  plan.text(plan.labels);
  if (plan.after_numbers > 0) plan.text(plan.after_numbers);
  if (request.selector.empty()) {
    for (std::size_t column = 0; column < layout.width; ++column) {
      if (column != plan.labels && (column == 0 || column != plan.after_numbers))
        plan.picked.push_back(column);
    }
    if (plan.picked.empty() && (layout.sample.empty() || is_text_column(layout, 0)))
      refuse_no_columns(lines, layout);
    if (wants_whole_table(request)) plan.aside = take_annotations(layout, plan.after_numbers, plan.picked);
  }
  if (!request.wanted.labels) {
    for (const std::size_t column : plan.picked) {
      const bool is_asked = std::ranges::count(plan.categories, column) > 0;
      if (is_asked || (request.wanted.may_have_levels && has_categories(layout, column))) {
        if (!is_asked) plan.categories.push_back(column);
        plan.text(column);
      } else {
        plan.columns.numbers.push_back(column);
      }
    }
    plan.columns.may_be_sparse = plan.categories.empty();
    plan.columns.may_have_levels = request.wanted.may_have_levels;
  } else if (plan.picked.size() == 1) {
    plan.text(plan.picked[0]);
  } else {
    throw UserError(fmt::format("{}: one column of labels is needed\n  pick it as PATH:COLUMN, from {}",
                                lines.path(), some_of(layout.names, 20)));
  }
  return plan;
}

Dimension find_rows(const LineReader& lines, const Layout& layout, const ReadRequest& request, WidePlan& plan,
                    Columns& columns) {
  const TextColumn& first = columns.texts[0];
  const bool is_whole_table = wants_whole_table(request);
  if (plan.after_numbers > 0 &&
      numbers_rows(first, columns.texts[1], layout, plan.after_numbers, is_whole_table)) {
    Dimension rows = row_labels(lines, columns, columns.texts[1]);
    rows.title = layout.names[plan.after_numbers];
    rows.row_numbers = first.expanded();
    return rows;
  }
  if (plan.after_numbers > 0 && request.selector.empty())
    plan.aside.insert(plan.aside.begin(), plan.after_numbers);
  if (plan.labels > 0 || holds_labels(first.names, columns.lines.size(), layout) ||
      (is_whole_table && layout.has_header && names_identifiers(layout.names[0]))) {
    if (plan.picked.empty()) refuse_no_columns(lines, layout);
    Dimension rows = row_labels(lines, columns, first);
    if (layout.has_header) rows.title = layout.names[plan.labels];
    return rows;
  }
  if (request.selector.empty() && !request.wanted.labels) {
    prepend_column(lines, columns, plan.columns.numbers.size());
    plan.picked.insert(plan.picked.begin(), 0);
  }
  columns.notes.push_back(fmt::format(
      "the first column, {}, is data and not labels, so the rows are numbered", in_quotes(layout.names[0])));
  return numbered_dimension("row", std::ssize(columns.lines));
}

/// Spreads the table's numbers out, to put its categories between them.
void insert_categories(LabelledArray& table, WidePlan& plan, const Columns& columns) {
  const std::size_t height = table.dimensions[0].labels.size();
  const std::size_t width = plan.picked.size();
  const std::size_t numeric = width - plan.categories.size();
  const Entries<float> numbers =
      std::exchange(table.dense, allocate<float>(static_cast<double>(height) * static_cast<double>(width)));
  for (std::size_t column = 0, next = 0; column < width; ++column) {
    if (std::ranges::count(plan.categories, plan.picked[column]) > 0) {
      put_categories(table, column, columns.texts[plan.text(plan.picked[column])]);
      continue;
    }
    for (std::size_t row = 0; row < height; ++row)
      table.dense.own()[(row * width) + column] = numbers[(row * numeric) + next];
    ++next;
  }
}

LabelledArray read_wide_table(LineReader& lines, const Layout& layout, const ReadRequest& request) {
  WidePlan plan = plan_wide_table(lines, layout, request);
  Columns columns = read_columns(lines, layout, plan.columns);
  Dimension rows = find_rows(lines, layout, request, plan, columns);
  rows.lines = std::move(columns.lines);

  LabelledArray table;
  if (request.wanted.labels) {
    table = label_column(std::move(rows), layout.names[plan.picked[0]],
                         with_missing_marked(columns.texts[plan.text(plan.picked[0])]));
  } else {
    table.dimensions.push_back(std::move(rows));
    Dimension& across = table.dimensions.emplace_back(labelled_dimension("column", {}));
    for (const std::size_t column : plan.picked) across.labels.push_back(layout.names[column]);
    across.numbered = !layout.has_header;
    across.is_picked =
        !request.selector.empty() && std::ranges::none_of(selector_items(request.selector), is_column_range);
    table.dense = std::move(columns.dense);
    table.sparse = std::move(columns.sparse);
    if (!plan.categories.empty()) insert_categories(table, plan, columns);
  }
  table.format = describe(layout, "table");
  table.notes = std::move(columns.notes);
  if (!plan.aside.empty()) table.notes.push_back(say_set_aside(layout.names, plan.aside));
  return table;
}

/// GEO's series matrix describes the study and its samples above the table.
void skip_geo_preamble(LineReader& lines) {
  if (!lines.block()[0].text.starts_with("!Series_")) return;
  lines.skip_through("!series_matrix_table_begin");
  if (lines.block().size() > 2) return;
  throw UserError(lines.path() +
                  ": this GEO series matrix holds no values, as is usual for sequencing\n"
                  "  use the series' supplementary file of counts");
}

}  // namespace

bool is_column_range(std::string_view item) {
  const std::size_t dash = item.find('-');
  return dash != std::string_view::npos && is_digits(item.substr(0, dash)) &&
         (dash + 1 == item.size() || is_digits(item.substr(dash + 1)));
}

LabelledArray read_table(LineReader& lines, const ReadRequest& request) {
  skip_geo_preamble(lines);
  const Layout layout = find_table_layout(lines, request.selector);
  const std::optional<LongSelector> selector = find_long_selector(lines, layout, request);
  LabelledArray table = selector ? read_long_table(lines, layout, *selector, request.wanted)
                                 : read_wide_table(lines, layout, request);
  table.notes.insert(table.notes.begin(), layout.notes.begin(), layout.notes.end());
  return table;
}

}  // namespace famc
