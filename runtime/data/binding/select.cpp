#include "runtime/data/binding/select.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/data/binding/variation.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/data/read.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

bool carries(const BoundInput& bound, Axis axis) {
  return !bound.source.empty() && std::ranges::count(bound.axes, axis) > 0;
}

/// The input whose summary says what an option did: an observed one, if any has the axis.
BoundInput& main_carrier(std::span<BoundInput> inputs, Axis axis, const std::string& given) {
  for (const bool observed : {true, false}) {
    for (BoundInput& bound : inputs) {
      if (carries(bound, axis) && bound.is_observed() == observed) return bound;
    }
  }
  throw UserError(given + ": no data have that axis");
}

/// As text. A column of numbers that is in memory stays as it is.
LabelledArray read_column(const std::string& source, const Inputs& options) {
  Wanted wanted{.axes = {"row"}, .labels = true, .merges_labels = false};
  const auto given = options.arrays.find(source);
  if (given == options.arrays.end()) return read_array(source, wanted);
  wanted.labels = !given->second.codes.empty();
  return as_wanted(given->second, wanted);
}

std::string text_at(const LabelledArray& column, std::size_t row) {
  if (column.codes.empty()) return std::isnan(column.dense[row]) ? "" : fmt::to_string(column.dense[row]);
  return column.codes[row] < 0 ? "" : column.dimensions[1].labels[column.codes[row]];
}

/// A label with no new name keeps its own. Of those with the same, the first in the data gets it as it is.
Renaming read_renaming(Axis axis, const LabelledArray& column, const std::vector<BoundInput>& inputs) {
  Renaming renaming{.axis = axis, .from = column.dimensions[0].labels, .source = column.path};
  std::vector<std::size_t> order;
  std::vector<bool> is_listed(renaming.from.size());
  const auto list = [&](std::size_t row) {
    if (!is_listed[row]) order.push_back(row);
    is_listed[row] = true;
  };
  for (const BoundInput& bound : inputs) {
    if (!bound.is_observed() || !carries(bound, axis)) continue;
    for (const Dimension& dimension : bound.array.dimensions) {
      for (const std::int32_t row : renaming.rows_for(dimension)) {
        if (row >= 0) list(row);
      }
    }
  }
  for (std::size_t row = 0; row < is_listed.size(); ++row) list(row);

  Names names;
  for (const std::size_t row : order) {
    std::string name = text_at(column, row);
    names.push_back(name.empty() || name == "nan" ? renaming.from[row] : std::move(name));
  }
  make_unique(names);
  renaming.to.resize(names.size());
  for (std::size_t i = 0; i < order.size(); ++i) renaming.to[order[i]] = std::move(names[i]);
  return renaming;
}

bool is_true(const LabelledArray& column, std::size_t row, const std::string& given) {
  const std::string text = lower_case(text_at(column, row));
  if (text == "yes" || text == "y" || text == "t") return true;
  if (text == "no" || text == "n" || text == "f" || text.empty()) return false;
  const std::optional<float> value = parse_number(text);
  if (value == 0 || value == 1) return value == 1;
  throw UserError(fmt::format("{}: {} has {}, which is neither true nor false", given,
                              in_quotes(column.dimensions[0].labels[row]), in_quotes(text_at(column, row))),
                  "pick a column of TRUE and FALSE, or of 1 and 0");
}

}  // namespace

std::vector<std::int32_t> Renaming::rows_for(const Dimension& dimension) const {
  if (dimension.labels == from) {
    std::vector<std::int32_t> rows(from.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }
  if (dimension.numbered) return {};
  LabelMatch match = match_labels(dimension.labels, from);
  if (too_few_match(match.count, dimension.labels.size(), from.size())) return {};
  return std::move(match.places);
}

std::int64_t Renaming::apply(Dimension& dimension) const {
  const std::vector<std::int32_t> rows = rows_for(dimension);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] >= 0) dimension.labels[i] = to[rows[i]];
  }
  dimension.numbered = dimension.numbered && rows.empty();
  return std::ssize(rows) - std::ranges::count(rows, -1);
}

std::vector<Axis> find_axes(const Model& model, const std::string& option_name, const std::string& name) {
  const Graph& graph = *model.graph;
  std::vector<Axis> axes;
  Names known;
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    known.push_back(graph.axes[axis].name);
    if (known.back() == name || short_name(graph, axis) == name) axes.push_back(graph.original(axis));
  }
  if (!axes.empty()) return axes;
  throw UserError(fmt::format("{}: the model has no such axis\n  its axes are {}", option(option_name, name),
                              some_of(known, 20)));
}

std::vector<Renaming> find_renamings(const Problem& problem, const Inputs& options,
                                     const std::vector<BoundInput>& inputs, const AxisLabels& known) {
  std::vector<Renaming> renamings;
  for (const auto& [name, source] : options.labels) {
    const LabelledArray column = read_column(source, options);
    for (const Axis axis : find_axes(problem.model, "labels", name))
      renamings.push_back(read_renaming(axis, column, inputs));
  }
  for (Axis axis = 0; axis < std::ssize(known); ++axis) {
    const auto former = problem.former_labels.find(problem.model.graph->axes[axis].name);
    if (former != problem.former_labels.end() && former->second.size() == known[axis].size())
      renamings.push_back({.axis = axis, .from = former->second, .to = known[axis]});
  }
  return renamings;
}

