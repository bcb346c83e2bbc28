#include "runtime/data/read.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <new>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

LabelledArray read_hdf5(const ReadRequest& request) {
  const Hdf5Node root = Hdf5Node::open(request.path);
  if (root.has("obs") || root.has("mod")) return read_anndata(root, request);
  if (root.has("row_attrs") || root.has("col_attrs")) return read_loom(root, request);
  return read_tenx_hdf5(root, request);
}

bool is_matrix_market(const LineReader& lines) {
  return lower_case(lines.block()[0].text).starts_with("%%matrixmarket");
}

bool is_gmt(const std::string& path) {
  return lower_case(path).ends_with(".gmt") || lower_case(path).ends_with(".gmt.gz");
}

Views list_modalities(const Source& source) {
  const Hdf5Node root = Hdf5Node::open(source.path);
  const std::vector<std::string> names = modalities_of(root);
  const std::string first = source.selector.substr(0, source.selector.find('/'));
  if (first == "mod" || std::ranges::count(names, first) > 0) return {};
  if (names.size() > 1 && modalities_are_groups(root)) {
    throw UserError(fmt::format(
        "{}: it was made with axis=1, so {} are groups of samples and not views\n"
        "  join them with anndata.concat(mdata.mod, label='group'), and bind the h5ad and its obs/group",
        source.path, some_of(names)));
  }
  Views views{.are_modalities = true};
  for (const std::string& name : names) {
    views.sources.emplace_back(name, fmt::format("{}:{}{}{}", source.path, name,
                                                 source.selector.empty() ? "" : "/", source.selector));
  }
  return views;
}

LabelledArray read_any_format(const ReadRequest& request) {
  if (std::filesystem::is_directory(request.path)) return read_tenx_folder(request);
  if (is_hdf5(request.path)) return read_hdf5(request);
  LineReader lines(request.path, request.progress);
  if (lines.block().empty()) throw UserError(request.path + ": the file is empty");
  if (is_matrix_market(lines)) return read_matrix_market(lines, request);
  if (is_gmt(request.path)) return read_gmt(lines, request);
  return read_table(lines, request);
}

/// Readers give a column as a matrix; this drops the sides of length one that are not wanted.
void drop_spare_dimensions(LabelledArray& array, const Wanted& wanted) {
  auto& dimensions = array.dimensions;
  if (dimensions.size() == wanted.axes.size()) return;
  if (array.sparse && (dimensions[0].labels.size() == 1 || dimensions[1].labels.size() == 1)) {
    array.dense = to_dense(*array.sparse, dimensions[1].labels.size());
    array.sparse.reset();
  }
  const std::string shape =
      fmt::format("{} x {}", dimensions[0].labels.size(), dimensions.back().labels.size());
  const std::string columns = some_of(dimensions.back().labels, 12);
  for (std::size_t i = dimensions.size(); i-- > 0 && dimensions.size() > wanted.axes.size();) {
    if (dimensions[i].labels.size() == 1)
      dimensions.erase(dimensions.begin() + static_cast<std::ptrdiff_t>(i));
  }
  array.reversed = false;
  array.orientation.clear();
  if (dimensions.size() == wanted.axes.size()) return;
  std::string remedy = "a single number is needed";
  if (wanted.axes.size() == 1) remedy = "one column is needed\n  pick it as PATH:COLUMN, from " + columns;
  if (wanted.axes.size() > 2) {
    remedy = fmt::format("data over [{}] must come from a long table", fmt::join(wanted.axes, ", "));
  }
  throw UserError(fmt::format("{}: this is a {} matrix, but {}", array.path, shape, remedy));
}

/// Makes a label column a matrix of one column.
void as_categories(LabelledArray& array) {
  for (const std::int32_t code : std::exchange(array.codes, {}))
    array.dense.own().push_back(code < 0 ? not_available : static_cast<float>(code));
  Dimension across = labelled_dimension("column", {array.dimensions[1].title});
  across.levels = {std::move(array.dimensions[1].labels)};
  array.dimensions[1] = std::move(across);
}

/// Whole numbers in memory come both as `codes` and as `dense`, since only the model knows if they are
/// groups.
void settle_column(LabelledArray& column, bool as_labels) {
  if (column.codes.empty() || column.dense.empty()) return;
  if (as_labels) {
    column.dense = {};
    return;
  }
  column.codes.clear();
  column.dimensions[1] = labelled_dimension("column", {column.dimensions[1].title});
  column.dimensions[1].is_picked = true;
}

void check_labels(const LabelledArray& array) {
  for (const Dimension& dimension : array.dimensions) {
    if (dimension.labels.empty())
      throw UserError(fmt::format("{}: there are no {}", array.path, dimension.origin));
    if (const auto broken = std::ranges::find_if_not(dimension.labels, is_utf8);
        broken != dimension.labels.end()) {
      throw UserError(
          fmt::format("{}: the label {} is not UTF-8 text\n  save the file with the UTF-8 encoding",
                      array.path, in_quotes(*broken)));
    }
  }
}

}  // namespace

