#include "runtime/data/binding/bind.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <new>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/data/binding/kinds.hpp"
#include "runtime/data/binding/select.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/data/read.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

Wanted wanted_by(const Input& input, const Graph& graph) {
  Wanted wanted{.labels = input.label_axis != no_axis,
                .observed = static_cast<bool>(input.seen),
                .counts = input.support == Support::Count};
  for (const Axis axis : input.axes) wanted.axes.push_back(short_name(graph, axis));
  if (input.fallback) wanted.absent = static_cast<float>(*input.fallback);
  return wanted;
}

void refuse_unbound(const Model& model, const std::vector<Binding>& bindings) {
  std::vector<std::string> faults;
  for (const Input& input : model.inputs) {
    if (!input.used || input.fallback || std::ranges::count(bindings, input.name, &Binding::input) > 0)
      continue;
    faults.push_back(fmt::format("the model needs the data {}[{}]\n  add {}", input.name,
                                 fmt::join(wanted_by(input, *model.graph).axes, ", "),
                                 option("data", input.name + "=PATH")));
  }
  if (!faults.empty()) throw UserError(fmt::to_string(fmt::join(faults, "\n")));
}

LabelledArray read_once(const std::string& source, const Wanted& wanted, ReadCache* cache) {
  if (cache == nullptr) return read_array(source, wanted);
  const std::string key =
      fmt::format("{} {} {} {} {} {} {}\n{}", wanted.axes, wanted.labels, wanted.absent,
                  wanted.may_stay_unread, wanted.observed, wanted.counts, wanted.may_have_levels, source);
  if (!cache->contains(key)) {
    LabelledArray array = read_array(source, wanted);
    // A problem that rearranges the entries has a copy of its own.
    if (array.unread && !prefers_streaming(2 * bytes_in_memory(array))) read_whole(array, nullptr);
    share(array);
    cache->emplace(key, std::move(array));
  }
  return cache->at(key);
}

const char* advice_on_memory(const Wanted& wanted) {
  if (wanted.axes.size() != 2) return "";
  return wanted.may_stay_unread
             ? "only X, raw/X or a layer of an h5ad or h5mu file can be streamed from disk"
             : "this work holds its data in memory; only a single fit can stream an h5ad or h5mu file";
}

/// A category has no place in time or space, so coordinates stay numbers.
bool holds_covariates(const Input& input, const Model& model) {
  if (input.seen || input.axes.size() != 2 || input.axes[0] != sample_axis(model)) return false;
  const std::string across = short_name(*model.graph, input.axes[1]);
  return model.graph->original(input.axes[1]) != input.axes[0] && !across.starts_with("coord") &&
         !across.starts_with("dim") && across != "time";
}

BoundInput read_input(const Input& input, const Binding* binding, const Model& model, const Inputs& options,
                      ReadCache* cache, const std::vector<LabelList>& known = {}) {
  const Graph& graph = *model.graph;
  BoundInput bound{.input = &input, .name = input.name, .zero_is_missing = zero_is_missing(model, input)};
  for (const Axis axis : input.axes) bound.axes.push_back(graph.original(axis));
  if (bound.is_label_column()) bound.axes.push_back(graph.original(input.label_axis));
  if (binding == nullptr) {
    bound.array.dimensions.resize(bound.axes.size());
    if (bound.axes.empty()) bound.array.dense = {static_cast<float>(input.fallback.value_or(0))};
    if (bound.is_matrix()) bound.array.sparse = SparseRows{.offsets = {0}};
  } else {
    bound.name = binding->name;
    bound.source = binding->source;
    if (binding->transpose.has_value() && !bound.is_matrix()) {
      throw UserError(option("transpose", bound.name) + ": only data with two axes can be transposed");
    }
    Wanted wanted = wanted_by(input, graph);
    wanted.may_stay_unread = options.may_stream && bound.is_matrix();
    wanted.known = known;
    wanted.may_have_levels = holds_covariates(input, model);
    const MemoryWatch watch(bound.source, advice_on_memory(wanted));
    const auto given = options.arrays.find(bound.source);
    bound.array = given != options.arrays.end() ? as_wanted(given->second, wanted)
                                                : read_once(bound.source, wanted, cache);
    if (binding->transpose.has_value()) {
      bound.array.reversed = bound.array.reversed != *binding->transpose;
      bound.array.orientation = option("transpose", bound.name + (*binding->transpose ? "" : "=no"));
    }
  }

  return bound;
}

