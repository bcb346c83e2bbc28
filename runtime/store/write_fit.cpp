#include <highfive/highfive.hpp>

#include "runtime/data/streams/streams.hpp"
#include "runtime/store/hdf5_file.hpp"
#include "runtime/store/layout.hpp"
#include "runtime/store/saved_fit.hpp"
#include "runtime/store/version.hpp"

namespace famc {

namespace {

using HighFive::Group;

template <class Value>
void set(Group& group, const std::string& name, const Value& value) {
  group.createAttribute(name, value);
}

template <class Value>
void set(Group& group, const std::string& name, const std::optional<Value>& value) {
  if (value) set(group, name, *value);
}

/// An empty list is left out.
template <class Value>
void put(Group& group, const std::string& name, const std::vector<Value>& values) {
  if (!values.empty()) group.createDataSet(name, values);
}

void put(Group& group, const std::string& name, const std::vector<std::string>& texts) {
  if (texts.empty()) return;
  auto dataset = group.createDataSet<std::string>(name, HighFive::DataSpace(texts.size()));
  write_texts(dataset, texts);
}

void put(Group& group, const std::string& name, const std::vector<float>& values,
         const std::vector<std::size_t>& shape) {
  if (values.empty()) return;
  const HighFive::DataSpace space =
      shape.empty() ? HighFive::DataSpace::Scalar() : HighFive::DataSpace(shape);
  if (space.getElementCount() != values.size()) throw std::logic_error(name + " does not fill its axes");
  group.createDataSet<float>(name, space).write_raw(values.data());
}

Group group_over(Group& parent, const std::string& name, const Graph& graph, const std::vector<Axis>& axes) {
  Group group = parent.createGroup(link_name(name));
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const Axis axis : axes) names.push_back(link_name(graph.axes[graph.original(axis)].name));
  set(group, "axes", names);
  return group;
}

template <class Pairs>
void put_pairs(Group& parent, const std::string& name, const Pairs& pairs) {
  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const auto& [key, value] : pairs) {
    names.push_back(key);
    values.push_back(value);
  }
  Group group = parent.createGroup(name);
  put(group, "names", names);
  put(group, "values", values);
}

void write_model(Group group, const Problem& problem) {
  set(group, "main", problem.sources.main);
  put_pairs(group, "sources", problem.sources.files);
  put_pairs(group, "settings", problem.choices.settings);
  put_pairs(group, "options", problem.model.options);
  if (!problem.choices.unbound.empty()) group.createDataSet("unbound", problem.choices.unbound);
  Group instances = group.createGroup("instances");
  for (const auto& [block, names] : problem.choices.instances) instances.createDataSet(block, names);
}

void write_labels(Group group, const Problem& problem) {
  for (std::size_t axis = 0; axis < problem.data.labels.size(); ++axis) {
    put(group, link_name(problem.model.graph->axes[axis].name), problem.data.labels[axis]);
  }
}

void put_streamed(Group& group, const Array& array, const Streamed& facts,
                  const std::vector<std::size_t>& shape) {
  const auto rows = static_cast<std::int64_t>(shape[0]);
  const auto width = static_cast<std::int64_t>(shape[1]);
  if (!facts.is_sparse) {
    auto dense = group.createDataSet<float>("dense", HighFive::DataSpace(shape));
    for_each_run(array, rows, width,
                 [&](std::int64_t first, const Array& run) { write_rows(dense, first, run.dense); });
    return;
  }
  std::vector<std::int64_t> offsets{0};
  offsets.reserve(rows + 1);
  if (facts.non_zeros > 0) {
    const HighFive::DataSpace space(static_cast<std::size_t>(facts.non_zeros));
    auto columns = group.createDataSet<std::int32_t>("columns", space);
    auto values = group.createDataSet<float>("values", space);
    for_each_run(array, rows, width, [&](std::int64_t, const Array& run) {
      const SparseRows& part = run.sparse.value();
      const std::int64_t before = offsets.back();
      write_rows(columns, before, part.columns);
      write_rows(values, before, part.values);
      for (std::size_t i = 1; i < part.offsets.size(); ++i) offsets.push_back(before + part.offsets[i]);
    });
  }
  offsets.resize(rows + 1);
  put(group, "offsets", offsets);
}

void write_data(Group parent, const Problem& problem) {
  const Graph& graph = *problem.model.graph;
  for (std::size_t index = 0; index < problem.model.inputs.size(); ++index) {
    const Input& input = problem.model.inputs[index];
    const Array& array = problem.data.arrays[index];
    Group group = group_over(parent, input.name, graph, input.axes);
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
      group.createDataSet("present_" + std::to_string(axis), array.missing.present[axis]);
    }
    put(group, "holes", array.missing.holes);
  }
}

void write_posterior(Group parent, const Model& model, const Posterior& posterior) {
  for (std::size_t index = 0; index < model.variables.size(); ++index) {
    const Variable& variable = model.variables[index];
    const GuideValues& guide = posterior.at(index);
    Group group = group_over(parent, variable.name, *model.graph, variable.axes);
    const char* transform = variable.support == Support::Positive ? "exp"
                            : variable.support == Support::Unit   ? "sigmoid"
                                                                  : "identity";
    set(group, "transform", std::string(transform));
    const std::vector<std::size_t> shape = shape_of(*model.graph, variable.axes);
    put(group, "location", guide.location, shape);
    put(group, "log_scale", guide.log_scale, shape);
    put(group, "gate_logit", guide.gate_logit, shape);
  }
}

void write_trace(Group group, const std::vector<TracePoint>& trace) {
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

void write_state(Group& optimiser, const Fit& fit) {
  Group arrays = optimiser.createGroup("arrays");
  for (const auto& [name, values] : fit.state_arrays) arrays.createDataSet(name, values);
  Group numbers = optimiser.createGroup("numbers");
  for (const auto& [name, value] : fit.state_numbers) set(numbers, name, value);
}

void write_all(Group root, const Problem& problem, const FitOptions& options, const Fit& fit,
               const Posterior* arranged) {
  set(root, "famc_format", format_version);
  set(root, "famc_version", std::string(version()));
  set(root, "status", std::string(status_name(fit.status)));
  set(root, "failure", fit.failure);
  for_each_figure(fit, [&](const char* name, const auto& value) { set(root, name, value); });

  write_model(root.createGroup("model"), problem);
  write_labels(root.createGroup("labels"), problem);
  write_data(root.createGroup("data"), problem);
  write_posterior(root.createGroup("posterior"), problem.model, arranged ? *arranged : fit.posterior);
  write_trace(root.createGroup("trace"), fit.trace);

  Group optimiser = root.createGroup("optimiser");
  for_each_option(options, [&](const char* name, const auto& value) { set(optimiser, name, value); });
  write_state(optimiser, fit);
  if (arranged) write_posterior(optimiser.createGroup("posterior"), problem.model, fit.posterior);
}

}  // namespace

const char* status_name(Status status) {
  switch (status) {
    case Status::Converged: return "converged";
    case Status::MaxSteps: return "max_steps";
    case Status::Diverged: return "diverged";
    case Status::Interrupted: return "interrupted";
  }
  return "";
}

void write_fit(const std::filesystem::path& path, const Problem& problem, const FitOptions& options,
               const Fit& fit, const Posterior* arranged) {
  create_hdf5(path, [&](const Group& root) { write_all(root, problem, options, fit, arranged); });
}

}  // namespace famc
