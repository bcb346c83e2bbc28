// A long table or an edge list: a column of labels for each axis, and perhaps one of values.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;
using Positions = std::vector<std::int64_t>;

/// The axes' columns come first among the texts, in the order of the axes.
ColumnPlan plan_columns(const LineReader& lines, const Layout& layout, const Names& items,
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
    auto axis = std::ranges::find(wanted.axes, item.substr(0, equals));
    if (wanted.axes.size() == 1 && names_axis(item.substr(0, equals), wanted.axes[0]))
      axis = wanted.axes.begin();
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

void keep_rows(Columns& columns, const std::vector<bool>& kept) {
  const auto filter = [&](auto& values) {
    std::size_t length = 0;
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (kept[row]) values[length++] = values[row];
    }
    values.resize(length);
  };
  filter(columns.lines);
  filter(columns.dense);
  for (TextColumn& column : columns.texts) {
    filter(column.codes);
    Names names;
    std::vector<std::int32_t> places(column.names.size(), -1);
    for (std::int32_t& code : column.codes) {
      if (code < 0) continue;
      if (places[code] < 0) {
        places[code] = static_cast<std::int32_t>(names.size());
        names.push_back(std::move(column.names[code]));
      }
      code = places[code];
    }
    column.names = std::move(names);
  }
}

/// The last of the texts says which view each row belongs to.
void keep_view(const LineReader& lines, Columns& columns, const std::optional<std::string>& view) {
  TextColumn views = std::move(columns.texts.back());
  columns.texts.pop_back();
  merge_spellings(views.names, views.codes, columns.notes);
  if (!view && views.names.size() == 1) return;
  const std::int32_t picked = view ? match_labels({&*view, 1}, views.names).places[0] : -1;
  if (picked < 0) {
    throw UserError(
        fmt::format("{}: this long table holds the views {}\n  pick one of them, as in PATH:view={}",
                    lines.path(), some_of(views.names, 20), views.names[0]));
  }
  std::vector<bool> kept;
  kept.reserve(views.codes.size());
  for (const std::int32_t code : views.codes) kept.push_back(code == picked);
  keep_rows(columns, kept);
}

/// Each row's row-major position in the array.
Positions find_positions(const Columns& columns, std::size_t axes) {
  Positions positions = allocate<std::int64_t>(static_cast<double>(columns.lines.size()));
  double volume = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const TextColumn& column = columns.texts[axis];
    volume *= static_cast<double>(column.names.size());
    if (axis > 1) require_memory(volume * sizeof(float));
    for (std::size_t row = 0; row < positions.size(); ++row)
      positions[row] = (positions[row] * std::ssize(column.names)) + column.codes[row];
  }
  return positions;
}

/// Each row that has the labels of an earlier one, after the first that has them.
using Repeats = std::vector<std::pair<std::size_t, std::size_t>>;

Repeats find_repeats(const Positions& positions) {
  require_memory(static_cast<double>(positions.size() * sizeof(positions[0])));
  Positions order = positions;
  std::ranges::sort(order);
  if (std::ranges::adjacent_find(order) == order.end()) return {};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t row) { return positions[row]; });
  Repeats repeats;
  for (std::size_t i = 1, first = 0; i < order.size(); ++i) {
    if (positions[order[i]] == positions[order[first]]) {
      repeats.emplace_back(order[first], order[i]);
    } else {
      first = i;
    }
  }
  return repeats;
}

/// Two rows for one count could as well be meant to add up.
const Repeats::value_type* find_conflict(const Repeats& repeats, const Columns& columns,
                                         const Wanted& wanted) {
  const auto conflict = std::ranges::find_if(repeats, [&](const auto& rows) {
    if (wanted.labels)
      return columns.texts.back().codes[rows.first] != columns.texts.back().codes[rows.second];
    const auto [one, other] = std::pair(columns.dense[rows.first], columns.dense[rows.second]);
    return wanted.counts || (one != other && !(std::isnan(one) && std::isnan(other)));
  });
  return conflict == repeats.end() ? nullptr : &*conflict;
}

bool lists_edges(const Wanted& wanted) {
  const auto has = [&](Noun noun) { return std::ranges::count(wanted.axes, noun, noun_of) > 0; };
  return wanted.absent == 0 && !wanted.observed && !wanted.labels && has(Noun::Feature) && !has(Noun::Sample);
}

/// Spellings that have different measurements in one sample are different things.
void merge_labels(Columns& columns, const Wanted& wanted) {
  for (std::size_t axis = 0; axis < wanted.axes.size(); ++axis) {
    TextColumn& column = columns.texts[axis];
    std::optional<MergedColumn> merged = merged_spellings(column.names, column.codes, wanted.known);
    if (merged && !lists_edges(wanted)) {
      std::swap(column.codes, merged->codes);
      const Repeats repeats = find_repeats(find_positions(columns, wanted.axes.size()));
      std::swap(column.codes, merged->codes);
      if (find_conflict(repeats, columns, wanted) != nullptr)
        merged = merged_spellings(column.names, column.codes, wanted.known, true);
    }
    if (!merged) continue;
    column.names = std::move(merged->names);
    column.codes = std::move(merged->codes);
    columns.notes.push_back(merged->note);
  }
}

