#include "runtime/engine/objective/blocking.hpp"

#include <fmt/format.h>

#include <cmath>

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
/// Starting a fit, and summarising it, each make about so many copies of the data that they see.
constexpr double passing_copies = 3;
constexpr double fewest_start_rows = 256;
/// The leader makes the start alone.
constexpr double most_start_rows = 1 << 18;
/// Whatever its size, a fit in blocks needs this much for the compiler and for the blocks in use.
constexpr std::int64_t least_working_bytes = 96 << 20;
constexpr double shared_copies = 8;

std::int64_t as_bytes(double floats) {
  return static_cast<std::int64_t>(std::min(floats * sizeof(float), 1e18));
}

double entries_in(const std::vector<Node>& leaves) {
  double entries = 0;
  for (const Node leaf : leaves) entries += leaf.graph().volume(leaf->axes);
  return entries;
}

/// Of a plan that is lowered for the host. Its state is also copied out to be saved, beside the guides that a
/// failed step returns to.
std::int64_t whole_bytes(const Graph& graph, const TrainingPlan& whole) {
  return Device::bytes_needed(graph, whole.programs) + checkpoint_bytes(whole) +
         as_bytes(entries_in(whole.update.parameters));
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
std::int64_t least_block_bytes(const TrainingPlan& whole, Axis samples) {
  std::vector<Node> shared = whole.update.parameters;
  std::erase_if(shared, [&](Node leaf) { return leaf->axes.has(samples); });
  return least_working_bytes + as_bytes(shared_copies * entries_in(shared)) +
         (team::leads() ? checkpoint_bytes(whole) : 0);
}

std::optional<std::string> obstacle_to_blocks(const Model& model) {
  const Axis samples = sample_axis(model);
  if (samples == no_axis) return "it observes nothing along an axis";
  return find_tie(model, samples);
}

Blocking plan_blocks(const Model& model, const Dataset& data, const FitOptions& options, const Position& at,
                     std::string reason) {
  const Axis samples = sample_axis(model);
  const std::int64_t rows = model.graph->size(samples);
  const double bytes = bytes_per_sample(model, data, samples);
  const double affordable = static_cast<double>(available_memory().bytes) / 2 / (1 + passing_copies) / bytes;
  const double rounded =
      std::exp2(std::floor(std::log2(std::clamp(affordable, fewest_start_rows, most_start_rows))));
  const std::int64_t start_rows = team::from_leader(std::min(rows, static_cast<std::int64_t>(rounded)));
  const bool is_small = start_rows < rows ? pilot_sees_all_groups(model, data, samples)
                                          : wants_pilot(model, data, options, samples);
  const std::int64_t piloted = is_small ? std::min(pilot_rows, start_rows) : start_rows;

  Blocking blocking{.partition = {.rows = rows, .seed = options.seed},
                    .start_rows = start_rows,
                    .has_minibatches = options.batch.value_or(rows) < rows,
                    .reason = std::move(reason)};
  std::int64_t& groups = blocking.partition.groups;
  groups = blocking.has_minibatches ? ceil_div(rows, options.batch.value_or(rows))
                                    : std::min(ceil_div(rows, piloted), most_groups);
  if (blocking.has_minibatches) blocking.pilot_groups = ceil_div(groups * piloted, rows);
  if (at.groups > 0) {
    groups = static_cast<std::int64_t>(at.groups);
    blocking.pilot_groups = static_cast<std::int64_t>(at.pilot_groups);
  }
  if (at.start_rows > 0) blocking.start_rows = static_cast<std::int64_t>(at.start_rows);
  blocking.partition.fit_blocks(longest_block(model, data, samples));
  return blocking;
}

}  // namespace

std::int64_t checkpoint_bytes(const TrainingPlan& whole) {
  return as_bytes((2 * entries_in(whole.update.parameters)) + entries_in(whole.update.memory));
}

std::optional<Blocking> choose_blocking(Model& model, const Dataset& data, const FitOptions& options,
                                        TrainingPlan& whole, const Position& at) {
  Graph& graph = *model.graph;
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
    lower_for_device(whole, graph, options);
    return std::nullopt;
  }

  const auto blocks = [&](std::string reason) {
    return plan_blocks(model, data, options, at, std::move(reason));
  };
  if (asks || at.start_rows > 0) return blocks("");
  if (team::size() > 1) return blocks(fmt::format("There are {} ranks", team::size()));
  if (is_streamed(data)) return blocks("The data are streamed");
  if (wants_pilot(model, data, options, samples) && !wants_gpu(whole, options))
    return blocks("The samples are many");
  if (!lower_for_device(whole, graph, options, true))
    return blocks("The GPU's memory is too small for all the samples");
  const double passing =
      passing_copies * data_bytes_per_sample(model, data, samples) * static_cast<double>(rows);
  const MemoryLimit limit = available_memory();
  const std::int64_t held = whole.device == "cpu" ? whole_bytes(graph, whole) : checkpoint_bytes(whole);
  const std::int64_t needed = held + static_cast<std::int64_t>(passing);
  if (needed <= std::max(limit.bytes, least_block_bytes(whole, samples))) return std::nullopt;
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

std::int64_t estimate_memory(Model& model, const Dataset& data, const FitOptions& options) {
  TrainingPlan whole(model, data, options);
  const bool in_blocks = choose_blocking(model, data, options, whole).has_value();
  if (!in_blocks) return whole_bytes(*model.graph, whole);
  // Blocks use what memory there is, up to two layouts of the data and the state.
  const Axis samples = sample_axis(model);
  const double layouts =
      2 * data_bytes_per_sample(model, data, samples) * static_cast<double>(model.graph->size(samples));
  const std::int64_t least = least_block_bytes(whole, samples);
  const std::int64_t most =
      least + ((static_cast<std::int64_t>(layouts) + checkpoint_bytes(whole)) / team::size());
  return std::clamp(available_memory().bytes / 10 * 9, least, most);
}

}  // namespace famc
