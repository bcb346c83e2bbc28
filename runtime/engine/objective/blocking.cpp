#include "runtime/engine/objective/blocking.hpp"

#include <fmt/format.h>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "compiler/kernel/layout.hpp"
#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/open_file.hpp"
#include "runtime/system/team.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using kernel::ceil_div;

/// From so many samples on, a pilot fit to about `pilot_rows` of them saves more steps than it costs.
constexpr std::int64_t many_rows = 100000;
constexpr std::int64_t pilot_rows = 16384;
constexpr std::int64_t fewest_of_a_group = 10;
/// More groups would leave each of many ranks with short blocks.
constexpr std::int64_t most_groups = 64;
/// Whatever its size, a fit in blocks needs this much for the compiler and for the blocks in use.
constexpr double least_working_bytes = 96 << 20;
constexpr double shared_copies = 8;

double bytes_of(const std::vector<Node>& leaves) {
  double entries = 0;
  for (const Node leaf : leaves) entries += leaf.graph().volume(leaf->axes);
  return entries * sizeof(float);
}

/// On the host, for a plan that is lowered. Its state is also copied out to be saved.
double whole_bytes(const Plan& whole) {
  if (whole.device != "cpu") return checkpoint_bytes(whole);
  return static_cast<double>(Device::bytes_needed(*whole.model.graph, whole.programs)) +
         checkpoint_bytes(whole) + bytes_of(whole.parameters);
}

/// Whether a small pilot would have enough samples of each label that they are grouped by.
bool pilot_sees_all_groups(const Model& model, const Dataset& data, Axis samples) {
  const std::int64_t rows = model.graph->size(samples);
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (data.arrays[i].codes.empty() || model.inputs[i].axes[0] != samples) continue;
    std::vector<std::int64_t> counts(model.graph->size(model.inputs[i].label_axis));
    for (const std::int32_t code : data.arrays[i].codes) ++counts[code];
    std::erase(counts, 0);
    if (std::ranges::min(counts) * pilot_rows < fewest_of_a_group * rows) return false;
  }
  return true;
}

/// Whoever sets the number of steps means steps of all the samples.
bool wants_pilot(const Model& model, const Dataset& data, const FitOptions& options, Axis samples) {
  return model.graph->size(samples) >= many_rows && !options.steps &&
         pilot_sees_all_groups(model, data, samples);
}

/// What a fit in blocks holds, however short they are. The shared latents have their state, a total of each
/// gradient in both precisions, and what kernels make of them.
double least_block_bytes(const Plan& whole, Axis samples) {
  std::vector<Node> shared = whole.parameters;
  std::erase_if(shared, [&](Node leaf) { return leaf->axes.has(samples); });
  return least_working_bytes + (shared_copies * bytes_of(shared)) +
         (team::leads() ? checkpoint_bytes(whole) : 0);
}

std::optional<std::string> obstacle_to_blocks(const Model& model) {
  const Axis samples = sample_axis(model);
  if (samples == no_axis) return "it observes nothing along an axis";
  return find_tie(model, samples);
}

