#pragma once

// The steps from arrays as their files have them to a data set, in the order in which they run.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/data/labelled.hpp"
#include "runtime/data/labels/match.hpp"
#include "runtime/data/progress.hpp"

namespace famc {

/// For each label of a dimension, its position on the model's axis, or -1 if it is dropped.
using Places = std::vector<std::int32_t>;

/// For each of the model's axes, copies aside.
using AxisLabels = std::vector<std::vector<std::string>>;

/// For each position on an axis, 1 if it is to go.
using Marks = std::vector<std::uint8_t>;

/// Other names for the labels of an axis.
struct Renaming {
  Axis axis = no_axis;
  std::vector<std::string> from;
  std::vector<std::string> to;
  std::string source;  ///< empty if a fit remembered it

  /// For each label its position in `from`, or -1. Empty if they are names of another kind.
  std::vector<std::int32_t> rows_for(const Dimension& dimension) const;
  /// Returns how many labels it found.
  std::int64_t apply(Dimension& dimension) const;
};

/// An input that the model uses. One that takes its default has an array without labels.
struct BoundInput {
  const Input* input = nullptr;
  std::string name;    ///< what the user calls it
  std::string source;  ///< empty if it takes its default
  LabelledArray array;
  std::vector<Axis> axes;      ///< as declared, then the label axis; a copy stands for its original
  std::vector<Places> places;  ///< for each of `axes`, once aligned
  std::vector<std::vector<std::size_t>> aside;  ///< for each of `axes`, the positions that hold no data
  bool zero_is_missing = false;
  bool exceeds_logs = false;  ///< some count is too large to be a log, in this run of rows or an earlier one

  bool is_observed() const { return static_cast<bool>(input->seen); }
  bool is_label_column() const { return input->label_axis != no_axis; }
  bool is_matrix() const { return input->axes.size() == 2; }
  bool must_be_complete() const { return !is_observed() && !input->fallback; }
  /// The value of what the file does not list, unless that is missing.
  std::optional<double> fallback() const { return array.lacks_only_zeros ? 0 : input->fallback; }
  /// As in `drugs (drugs.csv)`, for messages.
  std::string title() const { return source.empty() ? name : name + " (" + source + ")"; }
};

/// Inside `each`, the axis `drugs.feature` is just `feature`.
inline std::string short_name(const Graph& graph, Axis axis) {
  const std::string& name = graph.axes[axis].name;
  return name.substr(name.rfind('.') + 1);
}

/// Reads the matrices that are still `unread` and that could not be streamed.
void hold_unstreamable(std::vector<BoundInput>& inputs, const Model& model);

/// Turns each column of categories into a column for each of them. A fit's `known` columns say which they
/// are.
void expand_levels(BoundInput& bound, LabelList known);

/// Rows that have both numbers and labels go by their labels, unless other inputs know only the numbers.
void choose_row_labels(std::vector<BoundInput>& inputs);

/// Decides which side of each matrix is its first axis, says why, and transposes it to match.
void orient(std::vector<BoundInput>& inputs, const Graph& graph, const std::vector<Renaming>& renamings);

/// Finds the identifiers, annotations and counters among each matrix's rows and columns.
void set_aside(std::vector<BoundInput>& inputs, const Graph& graph);

/// Finds each axis's labels and each input's places on them.
AxisLabels align(std::vector<BoundInput>& inputs, const Model& model);

/// Reads the rest that are `unread`, unless they and the fit would leave too little memory.
void choose_streams(std::vector<BoundInput>& inputs, const Model& model, const AxisLabels& labels);

/// Takes the marked labels off the axis, and returns them.
std::vector<std::string> remove_labels(std::vector<BoundInput>& inputs, AxisLabels& labels, Axis axis,
                                       const Marks& marks);

/// Takes labels off the axes in `droppable` where an input that must be complete is not. Also removes groups
/// that no row belongs to.
void drop_incomplete(std::vector<BoundInput>& inputs, AxisLabels& labels, const Model& model,
                     const std::vector<Axis>& droppable);

/// Refuses an input that must be complete and is not.
void refuse_incomplete(const BoundInput& bound, const AxisLabels& labels, const Model& model);

/// Removes the categories that no sample has, or refuses those that the `known` labels lack.
void settle_levels(std::vector<BoundInput>& inputs, AxisLabels& labels, const AxisLabels& known);

/// A label column's position on its label axis for each position on its row axis; -1 where it has none.
std::vector<std::int32_t> arrange_codes(const BoundInput& bound, const AxisLabels& labels);

/// Marks the zeros that are missing. Then refuses an entry that is infinite, or that the input's likelihood
/// cannot have produced.
void screen_entries(BoundInput& bound);

/// Moves the entries to their places. The array's storage is used up.
Array arrange(BoundInput& bound, const AxisLabels& labels);
/// The same for numbers, on axes of these sizes.
Array arrange_entries(BoundInput& bound, const std::vector<std::size_t>& sizes);

/// Empties the lists of `present` that lack nothing.
void drop_whole_axes(Missing& missing);

/// Hands over this rank's rows of a matrix that is `unread`, a run at a time. The part's rows have the places
/// 0, 1, 2, ... unless they are dropped, and `rows` are the places of those on the axis, which has this
/// `size`.
void for_each_own_part(const BoundInput& bound, std::int64_t size, std::int64_t extra_row_bytes,
                       const std::function<void(BoundInput& part, const Places& rows)>& visit);

/// In place of `screen_entries` and `arrange`, for a matrix that is `unread`. Each rank reads its own rows.
Array stream(const BoundInput& bound, const AxisLabels& labels);

}  // namespace famc