void rename(std::span<BoundInput> inputs, const std::vector<Renaming>& renamings, const Graph& graph) {
  for (const Renaming& renaming : renamings) {
    const std::string& axis = graph.axes[renaming.axis].name;
    bool is_used = false;
    for (BoundInput& bound : inputs) {
      for (std::size_t side = 0; side < bound.axes.size(); ++side) {
        if (bound.axes[side] != renaming.axis) continue;
        const std::int64_t count = renaming.apply(bound.array.dimensions[side]);
        if (count == 0) continue;
        is_used = true;
        bound.array.notes.push_back(fmt::format("{} of '{}' renamed as in {}", counted(count, "label"), axis,
                                                renaming.source.empty() ? "the fit" : renaming.source));
      }
    }
    if (is_used || renaming.source.empty()) continue;
    const std::string given = option("labels", axis + "=" + renaming.source);
    const BoundInput& bound = main_carrier(inputs, renaming.axis, given);
    const Dimension& own =
        bound.array.dimensions[std::ranges::find(bound.axes, renaming.axis) - bound.axes.begin()];
    throw UserError(fmt::format("{}: its rows are not the labels of '{}'\n  the file has {}\n  {} has {}",
                                given, axis, some_of(renaming.from), bound.name, some_of(own.labels)));
  }
}

Names former_labels(Names labels, Axis axis, const std::vector<Renaming>& renamings) {
  for (const Renaming& renaming : std::views::reverse(renamings)) {
    if (renaming.axis != axis) continue;
    std::unordered_map<std::string_view, const std::string*> former;
    for (std::size_t i = 0; i < renaming.to.size(); ++i) former.emplace(renaming.to[i], &renaming.from[i]);
    for (std::string& label : labels) {
      if (const auto found = former.find(label); found != former.end()) label = *found->second;
    }
  }
  return labels;
}

void keep_marked(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                 const Inputs& options, const std::vector<Renaming>& renamings) {
  // All are matched first, since a list that repeats labels matches only while it is whole.
  std::map<Axis, Marks> dropped;
  for (const auto& [name, source] : options.keep) {
    const std::string given = option("keep", fmt::format("{}={}", name, source));
    const LabelledArray column = read_column(source, options);
    for (const Axis axis : find_axes(model, "keep", name)) {
      std::vector<std::string>& notes = main_carrier(inputs, axis, given).array.notes;
      const std::string& axis_name = model.graph->axes[axis].name;
      const Names former = former_labels(labels[axis], axis, renamings);
      const Names& rows = column.dimensions[0].labels;
      const bool by_former = former != labels[axis] &&
                             match_labels(former, rows).count >= match_labels(labels[axis], rows).count;
      const LabelMatch match = match_rows(column, by_former ? former : labels[axis], in_quotes(axis_name));
      Marks& marks = dropped.try_emplace(axis, labels[axis].size()).first->second;
      for (std::size_t i = 0; i < marks.size(); ++i) {
        if (match.places[i] < 0 || !is_true(column, match.places[i], given)) marks[i] = 1;
      }
      const std::int64_t left = std::ranges::count(marks, 0);
      if (left == 0) throw UserError(fmt::format("{}: this leaves no label of '{}'", given, axis_name));
      notes.push_back(fmt::format("{} leaves {} of the {} labels of '{}'", given, with_commas(left),
                                  with_commas(std::ssize(marks)), axis_name));
      if (const std::int64_t lacking = std::ssize(marks) - match.count; lacking > 0)
        notes.back() += fmt::format("; its file lacks {}", with_commas(lacking));
      if (!match.note.empty()) notes.back() += "; " + match.note;
    }
  }
  for (const auto& [axis, marks] : dropped) remove_labels(inputs, labels, axis, marks);
}

void keep_most_variable(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                        const Inputs& options) {
  for (const auto& [name, number] : options.most_variable) {
    const std::string given = option("most-variable", fmt::format("{}={}", name, number));
    std::size_t wanted = 0;
    if (is_digits(number)) std::from_chars(number.data(), number.data() + number.size(), wanted);
    if (wanted == 0) throw UserError(given + ": expected a whole number from 1");
    for (const Axis axis : find_axes(model, "most-variable", name)) {
      BoundInput& bound = main_carrier(inputs, axis, given);
      if (!bound.is_observed() || !bound.is_matrix() ||
          (axis == sample_axis(model) && noun_of(name) != Noun::Feature) ||
          (bound.array.unread && bound.axes[1] != axis))
        throw UserError(given + ": that axis does not hold the features of an observed matrix");
      const std::size_t size = labels[axis].size();
      if (wanted >= size) continue;
      const Variability variation = measure_variation(bound, bound.axes[1] == axis ? 1 : 0, labels);
      std::vector<std::size_t> order(size);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater(), [&](std::size_t at) { return variation.scores[at]; });
      Marks marks(size, 1);
      for (const std::size_t at : std::span(order).first(wanted)) marks[at] = 0;
      remove_labels(inputs, labels, axis, marks);
      bound.array.notes.push_back(fmt::format(
          "of the {} labels of '{}', kept the {} {}", with_commas(std::ssize(marks)),
          model.graph->axes[axis].name, with_commas(std::ssize(labels[axis])),
          variation.of_counts ? "that vary most for counts of their mean" : "with the largest variance"));
    }
  }
}

}  // namespace famc