Blocking plan_blocks(const Model& model, const Dataset& data, const FitOptions& options,
                     const std::optional<Blocking>& kept, std::string reason) {
  const Axis samples = sample_axis(model);
  const std::int64_t rows = model.graph->size(samples);
  const std::int64_t piloted = wants_pilot(model, data, options, samples) ? pilot_rows : rows;
  Blocking blocking{.partition = {.rows = rows, .seed = options.seed},
                    .has_minibatches = options.batch.value_or(rows) < rows,
                    .reason = std::move(reason)};
  std::int64_t& groups = blocking.partition.groups;
  groups = blocking.has_minibatches ? ceil_div(rows, options.batch.value_or(rows))
                                    : std::min(ceil_div(rows, piloted), most_groups);
  if (blocking.has_minibatches) blocking.pilot_groups = ceil_div(groups * piloted, rows);
  if (kept) std::tie(groups, blocking.pilot_groups) = std::pair(kept->partition.groups, kept->pilot_groups);
  blocking.partition.fit_blocks(std::min(longest_block(model, data, samples),
                                         kept && kept->partition.length > 0 ? kept->partition.length : rows));
  return blocking;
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

double checkpoint_bytes(const Plan& whole) { return bytes_of(whole.parameters) + bytes_of(whole.state); }

std::optional<Blocking> choose_blocking(Model& model, const Dataset& data, const FitOptions& options,
                                        Plan& whole, const std::optional<Blocking>& kept) {
  const Graph& graph = *model.graph;
  const std::optional<std::string> obstacle = obstacle_to_blocks(model);
  const Axis samples = sample_axis(model);
  const std::int64_t rows = samples == no_axis ? 1 : graph.size(samples);
  const bool asks = options.batch.value_or(rows) < rows;
  if (obstacle && (asks || team::size() > 1)) {
    throw UserError(fmt::format("this model cannot be fitted {}, as it needs all its samples at once\n  {}",
                                asks ? "in minibatches" : "on several ranks", *obstacle));
  }
  if (team::size() > rows)
    throw UserError(fmt::format("{} ranks cannot share {}", team::size(), counted(rows, "sample")));
  if (obstacle) {
    lower_for_device(whole, options);
    return std::nullopt;
  }

  const auto blocks = [&](std::string reason) {
    return plan_blocks(model, data, options, kept, std::move(reason));
  };
  if (asks || kept) return blocks("");
  if (team::size() > 1) return blocks(fmt::format("There are {} ranks", team::size()));
  if (is_streamed(data)) return blocks("The data are streamed");
  if (wants_pilot(model, data, options, samples) && !wants_gpu(whole, options))
    return blocks("The samples are many");
  if (!lower_for_device(whole, options, true))
    return blocks("The GPU's memory is too small for all the samples");
  const double needed =
      whole_bytes(whole) +
      (static_cast<int>(Work::Fit) * data_bytes_per_sample(model, data, samples) * static_cast<double>(rows));
  if (needed <= std::max(room_for(Work::Hold), least_block_bytes(whole, samples))) return std::nullopt;
  const MemoryLimit limit = available_memory();
  return blocks(fmt::format("All the samples at once would take {}, and {} leaves {}", format_bytes(needed),
                            limit.source, format_bytes(limit.bytes)));
}

std::string describe(const Blocking& blocking, const Model& model, std::int64_t bytes_on_disk) {
  const std::string& axis = model.graph->axes[sample_axis(model)].name;
  const Partition& partition = blocking.partition;
  std::string text = blocking.reason.empty() ? "The" : blocking.reason + ", so the";
  text += fmt::format(" {} labels of '{}' are taken ", with_commas(partition.rows), axis);
  text += blocking.has_minibatches
              ? fmt::format("in {} minibatches of up to {}. A step is one pass over them.",
                            with_commas(partition.groups), with_commas(partition.group_size()))
              : fmt::format("in blocks of up to {}. Each step uses them all, as one batch.",
                            with_commas(partition.length));
  if (bytes_on_disk == 0) return text;
  return text +
         fmt::format("\nAbout {} of the blocks stay in a scratch file in {}, as {} leaves no room for them.",
                     format_bytes(bytes_on_disk), scratch_folder().string(), available_memory().source);
}

double require_memory(const Dataset& data, const Plan& whole, bool in_blocks) {
  const Model& model = whole.model;
  const double room = room_for(Work::Hold);
  double needed = 0;
  if (in_blocks) {
    // Blocks use what memory there is, up to two layouts of the data and the state.
    const Axis samples = sample_axis(model);
    const double layouts =
        2 * data_bytes_per_sample(model, data, samples) * static_cast<double>(model.graph->size(samples));
    const double least = least_block_bytes(whole, samples);
    needed = std::clamp(0.9 * room, least, least + ((layouts + checkpoint_bytes(whole)) / team::size()));
  } else {
    needed = whole_bytes(whole);
  }
  if (needed <= room) return needed;
  const std::optional<std::string> obstacle = obstacle_to_blocks(model);
  throw UserError(fmt::format(
      "this fit needs about {} of memory beside its data, and {} leaves {}{}{}\n"
      "  {}use fewer factors, features or samples, or ask for more memory",
      format_bytes(needed), available_memory().source, format_bytes(room), describe_largest(model),
      obstacle ? "\n  its samples cannot be taken in blocks: " + *obstacle : "",
      room > 0
          ? fmt::format("a problem {:.2g}% of this size would fit: ", std::min(99.0, 100 * room / needed))
          : ""));
}

}  // namespace famc
