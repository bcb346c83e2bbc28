#pragma once

// From a model's text and the files named on the command line to a model with its data.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "compiler/model/elaborate.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/data/labelled.hpp"

namespace famc {

/// Pairs of a name and a value, in order.
using Settings = std::vector<std::pair<std::string, std::string>>;

/// The data for a model's inputs.
struct Inputs {
  /// `source` is PATH[:SELECTOR].
  Inputs& add(const std::string& name, const std::string& source);
  Inputs& add(const std::string& name, LabelledArray array);

  Settings bindings;                            ///< NAME and its source
  std::map<std::string, LabelledArray> arrays;  ///< by source: those that are in memory
  std::vector<std::string> transposes;          ///< NAME, or `NAME=no`
  std::vector<std::string> drop_incomplete;     ///< axes
  /// AXIS and a source: only the labels for which that column is true. It may be among the `arrays`.
  Settings keep;
  Settings most_variable;  ///< AXIS and how many of its labels to keep
  Settings labels;         ///< AXIS and a source, as for `keep`: the column holds other names for its labels
  bool may_stream = true;  ///< large matrices may stay on disk, as `Array::streamed`
};

/// How one axis of an input met the model's axis.
struct AxisReport {
  std::string name;
  std::string origin;                 ///< where the file keeps it, as in "rows" or "obs"
  std::int64_t in_file = 0;           ///< labels in the file
  std::int64_t matched = 0;           ///< of those, how many are on the axis
  std::int64_t size = 0;              ///< labels on the axis
  std::vector<std::string> examples;  ///< the file's first few labels
};

/// How one input was understood.
struct InputReport {
  std::string name;    ///< of the model's input, as in `drugs.y`
  std::string source;  ///< PATH[:SELECTOR]; empty if the input took its default
  std::string format;
  std::vector<AxisReport> axes;  ///< as declared, then a label column's label axis
  std::string orientation;       ///< what decided it, in words; empty unless the input is a matrix
  std::int64_t entries = 0;      ///< after alignment
  std::int64_t missing = 0;
  std::int64_t non_zeros = 0;
  std::vector<std::string> notes;  ///< what else the user should know, as in "skipped 2 title lines"
};

struct Problem {
  Sources sources;
  Choices choices;
  Model model;  ///< with its axis sizes set
  Dataset data;
  std::vector<InputReport> inputs;
  double read_seconds = 0;
  /// By the name of an axis that `Inputs::labels` renamed: what the files call each of its labels.
  std::map<std::string, std::vector<std::string>> former_labels;
  /// Of new samples alone: what `find_unobserved` says of the fit that they are placed in.
  std::vector<std::vector<std::uint8_t>> unobserved;
};

/// What has been read, for binding the same files to several models.
using ReadCache = std::map<std::string, LabelledArray>;

/// Decides the instances of each `each` block from the bindings, elaborates the model, and reads, orients,
/// aligns and checks the data. `settings` change the model's options. Faults are UserErrors.
Problem load_problem(Sources sources, Settings settings, const Inputs& options, ReadCache* cache = nullptr);

/// Shows a newcomer how each input was understood. Every line ends in a newline.
std::string describe_inputs(const std::vector<InputReport>& inputs);

/// Of the entries that are in memory, and perhaps of those that are streamed.
double data_bytes(const Problem& problem, bool with_streamed);

/// For each axis, 1 at each feature of which the fit saw no value; empty if there is none. Such a feature has
/// no level of its own, so nothing can be predicted of it, nor learnt from it about new samples.
std::vector<std::vector<std::uint8_t>> find_unobserved(const Problem& problem);

/// Those of an axis that no data carry, as in `factor1`.
std::vector<std::string> invent_labels(const std::string& axis, std::int64_t size);

/// Gives a freshly elaborated model the axis sizes of `data`, as when a saved fit is opened.
void set_axis_sizes(Model& model, const Dataset& data);

}  // namespace famc
