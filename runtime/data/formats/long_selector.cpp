// Whether a table is a long one, which of its columns are its axes, and which views it holds.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/error.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/data/text/columns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

/// The one column whose name suits the axis best, or the table's width.
std::size_t column_for(const Layout& layout, const std::string& axis) {
  const Names& names = layout.names;
  if (std::ranges::count(names, axis) == 1) return std::ranges::find(names, axis) - names.begin();
  // A long table has few columns, and it takes time to weigh the names of a wide one.
  if (layout.width > 200) return layout.width;
  if (const std::size_t called = column_called(layout, lower_case(axis)); called < layout.width)
    return called;
  const auto suits = [&](const std::string& name) { return names_axis(name, axis); };
  if (std::ranges::count_if(names, suits) != 1) return layout.width;
  return std::ranges::find_if(names, suits) - names.begin();
}

bool has_repeated_text(const Layout& layout, std::size_t column) {
  std::set<std::string> distinct;
  for (const Names& row : layout.sample) distinct.insert(row[column]);
  return distinct.size() < layout.sample.size() && is_text_column(layout, column);
}

/// Whether the only spare column holds the values. Beside edges it is as often a p-value or a reference.
bool holds_values(const LineReader& lines, const Layout& layout, const std::string& name,
                  const Wanted& wanted) {
  const std::string word = lower_case(name);
  if (word == "value" || word == "mor" || word == "sign" || word.ends_with("weight")) return true;
  if (is_text_column(layout, find_column(lines, layout, name))) return false;
  const bool lists_edges =
      wanted.absent == 0 && !wanted.observed && std::ranges::count(wanted.axes, Noun::Sample, noun_of) == 0;
  return !lists_edges || word == "values" || word == "weights" || word == "strength" || word == "direction";
}

/// A table needs no selector to be read as a long one if its header names every axis.
Names implied_items(const LineReader& lines, const Layout& layout, const Wanted& wanted) {
  if (wanted.axes.size() < 2) return {};
  std::vector<std::size_t> columns;
  for (const std::string& axis : wanted.axes) {
    const std::size_t column = column_for(layout, axis);
    if (column == layout.width || std::ranges::count(columns, column) > 0) return {};
    columns.push_back(column);
  }
  // A wide table may have a column of numbers for a gene called `TF`, or for `protein`.
  const bool is_surely_long =
      column_called(layout, "value") < layout.width ||
      std::ranges::any_of(columns, [&](std::size_t column) { return has_repeated_text(layout, column); });
  Names items;
  Names rest = layout.names;
  for (std::size_t axis = 0; axis < columns.size(); ++axis) {
    const std::string& name = layout.names[columns[axis]];
    if (name != wanted.axes[axis] && !is_surely_long && !is_text_column(layout, columns[axis])) return {};
    items.push_back(wanted.axes[axis] + "=" + name);
    std::erase(rest, name);
  }
  std::erase_if(rest, [&](const std::string& name) {
    const bool names_parts = lower_case(name) == "view" || lower_case(name) == "group";
    return name.empty() || (names_parts && is_text_column(layout, find_column(lines, layout, name)));
  });
  for (const std::string& usual :
       wanted.absent == 0 ? Names{"value", "mor", "sign", "weight"} : Names{"value"}) {
    if (const auto found = std::ranges::find(rest, usual, lower_case); found != rest.end())
      rest = Names{*found};
  }
  if (rest.size() > 1 || (rest.size() == 1 && !holds_values(lines, layout, rest[0], wanted))) {
    throw UserError(
        fmt::format("{0}: this is a long table, and it is unclear whether {1}{2} holds its values\n"
                    "  if so, write PATH:{3},{4}\n  if each row is just a 1, write PATH:{3}",
                    lines.path(), rest.size() > 1 ? "one of " : "", some_of(rest),
                    fmt::to_string(fmt::join(items, ",")), rest.size() > 1 ? "VALUES" : rest[0]));
  }
  items.insert(items.end(), rest.begin(), rest.end());
  return items;
}

bool names_a_column(const std::string& item) { return item.find('=') != std::string::npos; }

}  // namespace

Layout find_table_layout(const LineReader& lines, const std::string& selector) {
  Names picked = selector_items(selector);
  std::erase_if(picked, [](const std::string& item) { return item.starts_with("view="); });
  for (std::string& item : picked) item = name_in_factor(item).value_or(item.substr(item.find('=') + 1));
  return find_layout(lines, picked);
}

std::optional<LongSelector> find_long_selector(const LineReader& lines, const Layout& layout,
                                               const ReadRequest& request) {
  if (!request.selector.empty() && std::ranges::count(layout.names, request.selector) > 0)
    return std::nullopt;
  LongSelector selector{.items = selector_items(request.selector)};
  const auto view =
      std::ranges::find_if(selector.items, [](const std::string& item) { return item.starts_with("view="); });
  if (view != selector.items.end() && std::ranges::count(request.wanted.axes, "view") == 0) {
    selector.view = view->substr(view->find('=') + 1);
    selector.items.erase(view);
  }
  if (selector.items.empty()) selector.items = implied_items(lines, layout, request.wanted);
  if (!selector.view && std::ranges::none_of(selector.items, names_a_column)) return std::nullopt;
  return selector;
}

LongViews find_long_views(LineReader& lines, const std::string& selector) {
  const auto mentions_parts = [](const Line& line) {
    const std::string start = lower_case(line.text.substr(0, 1000));
    return start.find("view") != std::string::npos || start.find("group") != std::string::npos;
  };
  const std::span top = std::span(lines.block()).first(std::min<std::size_t>(lines.block().size(), 40));
  if (std::ranges::none_of(top, mentions_parts)) return {};
  const Layout layout = find_table_layout(lines, selector);
  Names items = selector_items(selector);
  const bool is_picked =
      std::erase_if(items, [](const std::string& item) { return item.starts_with("view="); }) > 0;
  if (items.empty()) items = implied_items(lines, layout, {.axes = {"sample", "feature"}});
  if (std::ranges::none_of(items, names_a_column)) return {};

  LongViews found;
  const auto is_spare = [&](std::size_t column) {
    return column < layout.width &&
           std::ranges::none_of(
               items,
               [&](const std::string& item) {
                 return find_column(lines, layout, item.substr(item.find('=') + 1)) == column;
               });
  };
  const auto samples =
      std::ranges::find_if(items, [](const std::string& item) { return item.starts_with("sample="); });
  if (const std::size_t groups = column_called(layout, "group"); is_spare(groups) && samples != items.end())
    found.group_selector = *samples + "," + layout.names[groups];
  if (const std::size_t views = column_called(layout, "view"); is_spare(views) && !is_picked) {
    Columns columns = read_columns(lines, layout, {.texts = {views}});
    merge_spellings(columns.texts[0].names, columns.texts[0].codes, columns.notes);
    found.views = std::move(columns.texts[0].names);
    std::erase(found.views, "");
  }
  return found;
}

}  // namespace famc
