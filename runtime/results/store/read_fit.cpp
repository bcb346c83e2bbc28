#include <fmt/format.h>
#include <highfive/highfive.hpp>

#include <algorithm>
#include <functional>
#include <numeric>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/results/store/checkpoint.hpp"
#include "runtime/results/store/hdf5_output.hpp"
#include "runtime/results/store/layout.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/results/store/saved_rows.hpp"

namespace famc {

namespace {

using HighFive::Group;

struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Compiled kernels trust their arrays' sizes and indices, so each is checked on the way in.
void expect(bool holds, const Group& group) {
  if (!holds) throw Damaged(group.getPath() + " does not match the model");
}

template <class Value>
void get(const Group& group, const std::string& name, Value& value) {
  group.getAttribute(name).read(value);
}

template <class Value>
void get(const Group& group, const std::string& name, std::optional<Value>& value) {
  if (group.hasAttribute(name)) get(group, name, value.emplace());
}

/// A list that was left out is empty.
template <class Value>
std::vector<Value> list(const Group& group, const std::string& name) {
  if (!group.exist(name)) return {};
  return group.getDataSet(name).read<std::vector<Value>>();
}

std::size_t volume(const std::vector<std::size_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

std::vector<float> entries(const Group& group, const std::string& name,
                           const std::vector<std::size_t>& shape) {
  if (!group.exist(name)) return {};
  const HighFive::DataSet dataset = group.getDataSet(name);
  expect(dataset.getDimensions() == shape, group);
  std::vector<float> values = allocate<float>(static_cast<double>(volume(shape)));
  dataset.read_raw(values.data());
  return values;
}

template <class Indices>
bool all_below(const Indices& indices, std::size_t end) {
  return std::ranges::all_of(indices, [&](auto index) { return static_cast<std::size_t>(index) < end; });
}

std::vector<std::pair<std::string, std::string>> read_pairs(const Group& group) {
  const auto names = list<std::string>(group, "names");
  const auto values = list<std::string>(group, "values");
  expect(names.size() == values.size(), group);
  std::vector<std::pair<std::string, std::string>> pairs(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) pairs[index] = {names[index], values[index]};
  return pairs;
}

void read_model(const Group& group, Problem& problem) {
  get(group, "main", problem.sources.main);
  for (auto& file : read_pairs(group.getGroup("sources"))) problem.sources.files.insert(std::move(file));
  expect(problem.sources.files.contains(problem.sources.main), group);
  problem.choices.settings = read_pairs(group.getGroup("settings"));
  problem.choices.unbound = list<std::string>(group, "unbound");
  std::map<std::string, std::string>& joint = problem.choices.joint.emplace();
  if (group.exist("joint"))
    std::ranges::move(read_pairs(group.getGroup("joint")), std::inserter(joint, joint.end()));
  const Group instances = group.getGroup("instances");
  for (const std::string& block : instances.listObjectNames()) {
    problem.choices.instances[block] = list<std::string>(instances, block);
  }
  problem.model = elaborate(problem.sources, problem.choices);
}

std::size_t length_of(const Group& group, const std::string& name) {
  return group.exist(name) ? group.getDataSet(name).getElementCount() : 0;
}

std::vector<std::int64_t> read_offsets(const Group& group, const std::vector<std::size_t>& shape) {
  std::vector<std::int64_t> offsets = list<std::int64_t>(group, "offsets");
  expect(shape.size() == 2 && !find_fault_in_offsets(offsets, shape[0], length_of(group, "columns"),
                                                     length_of(group, "values")),
         group);
  return offsets;
}

SparseRows read_sparse(const Group& group, const std::vector<std::size_t>& shape) {
  require_memory(8 * static_cast<double>(length_of(group, "values")));
  SparseRows rows{read_offsets(group, shape), list<std::int32_t>(group, "columns"),
                  list<float>(group, "values")};
  expect(all_below(rows.columns, shape[1]), group);
  return rows;
}

/// Where a dataset lies in the file, if it is there just as it would be in memory, as famc writes it.
template <class Value>
std::optional<std::int64_t> plain_position(const Group& group, const std::string& name) {
  if (!group.exist(name)) return std::nullopt;
  const HighFive::DataSet dataset = group.getDataSet(name);
  const haddr_t position = H5Dget_offset(dataset.getId());
  if (position == HADDR_UNDEF || dataset.getDataType() != HighFive::create_datatype<Value>())
    return std::nullopt;
  return static_cast<std::int64_t>(position);
}

/// An input as the file has it, if it can be streamed from there.
std::optional<SavedMatrix> find_streamable(const Group& group, const Model& model, const Input& input) {
  const bool is_sparse = group.exist("offsets");
  const auto columns_at = is_sparse ? plain_position<std::int32_t>(group, "columns") : 0;
  const auto values_at = plain_position<float>(group, is_sparse ? "values" : "dense");
  if (!columns_at || !values_at || obstacle_to_streaming(model, input)) return std::nullopt;
  const std::vector<std::size_t> shape = shape_of(*model.graph, input.axes);
  expect(is_sparse || group.getDataSet("dense").getDimensions() == shape, group);
  return SavedMatrix{.rows = model.graph->size(input.axes[0]),
                     .columns = model.graph->size(input.axes[1]),
                     .offsets = is_sparse ? read_offsets(group, shape) : std::vector<std::int64_t>(),
                     .columns_at = *columns_at,
                     .values_at = *values_at};
}

/// The very file that HDF5 has open, since a checkpoint may take its name at any time.
std::shared_ptr<const OpenFile> keep_open(const HighFive::File& file) {
  void* descriptor = nullptr;
  if (H5Fget_vfd_handle(file.getId(), H5P_DEFAULT, &descriptor) < 0) throw Damaged("it cannot be kept open");
  return std::make_shared<OpenFile>(Descriptor::copy_of(*static_cast<int*>(descriptor)), file.getName());
}

Array read_array(const Group& group, const Input& input, const Graph& graph,
                 std::optional<Streamed> streamed) {
  const std::vector<std::size_t> shape = shape_of(graph, input.axes);
  Array array{.streamed = std::move(streamed)};
  if (!array.streamed) {
    array.dense = entries(group, "dense", shape);
    if (group.exist("offsets")) array.sparse = read_sparse(group, shape);
  }
  array.codes = list<std::int32_t>(group, "codes");
  if (!array.codes.empty()) {
    expect(input.label_axis != no_axis && array.codes.size() == volume(shape) &&
               all_below(array.codes, graph.size(input.label_axis)),
           group);
  }
  expect(!input.used || !array.dense.empty() || array.sparse || array.streamed || !array.codes.empty(),
         group);

  for (std::size_t axis = 0; group.exist("present_0") && axis < shape.size(); ++axis) {
    const auto& present =
        array.missing.present.emplace_back(list<std::uint8_t>(group, "present_" + std::to_string(axis)));
    expect(present.empty() || present.size() == shape[axis], group);
  }
  array.missing.holes = list<std::int64_t>(group, "holes");
  expect(all_below(array.missing.holes, volume(shape)) && std::ranges::is_sorted(array.missing.holes), group);
  return array;
}

/// A few at a time, since the library makes two copies on the way.
std::vector<std::string> many_texts(const Group& group, const std::string& name) {
  constexpr std::size_t at_once = 16384;
  const std::size_t count = length_of(group, name);
  if (count <= at_once) return list<std::string>(group, name);
  const HighFive::DataSet dataset = group.getDataSet(name);
  expect(dataset.getDimensions().size() == 1, group);
  std::vector<std::string> texts;
  reserve_large(texts, static_cast<double>(count));
  while (texts.size() < count) {
    const auto part =
        dataset.select(std::vector{texts.size()}, std::vector{std::min(at_once, count - texts.size())});
    std::ranges::move(part.read<std::vector<std::string>>(), std::back_inserter(texts));
  }
  return texts;
}

void read_labels(const Group& group, Problem& problem) {
  for (Axis axis = 0; axis < problem.model.axis_count; ++axis)
    problem.data.labels.push_back(many_texts(group, link_name(problem.model.graph->axes[axis].name)));
  set_axis_sizes(problem.model, problem.data);
}

void read_former_labels(const Group& group, Problem& problem) {
  for (const AxisInfo& axis : problem.model.graph->axes) {
    if (group.exist(link_name(axis.name)))
      problem.former_labels[axis.name] = many_texts(group, link_name(axis.name));
  }
}

void read_data(const Group& parent, Problem& problem) {
  const Model& model = problem.model;
  std::vector<Group> groups;
  std::vector<std::optional<SavedMatrix>> matrices;
  double bytes = 0;
  for (const Input& input : model.inputs) {
    const Group& group = groups.emplace_back(parent.getGroup(link_name(input.name)));
    if (matrices.emplace_back(find_streamable(group, model, input)))
      bytes += static_cast<double>((4 * length_of(group, "dense")) + (8 * length_of(group, "values")));
  }
  const auto file = prefers_streaming(bytes) ? keep_open(parent.getFile()) : nullptr;
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    std::optional<SavedMatrix>& matrix = matrices[i];
    std::optional<Streamed> streamed;
    if (file && matrix) streamed = stream_saved(file, *std::move(matrix));
    share(problem.data.arrays.emplace_back(
        read_array(groups[i], model.inputs[i], *model.graph, std::move(streamed))));
  }
}

Posterior read_posterior(const Group& parent, const Model& model) {
  require_memory(guide_entries(model) * sizeof(float));
  Posterior posterior;
  for (const Variable& variable : model.variables) {
    const Group group = parent.getGroup(link_name(variable.name));
    GuideValues& guide = posterior.emplace_back();
    for (const Part part : parts_of(variable)) {
      guide[part] = entries(group, part_names[part], shape_of(*model.graph, axes_of(variable, part)));
      expect(!guide[part].empty(), group);
    }
  }
  return posterior;
}

std::vector<TracePoint> read_trace(const Group& group) {
  const auto steps = list<std::int64_t>(group, "step");
  const auto objectives = list<double>(group, "objective");
  const auto rates = list<double>(group, "rate");
  expect(objectives.size() == steps.size() && rates.size() == steps.size(), group);
  std::vector<TracePoint> trace(steps.size());
  for (std::size_t at = 0; at < steps.size(); ++at) trace[at] = {steps[at], objectives[at], rates[at]};
  return trace;
}

Status read_status(const Group& root) {
  const auto name = root.getAttribute("status").read<std::string>();
  for (const Status status :
       {Status::Converged, Status::MaxSteps, Status::Stalled, Status::Diverged, Status::Interrupted}) {
    if (name == status_name(status)) return status;
  }
  throw Damaged("its status is unknown");
}

void read_state(const Group& optimiser, Fit& fit) {
  if (optimiser.exist("best_trace")) fit.best_trace = read_trace(optimiser.getGroup("best_trace"));
  const Group arrays = optimiser.getGroup("arrays");
  for (const std::string& name : arrays.listObjectNames()) fit.state_arrays[name] = list<float>(arrays, name);
  const Group numbers = optimiser.getGroup("numbers");
  for (const std::string& name : numbers.listAttributeNames()) get(numbers, name, fit.state_numbers[name]);
}

Fit read_course(const Group& root, const Model& model, Purpose purpose) {
  Fit fit{.status = read_status(root)};
  get(root, "failure", fit.failure);
  if (root.hasAttribute("remaining_gain")) {
    get(root, "remaining_gain", fit.remaining_gain);
    get(root, "unsettled", fit.unsettled);
  }
  for (const auto& [axis, sizes] : model.growing) fit.sizes.push_back(model.graph->size(axis));
  for_each_figure(fit, [&](const char* name, auto& value) { get(root, name, value); });
  fit.trace = read_trace(root.getGroup("trace"));
  const Group optimiser = root.getGroup("optimiser");
  const bool resuming = purpose == Purpose::Resume;
  const Group& holder = resuming && optimiser.exist("posterior") ? optimiser : root;
  fit.posterior = read_posterior(holder.getGroup("posterior"), model);
  if (resuming) read_state(optimiser, fit);
  return fit;
}

Result read_all(const Group& root, const std::filesystem::path& path, Purpose purpose) {
  if (!root.hasAttribute("famc_format"))
    throw UserError(fmt::format("{} was not written by famc", path.string()));
  Result saved{.file = std::filesystem::absolute(path)};
  get(root, "famc_version", saved.famc_version);
  if (const int format = root.getAttribute("famc_format").read<int>(); format > format_version) {
    throw UserError(
        fmt::format("{} has format {}, from famc {}; this famc reads formats up to {}. Use a newer famc",
                    path.string(), format, saved.famc_version, format_version));
  }
  read_model(root.getGroup("model"), saved.problem);
  for (auto& pair : read_pairs(root.getGroup("model/options"))) saved.option_values.insert(std::move(pair));
  const MemoryWatch watch(
      path.string(),
      "the labels and the posterior are held whole; only data with a row for each sample can "
      "stay on disk");
  read_labels(root.getGroup("labels"), saved.problem);
  if (root.exist("former_labels")) read_former_labels(root.getGroup("former_labels"), saved.problem);

  saved.fit = read_course(root, saved.problem.model, purpose);
  const Group optimiser = root.getGroup("optimiser");
  for_each_option(saved.options, [&](const char* name, auto& value) { get(optimiser, name, value); });
  // Last, as they stay on disk if the rest leaves little room.
  read_data(root.getGroup("data"), saved.problem);
  return saved;
}

}  // namespace

Result read_fit(const std::filesystem::path& path, Purpose purpose) {
  const HighFive::SilenceHDF5 silence;
  const auto refuse = [&](const std::exception& error) {
    return UserError(
        fmt::format("cannot read {}, which may be damaged or cut short: {}", path.string(), error.what()));
  };
  try {
    const HighFive::File file = open_without_lock(path);
    return read_all(file.getGroup("/"), path, purpose);
  } catch (const HighFive::Exception& error) {
    throw refuse(error);
  } catch (const Damaged& error) {
    throw refuse(error);
  }
}

Checkpoint read_checkpoint(const std::filesystem::path& path, const Model& model) {
  const HighFive::SilenceHDF5 silence;
  try {
    const HighFive::File file = open_without_lock(path);
    const Group root = file.getGroup("/");
    Checkpoint state;
    for_each_number(state, [&](const char* name, auto& value) { get(root, name, value); });
    if (root.exist("running")) state.running = read_course(root.getGroup("running"), model, Purpose::Resume);
    if (root.exist("best")) state.best = read_course(root.getGroup("best"), model, Purpose::Results);
    return state;
  } catch (const HighFive::Exception&) {
    return {};
  } catch (const Damaged&) {
    return {};
  }
}

}  // namespace famc