/// In the order of the bindings, which is the order of first appearance of the labels. The observed are read
/// first, since their labels help to read the rest.
std::vector<BoundInput> read_inputs(const Model& model, const std::vector<Binding>& bindings,
                                    const Inputs& options, ReadCache* cache) {
  std::vector<BoundInput> inputs(bindings.size());
  std::vector<LabelList> known;
  for (const bool observed : {true, false}) {
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      const auto input = std::ranges::find(model.inputs, bindings[i].input, &Input::name);
      if (input == model.inputs.end())
        throw UserError(option("data", bindings[i].name) + ": the model has no data of that name");
      if (!input->used || static_cast<bool>(input->seen) != observed) continue;
      inputs[i] = read_input(*input, &bindings[i], model, options, cache, known);
      if (!observed) continue;
      for (const Dimension& dimension : inputs[i].array.dimensions) known.emplace_back(dimension.labels);
    }
  }
  std::erase_if(inputs, [](const BoundInput& bound) { return bound.input == nullptr; });
  for (const Input& input : model.inputs) {
    if (!input.used || std::ranges::count(bindings, input.name, &Binding::input) > 0) continue;
    inputs.push_back(read_input(input, nullptr, model, options, cache));
  }
  return inputs;
}

void refuse_selecting_known(const Model& model, const Inputs& options, const AxisLabels& known) {
  for (const auto& [kind, pairs] :
       {std::pair("keep", &options.keep), {"most-variable", &options.most_variable}}) {
    for (const auto& [name, value] : *pairs) {
      for (const Axis axis : find_axes(model, kind, name)) {
        if (!known.empty() && !known[axis].empty())
          throw UserError(option(kind, name) + ": new samples take the fit's own labels of that axis");
      }
    }
  }
}

void check_declared_sizes(const Model& model, const AxisLabels& labels) {
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    const AxisInfo& info = model.graph->axes[axis];
    if (model.graph->original(axis) != axis || info.size == 0 || info.size == std::ssize(labels[axis]))
      continue;
    throw UserError(fmt::format("the axis '{}' has the size {}, but the data give it {}: {}\n  add {}",
                                info.name, info.size, counted(std::ssize(labels[axis]), "label"),
                                some_of(labels[axis]),
                                option("set", fmt::format("{}={}", info.name, labels[axis].size()))));
  }
}

/// Names the features that a file has, but without a single value.
void note_empty_features(const BoundInput& bound, const Missing& missing, const AxisLabels& labels,
                         const Graph& graph, InputReport& report) {
  for (std::size_t side = 1; side < missing.present.size(); ++side) {
    std::vector<std::string> empty;
    for (const std::int32_t place : bound.places[side]) {
      if (place >= 0 && !missing.present[side].empty() && missing.present[side][place] == 0)
        empty.push_back(labels[bound.axes[side]][place]);
    }
    if (empty.empty()) continue;
    report.notes.push_back(fmt::format("{} of '{}' with no value at all: {}",
                                       counted(std::ssize(empty), "label"), graph.axes[bound.axes[side]].name,
                                       some_of(empty, 8)));
  }
}

InputReport report_on(const BoundInput& bound, const Array& array, const AxisLabels& labels,
                      const Graph& graph) {
  InputReport report{.name = bound.input->name,
                     .source = bound.source,
                     .format = bound.array.format,
                     .orientation = bound.is_matrix() ? bound.array.orientation : "",
                     .entries = 1,
                     .notes = bound.array.notes};
  std::int64_t covered = 1;
  for (std::size_t side = 0; side < bound.axes.size(); ++side) {
    const Dimension& dimension = bound.array.dimensions[side];
    const bool is_declared = side < bound.input->axes.size();
    const std::int64_t size = std::ssize(labels[bound.axes[side]]);
    const auto examples = std::min<std::ptrdiff_t>(3, std::ssize(dimension.labels));
    report.axes.push_back(
        {.name = graph.axes[is_declared ? bound.input->axes[side] : bound.input->label_axis].name,
         .origin = dimension.origin,
         .in_file = std::ssize(dimension.labels),
         .matched = std::ranges::count_if(bound.places[side], [](auto place) { return place >= 0; }),
         .size = size,
         .examples = {dimension.labels.begin(), dimension.labels.begin() + examples}});
    if (!is_declared) continue;
    report.entries *= size;
    covered *=
        size - (array.missing.present.empty() ? 0 : std::ranges::count(array.missing.present[side], 0));
  }
  report.missing = report.entries - covered + std::ssize(array.missing.holes);
  report.non_zeros = array.sparse ? std::ssize(array.sparse->values)
                                  : count_values(array.dense, [](float x) { return x != 0; });
  if (array.streamed) report.non_zeros = array.streamed->non_zeros;
  if (bound.is_label_column()) report.non_zeros = report.entries;
  note_empty_features(bound, array.missing, labels, graph, report);
  return report;
}

/// Known labels take part in orientation and alignment as observed data would, ahead of all others.
std::deque<Input> claim_known_labels(std::vector<BoundInput>& inputs, const Graph& graph,
                                     const AxisLabels& known) {
  std::deque<Input> stand_ins;
  for (Axis axis = 0; axis < std::ssize(known); ++axis) {
    const auto carrier = std::ranges::find_if(inputs, [&](const BoundInput& bound) {
      return std::ranges::count(bound.array.dimensions, known[axis], &Dimension::labels) > 0;
    });
    if (known[axis].empty() || graph.original(axis) != axis || inputs.empty()) continue;
    BoundInput claim{
        .input = &stand_ins.emplace_back(Input{.axes = {axis}, .seen = inputs.back().input->values}),
        .name = "the fit",
        .source = graph.axes[axis].name,
        .axes = {axis}};
    claim.array.dimensions = {labelled_dimension("label", known[axis])};
    // The very same list aligns by position, as parts of one file do, even where labels repeat.
    if (carrier != inputs.end()) claim.array.path = carrier->array.path;
    inputs.insert(inputs.begin(), std::move(claim));
  }
  return stand_ins;
}

