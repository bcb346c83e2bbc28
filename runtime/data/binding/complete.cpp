#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/error.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// The labels of one of the input's axes that its file does not have.
Marks lacking_labels(const BoundInput& bound, std::size_t side, const AxisLabels& labels) {
  Marks marks(labels[bound.axes[side]].size(), 1);
  for (const std::int32_t place : bound.places[side]) {
    if (place >= 0) marks[place] = 0;
  }
  return marks;
}

/// The labels of one of the input's axes at which it has an NA, or a group that is not on its axis.
Marks labels_with_gaps(const BoundInput& bound, std::size_t side, const AxisLabels& labels) {
  Marks marks(labels[bound.axes[side]].size());
  if (bound.is_label_column()) {
    const std::vector<std::int32_t> codes = arrange_codes(bound, labels);
    for (std::size_t row = 0; row < codes.size(); ++row) marks[row] = codes[row] < 0 ? 1 : 0;
  } else {
    visit_kept_entries(
        bound, [](float value) { return std::isnan(value); },
        [&](auto position, float) { marks[bound.places[side][position[side]]] = 1; });
  }
  return marks;
}

std::vector<std::string> marked_labels(const Marks& marks, const std::vector<std::string>& labels) {
  std::vector<std::string> marked;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (marks[i] != 0) marked.push_back(labels[i]);
  }
  return marked;
}

/// A table of annotations often covers more samples, and so more groups, than the observed data do.
void remove_empty_groups(std::vector<BoundInput>& inputs, AxisLabels& labels) {
  for (bool changed = true; changed;) {
    changed = false;
    for (const BoundInput& column : inputs) {
      if (!column.is_label_column()) continue;
      const Axis axis = column.axes[1];
      Marks empty(labels[axis].size(), 1);
      for (const BoundInput& bound : inputs) {
        if (bound.is_observed() && std::ranges::count(bound.axes, axis) > 0) std::ranges::fill(empty, 0);
        if (!bound.is_label_column() || bound.axes[1] != axis) continue;
        for (const std::int32_t code : arrange_codes(bound, labels)) {
          if (code >= 0) empty[code] = 0;
        }
      }
      changed = !remove_labels(inputs, labels, axis, empty).empty() || changed;
    }
  }
}

bool drop_once(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
               const std::vector<Axis>& droppable) {
  for (const auto find : {lacking_labels, labels_with_gaps}) {
    for (BoundInput& bound : inputs) {
      if (!bound.must_be_complete()) continue;
      for (std::size_t side = 0; side < bound.input->axes.size(); ++side) {
        const Axis axis = bound.axes[side];
        if (std::ranges::count(droppable, axis) == 0) continue;
        const std::vector<std::string> removed =
            remove_labels(inputs, labels, axis, find(bound, side, labels));
        if (removed.empty()) continue;
        const std::string& name = model.graph->axes[axis].name;
        if (labels[axis].empty()) {
          throw UserError(fmt::format("{} leaves nothing: {} is incomplete for every label",
                                      option("drop-incomplete", name), bound.title()));
        }
        bound.array.notes.push_back(fmt::format("{} of '{}' left the fit, being incomplete here: {}",
                                                counted(std::ssize(removed), "label"), name,
                                                some_of(removed)));
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::vector<std::int32_t> arrange_codes(const BoundInput& bound, const AxisLabels& labels) {
  std::vector<std::int32_t> codes(labels[bound.axes[0]].size(), -1);
  for (std::size_t row = 0; row < bound.array.codes.size(); ++row) {
    const std::int32_t code = bound.array.codes[row];
    if (bound.places[0][row] >= 0 && code >= 0) codes[bound.places[0][row]] = bound.places[1][code];
  }
  return codes;
}

std::vector<std::string> remove_labels(std::vector<BoundInput>& inputs, AxisLabels& labels, Axis axis,
                                       const Marks& marks) {
  std::vector<std::string> removed = marked_labels(marks, labels[axis]);
  if (removed.empty()) return removed;
  std::vector<std::string> kept;
  Places moves(marks.size(), -1);
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (marks[i] != 0) continue;
    moves[i] = static_cast<std::int32_t>(kept.size());
    kept.push_back(std::move(labels[axis][i]));
  }
  labels[axis] = std::move(kept);
  for (BoundInput& bound : inputs) {
    for (std::size_t side = 0; side < bound.axes.size(); ++side) {
      if (bound.axes[side] != axis) continue;
      for (std::int32_t& place : bound.places[side]) place = place < 0 ? -1 : moves[place];
    }
  }
  return removed;
}

void drop_incomplete(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                     const std::vector<Axis>& droppable) {
  do {
    remove_empty_groups(inputs, labels);
  } while (drop_once(inputs, labels, model, droppable));
}

void refuse_incomplete(const BoundInput& bound, const AxisLabels& labels, const Model& model) {
  if (!bound.must_be_complete()) return;
  if (bound.axes.empty() && std::isnan(bound.array.dense[0]))
    throw UserError(bound.title() + ": the value is missing");
  for (const auto find : {lacking_labels, labels_with_gaps}) {
    for (std::size_t side = 0; side < bound.input->axes.size(); ++side) {
      const std::vector<std::string>& all = labels[bound.axes[side]];
      const std::vector<std::string> marked = marked_labels(find(bound, side, labels), all);
      if (marked.empty()) continue;
      const std::string& axis = model.graph->axes[bound.axes[side]].name;
      std::string fault = find == lacking_labels ? "lacks" : "has missing values at";
      if (find != lacking_labels && bound.is_label_column()) {
        fault = fmt::format("has no known '{}' for", model.graph->axes[bound.axes[1]].name);
      }
      throw UserError(
          fmt::format("{} {} {} of the {} labels of '{}': {}\n"
                      "  leave those out with {}{}",
                      bound.title(), fault, with_commas(std::ssize(marked)), with_commas(std::ssize(all)),
                      axis, some_of(marked, 8), option("drop-incomplete", axis),
                      bound.is_label_column() ? "" : ", or give the data a default in the model"));
    }
  }
}

}  // namespace famc
