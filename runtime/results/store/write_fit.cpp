#include <highfive/highfive.hpp>

#include "compiler/error.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/results/store/checkpoint.hpp"
#include "runtime/results/store/frames.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/system/version.hpp"

namespace famc {

namespace {

template <class Value>
void set(const Hdf5Output& group, const std::string& name, const Value& value) {
  if constexpr (requires { value.has_value(); }) {
    if (value) group.set(name, *value);
  } else {
    group.set(name, value);
  }
}

/// An empty array is left out.
template <class Values>
void put(const Hdf5Output& group, const std::string& name, const Values& values,
         const std::optional<Shape>& shape = {}) {
  if (!values.empty()) group.array(name, values, shape.value_or(Shape{values.size()}));
}

Hdf5Output group_over(const Hdf5Output& parent, const std::string& name, const Graph& graph,
                      const std::vector<Axis>& axes) {
  const Hdf5Output group = parent.group(link_name(name));
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis axis : axes) names.push_back(link_name(graph.axes[graph.original(axis)].name));
  set(group, "axes", names);
  return group;
}

template <class Pairs>
void put_pairs(const Hdf5Output& parent, const std::string& name, const Pairs& pairs) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const auto& [key, value] : pairs) {
    names.push_back(key);
    values.push_back(value);
  }
  const Hdf5Output group = parent.group(name);
  put(group, "names", names);
  put(group, "values", values);
}

void write_model(const Hdf5Output& group, const Result& result) {
  const Problem& problem = result.problem;
  set(group, "main", problem.sources.main);
  put_pairs(group, "sources", problem.sources.files);
  put_pairs(group, "settings", problem.choices.settings);
  put_pairs(group, "joint", joint_guides(problem.model));
  put_pairs(group, "options", result.option_values);
  if (!problem.choices.unbound.empty()) group.list("unbound", problem.choices.unbound);
  const Hdf5Output instances = group.group("instances");
  for (const auto& [block, names] : problem.choices.instances) instances.list(block, names);
}

void write_labels(const Hdf5Output& group, const Problem& problem) {
  for (std::size_t axis = 0; axis < problem.data.labels.size(); ++axis) {
    put(group, link_name(problem.model.graph->axes[axis].name), problem.data.labels[axis]);
  }
}

void put_streamed(const Hdf5Output& group, const Array& array, const Streamed& facts,
                  const std::vector<std::size_t>& shape) {
  const auto rows = static_cast<std::int64_t>(shape[0]);
  const auto width = static_cast<std::int64_t>(shape[1]);
  if (!facts.is_sparse) {
    const Hdf5Output dense = group.blank<float>("dense", shape);
    for_each_run(array, rows, width, [&](std::int64_t first, const Array& run) {
      dense.write({static_cast<std::size_t>(first), 0}, {run.dense.size() / shape[1], shape[1]}, run.dense);
    });
    return;
  }
  std::vector<std::int64_t> offsets{0};
  offsets.reserve(rows + 1);
  if (facts.non_zeros > 0) {
    const Shape length{static_cast<std::size_t>(facts.non_zeros)};
    const Hdf5Output columns = group.blank<std::int32_t>("columns", length);
    const Hdf5Output values = group.blank<float>("values", length);
    for_each_run(array, rows, width, [&](std::int64_t, const Array& run) {
      const SparseRows& part = run.sparse.value();
      const std::int64_t before = offsets.back();
      columns.write(Shape(1, before), {part.columns.size()}, part.columns);
      values.write(Shape(1, before), {part.values.size()}, part.values);
      for (std::size_t i = 1; i < part.offsets.size(); ++i) offsets.push_back(before + part.offsets[i]);
    });
  }
  offsets.resize(rows + 1);
  put(group, "offsets", offsets);
}

void write_data(const Hdf5Output& parent, const Problem& problem) {
  const Graph& graph = *problem.model.graph;
  for (std::size_t index = 0; index < problem.model.inputs.size(); ++index) {
    const Input& input = problem.model.inputs[index];
    const Array& array = problem.data.arrays[index];
    const Hdf5Output group = group_over(parent, input.name, graph, input.axes);
    for (const InputReport& report : problem.inputs) {
      if (report.name == input.name) set(group, "source", report.source);
    }
    put(group, "dense", array.dense, shape_of(graph, input.axes));
    put(group, "codes", array.codes);
    if (array.streamed) put_streamed(group, array, *array.streamed, shape_of(graph, input.axes));
    if (array.sparse) {
      put(group, "offsets", array.sparse->offsets);
      put(group, "columns", array.sparse->columns);
      put(group, "values", array.sparse->values);
    }
    for (std::size_t axis = 0; axis < array.missing.present.size(); ++axis) {
      group.list("present_" + std::to_string(axis), array.missing.present[axis]);
    }
    put(group, "holes", array.missing.holes);
  }
}