void drop_unknown_labels(std::vector<BoundInput>& inputs, AxisLabels& labels, const AxisLabels& known) {
  for (BoundInput& bound : inputs) {
    for (std::size_t side = 0; side < bound.axes.size() && !known.empty(); ++side) {
      const std::vector<std::string>& kept = known[bound.axes[side]];
      if (kept.empty()) continue;
      labels[bound.axes[side]] = kept;
      std::ranges::replace_if(bound.places[side], [&](auto place) { return place >= std::ssize(kept); }, -1);
    }
  }
}

void drop_unobserved(std::vector<BoundInput>& inputs, const std::vector<Marks>& unobserved) {
  for (BoundInput& bound : inputs) {
    for (std::size_t side = 0; side < bound.axes.size() && bound.is_observed() && !unobserved.empty();
         ++side) {
      const Marks& marks = unobserved[bound.axes[side]];
      if (marks.empty()) continue;
      std::ranges::replace_if(
          bound.places[side], [&](auto place) { return place >= 0 && marks[place] != 0; }, -1);
    }
  }
}

}  // namespace

void bind_data(Problem& problem, const std::vector<Binding>& bindings, const Inputs& options,
               ReadCache* cache, const AxisLabels& known) try {
  Model& model = problem.model;
  refuse_unbound(model, bindings);
  std::vector<Axis> droppable;
  for (const std::string& name : options.drop_incomplete)
    std::ranges::copy(find_axes(model, "drop-incomplete", name), std::back_inserter(droppable));
  refuse_selecting_known(model, options, known);

  std::vector<BoundInput> inputs = read_inputs(model, bindings, options, cache);
  hold_unstreamable(inputs, model);

  for (BoundInput& bound : inputs) {
    if (!bound.source.empty() && holds_covariates(*bound.input, model))
      expand_levels(bound, known.empty() ? LabelList() : known[bound.axes[1]]);
  }
  const std::vector<Renaming> renamings = find_renamings(problem, options, inputs, known);

  const std::deque<Input> stand_ins = claim_known_labels(inputs, *model.graph, known);
  choose_row_labels(inputs);
  orient(inputs, *model.graph, renamings);
  rename(std::span(inputs).subspan(stand_ins.size()), renamings, *model.graph);
  set_aside(inputs, *model.graph);
  AxisLabels labels = align(inputs, model);
  drop_unknown_labels(inputs, labels, known);
  drop_unobserved(inputs, problem.unobserved);
  keep_marked(inputs, labels, model, options, renamings);
  choose_streams(inputs, model, labels);
  // Features vary over the samples that stay, and only the features that stay must be complete.
  drop_incomplete(inputs, labels, model, droppable);
  keep_most_variable(inputs, labels, model, options);
  drop_incomplete(inputs, labels, model, {});
  for (const BoundInput& bound : inputs) refuse_incomplete(bound, labels, model);
  settle_levels(inputs, labels, known);
  inputs.erase(inputs.begin(), inputs.begin() + std::ssize(stand_ins));
  check_declared_sizes(model, labels);

  problem.data.arrays.resize(model.inputs.size());
  for (BoundInput& bound : inputs) {
    Array& array = problem.data.arrays[bound.input - model.inputs.data()];
    if (bound.array.unread) {
      array = stream(bound, labels);
    } else {
      const MemoryWatch watch(bound.title(), "it is held twice while it is aligned with the other inputs");
      screen_entries(bound);
      array = arrange(bound, labels);
    }
    share(array);
    const InputReport& report = problem.inputs.emplace_back(report_on(bound, array, labels, *model.graph));
    if (report.missing == report.entries) throw UserError(bound.title() + ": every entry is missing");
  }
  for (const Binding& binding : bindings) {
    if (std::ranges::find(model.inputs, binding.input, &Input::name)->used) continue;
    problem.inputs.push_back({.name = binding.input,
                              .source = binding.source,
                              .notes = {"not read, as the model does not use it"}});
  }
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    if (const Axis original = model.graph->original(axis); original != axis) labels[axis] = labels[original];
  }
  problem.former_labels.clear();
  for (const Renaming& renaming : renamings) {
    problem.former_labels[model.graph->axes[renaming.axis].name] =
        former_labels(labels[renaming.axis], renaming.axis, renamings);
  }
  problem.data.labels = std::move(labels);
  set_axis_sizes(model, problem.data);
} catch (const std::bad_alloc&) {
  refuse_for_memory("the data");
}

}  // namespace famc