Source parse_source(const std::string& text) {
  if (exists(text)) return {.path = text, .selector = ""};
  for (std::size_t colon = text.size(); colon-- > 0;) {
    if (text[colon] == ':' && exists(text.substr(0, colon))) {
      return {.path = text.substr(0, colon), .selector = text.substr(colon + 1)};
    }
  }
  throw UserError(fmt::format("there is no file {}", in_quotes(text.substr(0, text.rfind(':')))));
}

std::vector<std::string> selector_items(std::string_view selector) {
  std::vector<std::string> items;
  for (const auto item : std::views::split(selector, ','))
    items.emplace_back(trimmed({item.begin(), item.end()}));
  return items;
}

LabelledArray read_array(const std::string& source, const Wanted& wanted) {
  if (const auto number = parse_number(source); number && wanted.axes.empty() && !exists(source)) {
    LabelledArray scalar;
    scalar.path = source;
    scalar.format = "a number";
    scalar.dense = {*number};
    return scalar;
  }
  const auto [path, selector] = parse_source(source);
  ProgressMeter meter(path);
  LabelledArray array;
  try {
    array = read_any_format({.path = path, .selector = selector, .wanted = wanted, .progress = &meter});
  } catch (const std::bad_alloc&) {
    refuse_for_memory(path);
  } catch (const std::filesystem::filesystem_error& error) {
    throw UserError(fmt::format("{}: {}", path, error.code().message()));
  }
  array.path = path;
  return as_wanted(std::move(array), wanted);
}

LabelledArray as_wanted(LabelledArray array, const Wanted& wanted) {
  settle_column(array, wanted.labels);
  check_labels(array);
  if (!wanted.labels) {
    if (!array.codes.empty() && wanted.may_have_levels) as_categories(array);
    if (!wanted.may_have_levels &&
        std::ranges::any_of(array.dimensions, [](const Dimension& side) { return !side.levels.empty(); }))
      throw UserError(array.path + ": this has columns of categories, but numbers are needed");
    if (!array.codes.empty())
      throw UserError(array.path + ": this is a column of labels, but numbers are needed");
    drop_spare_dimensions(array, wanted);
  } else if (array.codes.empty()) {
    throw UserError(array.path +
                    ": this is a matrix, but a column of labels is needed\n  pick one, as in PATH:obs/batch");
  } else if (wanted.merges_labels) {
    merge_spellings(array.dimensions[1].labels, array.codes, array.notes, wanted.known);
  }
  return array;
}

LabelMatch match_rows(const LabelledArray& column, LabelList labels, const std::string& owner) {
  const Dimension& rows = column.dimensions[0];
  if (std::ranges::equal(rows.labels, labels) || std::ranges::equal(rows.row_numbers, labels)) {
    LabelMatch match{.places = std::vector<std::int32_t>(labels.size()), .count = std::ssize(labels)};
    std::iota(match.places.begin(), match.places.end(), 0);
    return match;
  }
  LabelList own = rows.numbered ? LabelList() : rows.labels;
  LabelMatch match = match_labels(labels, own);
  if (LabelMatch other = match_labels(labels, rows.row_numbers); other.count > match.count) {
    match = std::move(other);
    own = rows.row_numbers;
  }
  if (too_few_match(match.count, labels.size(), rows.labels.size())) {
    throw UserError(fmt::format(
        "{}: {} in {}\n  the file has {}\n  {} has {}", column.path,
        match.count == 0 ? "none of its rows is" : fmt::format("only {} of its rows are", match.count), owner,
        some_of(rows.labels), owner, some_of(labels)));
  }
  if (!match.repeated) return match;
  std::unordered_map<std::string_view, int> uses;
  for (const std::string& label : own) ++uses[label];
  for (const std::int32_t row : match.places) {
    if (row < 0 || uses[own[row]] == 1) continue;
    throw UserError(fmt::format("{}: the label {} repeats, so its rows cannot be matched to those of {}",
                                column.path, in_quotes(own[row]), owner));
  }
  return match;
}

Views list_views(const Source& source) {
  if (is_hdf5(source.path)) return list_modalities(source);
  // A pipe can be read only once.
  if (!std::filesystem::is_regular_file(source.path)) return {};
  LineReader lines(source.path, nullptr, 1U << 16U);
  if (lines.block().empty() || is_matrix_market(lines) || is_gmt(source.path)) return {};
  const LongViews found = find_long_views(lines, source.selector);
  Views views;
  for (const std::string& view : found.views) {
    views.sources.emplace_back(view, fmt::format("{}:{}{}view={}", source.path, source.selector,
                                                 source.selector.empty() ? "" : ",", view));
  }
  if (!found.group_selector.empty()) views.groups = source.path + ":" + found.group_selector;
  return views;
}

bool picks_columns(const Source& source) {
  if (source.selector.empty() || std::filesystem::is_directory(source.path)) return false;
  if (is_hdf5(source.path)) {
    const std::string path = "/" + source.selector;
    const auto frames = {"/obs/", "/var/", "/col_attrs/", "/row_attrs/"};
    return std::ranges::any_of(frames,
                               [&](const char* frame) { return path.find(frame) != std::string::npos; });
  }
  if (lower_case(source.path).find(".mtx") != std::string::npos) return false;
  return std::ranges::none_of(selector_items(source.selector), [](const std::string& item) {
    return item.find('=') != std::string::npos || is_column_range(item);
  });
}

}  // namespace famc
