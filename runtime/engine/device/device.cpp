#include "runtime/engine/device/device.hpp"

#include <bit>
#include <set>

#include "runtime/engine/device/arrays.hpp"

namespace famc {

using kernel::Buffer;

const Block& Device::tensor(int index) {
  const auto [entry, is_new] = tensors_.try_emplace(index);
  if (is_new) {
    entry->second = processor_->allocate(bytes_of(graph_, index));
    if (data_.contains(index))
      processor_->write(entry->second,
                        [&](float* memory) { lay_out(graph_, index, data_.at(index).dense, memory); });
  }
  return entry->second;
}

Block Device::memory_for(const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::Tensor) return tensor(buffer.tensor);
  if (buffer.kind == Buffer::Kind::Temporary) return processor_->allocate(buffer.floats * sizeof(float));
  if (buffer.kind == Buffer::Kind::Controls) return controls_;
  const auto [entry, is_new] = sparse_.try_emplace({buffer.tensor, buffer.row, buffer.block});
  if (is_new) {
    const BlockedSparse host = block_sparse(graph_, buffer, *data_.at(buffer.tensor).sparse);
    entry->second = {processor_->adopt(host.offsets), processor_->adopt(host.columns),
                     processor_->adopt(host.values)};
  }
  return entry->second.part(buffer.kind);
}

std::vector<Executable> Device::load(const std::vector<kernel::Program>& programs) {
  std::vector<std::vector<Block>> buffers;
  for (const kernel::Program& program : programs) {
    std::vector<Block>& blocks = buffers.emplace_back();
    for (const Buffer& buffer : program.buffers) blocks.push_back(memory_for(buffer));
  }
  return processor_->load(programs, buffers);
}

void Device::run(const Executable& program, std::uint64_t seed, std::int64_t draw) {
  set(kernel::Control::Seed, seed);
  set(kernel::Control::Draw, draw);
  program();
}

void Device::set(kernel::Control control, std::uint64_t value) {
  std::uint32_t* halves = controls_.as<std::uint32_t>() + 2 * static_cast<std::size_t>(control);
  processor_->set(halves, static_cast<std::uint32_t>(value));
  processor_->set(halves + 1, static_cast<std::uint32_t>(value >> 32U));
}

void Device::set(Node leaf, double value) {
  processor_->set(tensor(leaf->tensor).as<std::uint32_t>(),
                  std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

std::vector<float> Device::scalars(const std::vector<Node>& leaves) {
  std::vector<const float*> words;
  for (const Node leaf : leaves) {
    if (leaf) words.push_back(tensor(leaf->tensor).as<float>());
  }
  const std::vector<float> found = processor_->get(words);
  std::vector<float> values;
  values.reserve(leaves.size());
  auto next = found.begin();
  for (const Node leaf : leaves) values.push_back(leaf ? *next++ : 1);
  return values;
}

void Device::upload(Node leaf, std::span<const float> entries) {
  processor_->write(tensor(leaf->tensor),
                    [&](float* memory) { lay_out(graph_, leaf->tensor, entries, memory); });
}

std::vector<float> Device::download(Node leaf) {
  std::vector<float> entries;
  processor_->read(tensor(leaf->tensor),
                   [&](const float* memory) { entries = row_major(graph_, leaf->tensor, memory); });
  return entries;
}

void Device::copy(Node from, Node to) { processor_->copy(tensor(from->tensor), tensor(to->tensor)); }

void Device::clear(Node leaf) { processor_->clear(tensor(leaf->tensor)); }

void Device::keep_only(const std::vector<kernel::Program>& programs) {
  std::set<SparseKey> used;
  for (const kernel::Program& program : programs) {
    for (const Buffer& buffer : program.buffers) used.emplace(buffer.tensor, buffer.row, buffer.block);
  }
  std::erase_if(sparse_, [&](const auto& entry) { return !used.contains(entry.first); });
  std::erase_if(tensors_, [&](const auto& entry) {
    return data_.contains(entry.first) && !used.contains({entry.first, no_axis, 0});
  });
}

std::int64_t Device::bytes_needed(const Graph& graph, const std::vector<kernel::Program>& programs) {
  double bytes = 0;
  std::set<SparseKey> counted;
  for (const kernel::Program& program : programs) {
    std::int64_t scratch = 0;
    for (const kernel::Kernel& kernel : program.kernels) {
      // Tasks of several workers all run at once.
      const std::int64_t copies = kernel.scratch_is_on_chip ? 0 : kernel.workers > 1 ? kernel.tasks : 1;
      scratch = std::max(scratch, copies * kernel.scratch_floats);
    }
    bytes += static_cast<double>(scratch * sizeof(float));
    for (const Buffer& buffer : program.buffers) {
      bytes += static_cast<double>(buffer.floats * sizeof(float));
      if (buffer.tensor < 0 || !counted.emplace(buffer.tensor, buffer.row, buffer.block).second) continue;
      const Tensor& tensor = graph.tensors[buffer.tensor];
      const double entries = graph.volume(Axes(tensor.axes));
      bytes += tensor.sparse ? 8 * entries * (tensor.density + 1 / static_cast<double>(buffer.block))
                             : static_cast<double>(bytes_of(graph, buffer.tensor));
    }
  }
  return static_cast<std::int64_t>(std::min(bytes, 1e18));
}

}  // namespace famc
