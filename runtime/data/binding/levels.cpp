// A column of categories becomes a column of 0 and 1 for each. None is left out as a reference: a proper
// prior needs none, and so no result depends on which category comes first.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/data/annotations.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

/// The levels of a column among labels such as `batch=a`.
Names known_levels(const std::string& column, LabelList known) {
  Names levels;
  for (const std::string& label : known) {
    if (label.size() <= column.size() || label[column.size()] != '=') continue;
    const std::string name = label.substr(0, column.size());
    if (match_labels({&name, 1}, {&column, 1}).count > 0) levels.push_back(label.substr(column.size() + 1));
  }
  return levels;
}

/// Each row's level. Numbers, which a fit may have known as categories, each stand for themselves.
TextColumn read_levels(const LabelledArray& matrix, std::size_t column, const Names& levels) {
  TextColumn texts;
  for (std::size_t at = column; at < matrix.dense.size(); at += matrix.dimensions[1].labels.size()) {
    const float value = matrix.dense[at];
    if (std::isnan(value)) {
      texts.add_missing();
    } else if (levels.empty()) {
      texts.add(fmt::to_string(value));
    } else {
      texts.add(levels.at(static_cast<std::size_t>(value)));
    }
  }
  return texts;
}

/// Gives the levels the fit's spellings, and adds those that no row here has.
void adopt_levels(TextColumn& texts, const Names& known, Names& notes) {
  const LabelMatch match = match_labels(known, texts.names);
  if (!match.note.empty()) notes.push_back("among its categories, " + match.note);
  for (std::size_t i = 0; i < known.size(); ++i) {
    if (match.places[i] < 0) {
      texts.names.push_back(known[i]);
    } else {
      texts.names[match.places[i]] = known[i];
    }
  }
}

/// A batch that is numbered would silently get one slope.
void note_codes(LabelledArray& matrix) {
  const Dimension& across = matrix.dimensions[1];
  const std::size_t width = across.labels.size();
  for (std::size_t column = 0; column < width && across.is_picked; ++column) {
    if (!across.levels.empty() && !across.levels[column].empty()) continue;
    std::vector<float> values;
    for (std::size_t at = column; at < matrix.dense.size(); at += width) values.push_back(matrix.dense[at]);
    if (!look_like_codes(values)) continue;
    matrix.notes.push_back(
        fmt::format("{} is read as a quantity; if its numbers name categories, pick it as factor({})",
                    in_quotes(across.labels[column]), across.labels[column]));
  }
}

}  // namespace

void expand_levels(BoundInput& bound, LabelList known) {
  LabelledArray& matrix = bound.array;
  Dimension& across = matrix.dimensions[1];
  const std::size_t width = across.labels.size();
  const std::size_t height = matrix.dimensions[0].labels.size();
  const auto is_known = [&](const std::string& column) { return !known_levels(column, known).empty(); };
  const bool may_be_known =
      across.item == "column" && !matrix.unread && std::ranges::any_of(known, [](const std::string& label) {
        return label.find('=') != std::string::npos;
      });
  if (known.empty()) note_codes(matrix);
  if (across.levels.empty() && (!may_be_known || std::ranges::none_of(across.labels, is_known))) return;
  across.levels.resize(width);
  if (matrix.sparse) matrix.dense = to_dense(*matrix.sparse, width);

  Names labels;
  std::vector<Names> levels;
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
  const auto add = [&](std::size_t row, std::size_t column, float value) {
    rows.push_back(static_cast<std::int32_t>(row));
    columns.push_back(static_cast<std::int32_t>(labels.size() + column));
    values.push_back(value);
  };
  for (std::size_t column = 0; column < width; ++column) {
    const std::string& name = across.labels[column];
    if (across.levels[column].empty() && !is_known(name)) {
      for (std::size_t row = 0; row < height; ++row) add(row, 0, matrix.dense[(row * width) + column]);
      labels.push_back(name);
      levels.emplace_back();
      continue;
    }
    TextColumn texts = read_levels(matrix, column, across.levels[column]);
    merge_spellings(texts.names, texts.codes, matrix.notes);
    if (known.empty() && texts.names.size() == height && height > 2) {
      throw UserError(
          fmt::format("{}: the column {} has another value in every row, so it holds no categories",
                      bound.title(), in_quotes(name)),
          "pick the columns to use, as in PATH:age,batch");
    }
    adopt_levels(texts, known_levels(name, known), matrix.notes);
    for (std::size_t row = 0; row < height; ++row) {
      if (texts.codes[row] >= 0) add(row, texts.codes[row], 1);
      for (std::size_t level = 0; texts.codes[row] < 0 && level < texts.names.size(); ++level)
        add(row, level, not_available);
    }
    for (const std::string& level : texts.names) {
      labels.push_back(fmt::format("{}={}", name, level));
      levels.push_back(known.empty() || is_known(name) ? Names{level} : Names{});
    }
    matrix.notes.push_back(
        fmt::format("{} holds categories, each of which gets a column of 0 and 1", in_quotes(name)));
  }
  matrix.sparse = from_entries(height, rows, std::move(columns), std::move(values));
  matrix.dense = {};
  across.labels = std::move(labels);
  across.levels = std::move(levels);
  across.numbered = false;
  across.is_picked = true;
  if (matrix.orientation.empty()) matrix.orientation = "its columns of categories";
}

void settle_levels(std::vector<BoundInput>& inputs, AxisLabels& labels, const AxisLabels& known) {
  for (BoundInput& bound : inputs) {
    if (!bound.is_matrix() || bound.array.dimensions[1].levels.empty() || !bound.array.sparse) continue;
    const Dimension& across = bound.array.dimensions[1];
    const SparseRows& matrix = *bound.array.sparse;
    const Axis axis = bound.axes[1];
    Marks unused(labels[axis].size());
    for (std::size_t column = 0; column < across.labels.size(); ++column) {
      if (!across.levels[column].empty() && bound.places[1][column] >= 0) unused[bound.places[1][column]] = 1;
    }
    const bool is_fixed = !known.empty() && !known[axis].empty();
    for (std::size_t row = 0; row < bound.places[0].size(); ++row) {
      for (std::int64_t i = matrix.offsets[row]; i < matrix.offsets[row + 1] && bound.places[0][row] >= 0;
           ++i) {
        const std::int32_t column = matrix.columns[i];
        if (across.levels[column].empty() || matrix.values[i] != 1) continue;
        if (bound.places[1][column] >= 0) {
          unused[bound.places[1][column]] = 0;
        } else if (is_fixed) {
          throw UserError(
              fmt::format("{}: {} has {}, which no sample of the fit had", bound.title(),
                          in_quotes(bound.array.dimensions[0].labels[row]), in_quotes(across.labels[column])),
              "its effect is unknown: leave such samples out, or fit them together with the others");
        }
      }
    }
    if (!is_fixed && std::ranges::count(unused, 0) > 0) remove_labels(inputs, labels, axis, unused);
  }
}

}  // namespace famc