void write_posterior(const Hdf5Output& parent, const Model& model, const Posterior& posterior) {
  for (std::size_t index = 0; index < model.variables.size(); ++index) {
    const Variable& variable = model.variables[index];
    const GuideValues& guide = posterior.at(index);
    const Hdf5Output group = group_over(parent, variable.name, *model.graph, variable.axes);
    set(group, "transform", std::string(transform_name(variable)));
    for (const Part part : parts_of(variable))
      put(group, part_names[part], guide[part], shape_of(*model.graph, axes_of(variable, part)));
  }
}

void write_trace(const Hdf5Output& group, const std::vector<TracePoint>& trace) {
  std::vector<std::int64_t> steps;
  std::vector<double> objectives;
  std::vector<double> rates;
  for (const TracePoint& point : trace) {
    steps.push_back(point.step);
    objectives.push_back(point.objective);
    rates.push_back(point.rate);
  }
  put(group, "step", steps);
  put(group, "objective", objectives);
  put(group, "rate", rates);
}

void write_state(const Hdf5Output& optimiser, const Fit& fit) {
  write_trace(optimiser.group("best_trace"), fit.best_trace);
  const Hdf5Output arrays = optimiser.group("arrays");
  for (const auto& [name, values] : fit.state_arrays) arrays.list(name, values);
  const Hdf5Output numbers = optimiser.group("numbers");
  for (const auto& [name, value] : fit.state_numbers) set(numbers, name, value);
}

void write_course(const Hdf5Output& root, const Model& model, const Fit& fit) {
  set(root, "status", std::string(status_name(fit.status)));
  set(root, "failure", fit.failure);
  set(root, "remaining_gain", fit.remaining_gain);
  set(root, "unsettled", fit.unsettled);
  for_each_figure(fit, [&](const char* name, const auto& value) { set(root, name, value); });
  write_posterior(root.group("posterior"), model, fit.posterior);
  write_trace(root.group("trace"), fit.trace);
  write_state(root.group("optimiser"), fit);
}

void write_all(const Hdf5Output& root, const Result& result) {
  const Problem& problem = result.problem;
  set(root, "famc_format", format_version);
  set(root, "famc_version", std::string(version()));

  write_model(root.group("model"), result);
  write_labels(root.group("labels"), problem);
  if (!problem.former_labels.empty()) {
    const Hdf5Output former = root.group("former_labels");
    for (const auto& [axis, labels] : problem.former_labels) put(former, link_name(axis), labels);
  }
  write_data(root.group("data"), problem);
  write_course(root, problem.model, result.fit);
  // A checkpoint has to be quick.
  if (result.fit.status != Status::Interrupted) write_frames(root, result);

  const Hdf5Output optimiser = root.group("optimiser");
  for_each_option(result.options, [&](const char* name, const auto& value) { set(optimiser, name, value); });
  if (!result.unsorted.empty()) write_posterior(optimiser.group("posterior"), problem.model, result.unsorted);
}

}  // namespace

const char* status_name(Status status) {
  switch (status) {
    case Status::Converged: return "converged";
    case Status::MaxSteps: return "max_steps";
    case Status::Stalled: return "stalled";
    case Status::Diverged: return "diverged";
    case Status::Interrupted: return "interrupted";
  }
  return "";
}

void adopt(Result& result, Fit fit) {
  Problem& problem = result.problem;
  problem.model = fork(problem.model);
  const Graph& graph = *problem.model.graph;
  for (auto size = fit.sizes.begin(); const auto& [grown, limits] : problem.model.growing) {
    for (Axis axis = 0; axis < problem.model.axis_count && size != fit.sizes.end(); ++axis) {
      if (graph.original(axis) == grown)
        problem.data.labels[axis] = invent_labels(graph.axes[grown].name, *size);
    }
    if (size != fit.sizes.end()) ++size;
  }
  set_axis_sizes(problem.model, problem.data);
  result.fit = std::move(fit);
}

void write_fit(const std::filesystem::path& path, const Result& result) {
  if (result.is_placed)
    throw UserError("new samples cannot be saved as a fit\n  save the fit that placed them");
  Hdf5Output::create(path, [&](const Hdf5Output& root) { write_all(root, result); });
}

void write_checkpoint(const std::filesystem::path& path, const Model& model, const Checkpoint& state) {
  Hdf5Output::create(path, [&](const Hdf5Output& root) {
    for_each_number(state, [&](const char* name, const auto& value) { set(root, name, value); });
    if (state.running) write_course(root.group("running"), model, *state.running);
    if (state.best) write_course(root.group("best"), model, *state.best);
  });
}

}  // namespace famc