void drop_repeats(const LineReader& lines, Columns& columns, const Repeats& repeats, const Wanted& wanted) {
  if (const auto* conflict = find_conflict(repeats, columns, wanted)) {
    Names labels;
    for (std::size_t axis = 0; axis < wanted.axes.size(); ++axis) {
      const TextColumn& column = columns.texts[axis];
      labels.push_back(wanted.axes[axis] + " " + in_quotes(column.names[column.codes[conflict->first]]));
    }
    throw UserError(fmt::format("{}: line {} and line {} both give {}\n  keep one row for each", lines.path(),
                                columns.lines[conflict->first], columns.lines[conflict->second],
                                fmt::join(labels, " and ")));
  }
  std::vector<bool> kept(columns.lines.size(), true);
  for (const auto& [first, later] : repeats) kept[later] = false;
  keep_rows(columns, kept);
  if (!wanted.labels)
    columns.notes.push_back(
        fmt::format("passed over {} that said the same again", counted(std::ssize(repeats), "row")));
}

void refuse_missing_labels(const LineReader& lines, const Columns& columns, std::size_t count) {
  for (const TextColumn& column : std::span(columns.texts).first(count)) {
    const auto empty = std::ranges::find(column.names, "");
    if (empty == column.names.end()) continue;
    const auto row = std::ranges::find(column.codes, empty - column.names.begin()) - column.codes.begin();
    lines.fail(columns.lines[row], "a label is missing from this row");
  }
}

/// To be listed is to be an edge, so one without a sign is read as in a list that gives no signs.
void fill_unknown_signs(Columns& columns) {
  const auto is_nan = [](float value) { return std::isnan(value); };
  const std::int64_t count = std::ranges::count_if(columns.dense, is_nan);
  if (count == 0) return;
  std::ranges::replace_if(columns.dense, is_nan, 1.0F);
  columns.notes.push_back(
      fmt::format("{} of unknown sign kept, as a 1 like those of an unsigned list", counted(count, "edge")));
}

}  // namespace

LabelledArray read_long_table(LineReader& lines, const Layout& layout, const LongSelector& selector,
                              const Wanted& wanted) {
  const std::size_t axes = wanted.axes.size();
  ColumnPlan plan = plan_columns(lines, layout, selector.items, wanted);
  const std::size_t views = column_called(layout, "view");
  const bool has_views = views < layout.width && std::ranges::count(plan.texts, views) == 0 &&
                         (wanted.observed || selector.view);
  if (selector.view && !has_views)
    throw UserError(lines.path() + ": there is no column of views to pick from");
  if (has_views) plan.texts.push_back(views);
  Columns columns = read_columns(lines, layout, plan);
  refuse_missing_labels(lines, columns, has_views && !wanted.labels ? axes + 1 : axes);
  if (has_views) keep_view(lines, columns, selector.view);

  const bool lists_ones = plan.numbers.empty() && !wanted.labels;
  if (lists_ones) columns.dense = allocate(static_cast<double>(columns.lines.size()), 1.0F);
  if (wanted.labels) {
    TextColumn& values = columns.texts.back() = with_missing_marked(columns.texts.back());
    merge_spellings(values.names, values.codes, columns.notes);
  }
  if (lists_edges(wanted)) fill_unknown_signs(columns);
  merge_labels(columns, wanted);
  Positions positions = find_positions(columns, axes);
  if (const Repeats repeats = find_repeats(positions); !repeats.empty()) {
    drop_repeats(lines, columns, repeats, wanted);
    positions = find_positions(columns, axes);
  }

  LabelledArray array;
  double volume = 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::string& name = layout.names[plan.texts[axis]];
    Dimension& dimension = array.dimensions.emplace_back(
        labelled_dimension(wanted.axes[axis], std::move(columns.texts[axis].names)));
    dimension.origin = "values of " + in_quotes(name);
    volume *= static_cast<double>(dimension.labels.size());
  }
  // Values that are all 1 say no more than the list does.
  array.lacks_only_zeros =
      wanted.observed && !wanted.labels && std::isnan(wanted.absent) &&
      std::ranges::count(columns.dense, 1.0F) > 0 &&
      std::ranges::all_of(columns.dense, [](float x) { return x == 1 || std::isnan(x); });
  const float absent = array.lacks_only_zeros ? 0 : wanted.absent;
  if (wanted.labels) {
    array = label_column(array.dimensions[0], layout.names[plan.texts[1]], std::move(columns.texts[1]));
  } else if (axes == 2 && absent == 0) {
    array.sparse = from_entries(array.dimensions[0].labels.size(), columns.texts[0].codes,
                                std::move(columns.texts[1].codes), std::move(columns.dense));
  } else {
    array.dense = allocate(volume, absent);
    for (std::size_t row = 0; row < positions.size(); ++row)
      array.dense.own()[positions[row]] = columns.dense[row];
  }
  array.format = describe(layout, "long table");
  if (axes == 2) array.orientation = "the names of the long table's columns";
  array.notes = std::move(columns.notes);
  if (lists_ones) array.notes.emplace_back("no column of values was named, so each row is a 1");
  if (!lists_ones && array.lacks_only_zeros) array.notes.emplace_back("every value is 1, so each row is a 1");
  if (array.lacks_only_zeros)
    array.notes.back() +=
        " and all else 0; if some samples were not measured, give a matrix with NA for them";
  return array;
}

}  // namespace famc
