#include "runtime/engine/blocks/block_model.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/batching/totals.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// Of the widest input or variable. In a block this large, the work on shared latents is a small part.
constexpr double block_entries = 1 << 25;
constexpr double fewest_rows = 64;
constexpr double most_rows = 1 << 18;

}  // namespace

BlockModel::BlockModel(const Excerpts& excerpts, const Partition& partition, std::vector<Node> others)
    : partition(partition),
      samples(excerpts.samples()),
      carried(std::move(others)),
      model(excerpts.take_model(partition.length, carried)),
      data(
          model, [&](std::size_t input) -> const Array& { return excerpts.whole_array(input); }, samples,
          partition.rows),
      weights(model.graph->add_tensor({.name = "weights", .axes = {samples}, .sign = Sign::Positive})),
      excerpts_(excerpts) {
  model.graph->axes[samples].whole = partition.positions();
}

BlockData BlockModel::read(const Window& window, const std::set<int>& tensors) const {
  BlockData block;
  const std::vector<std::int64_t> rows = window.filled(partition.length);
  for (const int tensor : tensors) {
    const int input = data.input_of(tensor);
    if (input < 0) continue;
    if (!block.arrays.contains(input)) block.arrays[input] = excerpts_.take_array(input, rows);
    data.make(tensor, block.arrays.at(input), block);
  }
  std::vector<float>& each = block.dense.emplace_back(partition.length, filler_weight);
  std::fill_n(each.begin() + window.skipped, window.rows.size(), 1.0F);
  block.tensors[weights->tensor] = {.dense = each};
  return block;
}

std::vector<std::int64_t> BlockModel::whole_shape(Node leaf) const {
  std::vector<std::int64_t> shape = sizes_of(*model.graph, tensor_of(leaf).axes);
  shape[side_of(*model.graph, tensor_of(leaf).axes, samples)] = partition.rows;
  return shape;
}

std::vector<float> BlockModel::take(Node leaf, std::span<const float> entries, const Window& window) const {
  return take_rows(entries, whole_shape(leaf), side_of(*model.graph, tensor_of(leaf).axes, samples),
                   window.filled(partition.length));
}

void BlockModel::put(Node leaf, std::span<const float> block, const Window& window,
                     std::vector<float>& entries) const {
  entries.resize(block.size() / partition.length * partition.rows);
  put_rows(block, partition.length, window.skipped, window.rows, whole_shape(leaf),
           side_of(*model.graph, tensor_of(leaf).axes, samples), entries);
}

std::int64_t longest_block(const Model& model, const Dataset& data, Axis samples, double more_bytes_each) {
  double widest = std::max(1.0, more_bytes_each);
  for (const Input& input : model.inputs)
    widest = std::max(widest, entries_per_sample(*model.graph, input.axes, samples));
  for (const Variable& variable : model.variables)
    widest = std::max(widest, entries_per_sample(*model.graph, variable.axes, samples));
  const double bytes = more_bytes_each + bytes_per_sample(model, data, samples);
  const double affordable = room_for(Work::Block) / bytes;
  // A power of two, so that a little more or less free memory seldom changes the rounding.
  const double rows = std::min(block_entries / widest, std::exp2(std::floor(std::log2(affordable + 1))));
  return team::from_leader(static_cast<std::int64_t>(std::clamp(rows, fewest_rows, most_rows)));
}

}  // namespace famc
