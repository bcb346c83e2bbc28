#include "runtime/cli/load.hpp"

#include <fmt/format.h>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace {

template <class Value>
std::int64_t bytes_of(const Value& values) {
  return static_cast<std::int64_t>(values.size() * sizeof(values[0]));
}

std::string describe_largest(const Model& model) {
  const Graph& graph = *model.graph;
  const auto largest = std::ranges::max_element(
      model.variables, {}, [&](const Variable& variable) { return graph.volume(Axes(variable.axes)); });
  if (largest == model.variables.end()) return "";
  std::string sizes;
  for (const Axis axis : largest->axes) {
    sizes += fmt::format("{}{} {}", sizes.empty() ? "" : " x ", graph.size(axis), graph.axes[axis].name);
  }
  return sizes.empty() ? "" : fmt::format("\n  its largest variable is '{}', with {}", largest->name, sizes);
}

}  // namespace

Problem load(const Arguments& arguments) {
  return load_problem(load_sources(arguments.model), arguments.settings, arguments.data);
}

std::int64_t data_bytes(const Dataset& data) {
  std::int64_t bytes = 0;
  for (const Array& array : data.arrays) {
    bytes += bytes_of(array.dense) + bytes_of(array.codes) + bytes_of(array.missing.holes);
    if (array.sparse) {
      bytes +=
          bytes_of(array.sparse->offsets) + bytes_of(array.sparse->columns) + bytes_of(array.sparse->values);
    }
  }
  return bytes;
}

std::int64_t streamed_bytes(const Problem& problem) {
  double bytes = 0;
  for (std::size_t i = 0; i < problem.data.arrays.size(); ++i) {
    const std::optional<Streamed>& streamed = problem.data.arrays[i].streamed;
    if (!streamed) continue;
    bytes += streamed->is_sparse ? 8 * static_cast<double>(streamed->non_zeros)
                                 : 4 * problem.model.graph->volume(Axes(problem.model.inputs[i].axes));
  }
  return static_cast<std::int64_t>(bytes);
}

std::int64_t posterior_bytes(const Model& model) {
  return static_cast<std::int64_t>(guide_entries(model) * sizeof(float));
}

std::int64_t require_memory(Problem& problem, const FitOptions& options) {
  // A GPU's memory is checked when it is chosen. The host must have room all the same, for the summaries.
  FitOptions on_cpu = options;
  on_cpu.device = DeviceChoice::Cpu;
  const std::int64_t needed = estimate_memory(problem.model, problem.data, on_cpu);
  const MemoryLimit limit = available_memory();
  if (needed <= limit.bytes) return needed;
  const Axis samples = sample_axis(problem.model);
  const std::optional<std::string> tie = samples == no_axis ? std::nullopt : find_tie(problem.model, samples);
  const double percent = std::min(99.0, 100 * static_cast<double>(limit.bytes) / static_cast<double>(needed));
  throw UserError(fmt::format(
      "this fit needs about {} of memory beside its data, and {} leaves {}{}{}\n"
      "  {}use fewer factors, features or samples, or ask for more memory",
      format_bytes(needed), limit.source, format_bytes(limit.bytes), describe_largest(problem.model),
      tie ? "\n  its samples cannot be taken in blocks: " + *tie : "",
      percent > 0 ? fmt::format("a problem {:.2g}% of this size would fit: ", percent) : ""));
}

}  // namespace famc
