#include "runtime/device/device.hpp"

#include <bit>
#include <set>

#include "compiler/error.hpp"
#include "compiler/kernel/layout.hpp"

namespace famc {
namespace {

using kernel::Buffer;

std::size_t bytes_of(const Graph& graph, int tensor) {
  return kernel::layout_of(graph, Axes(graph.tensors[tensor].axes)).floats * sizeof(float);
}

/// Calls `move(row-major position, position in memory)` for each entry, in blocks that suit a transpose.
template <class Move>
void for_each_entry(const Graph& graph, const Tensor& tensor, Move move) {
  constexpr std::int64_t block = 32;
  const kernel::Layout layout = kernel::layout_of(graph, Axes(tensor.axes));
  const std::int64_t columns = tensor.axes.empty() ? 1 : graph.size(tensor.axes.back());
  const std::int64_t stride = tensor.axes.empty() ? 1 : layout.strides.at(tensor.axes.back());
  const std::int64_t rows = static_cast<std::int64_t>(graph.volume(Axes(tensor.axes))) / columns;
  const std::int64_t span = stride == 1 ? columns : block;
#pragma omp parallel for if (rows * columns > 65536)
  for (std::int64_t first_row = 0; first_row < rows; first_row += block) {
    const std::int64_t count = std::min(block, rows - first_row);
    std::array<std::int64_t, block> starts{};
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t rest = first_row + i;
      for (auto axis = std::ssize(tensor.axes) - 2; axis >= 0; --axis) {
        starts[i] += rest % graph.size(tensor.axes[axis]) * layout.strides.at(tensor.axes[axis]);
        rest /= graph.size(tensor.axes[axis]);
      }
    }
    for (std::int64_t first = 0; first < columns; first += span) {
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t last = std::min(columns, first + span);
        for (std::int64_t column = first; column < last; ++column)
          move((first_row + i) * columns + column, starts[i] + column * stride);
      }
    }
  }
}

void scatter(const Graph& graph, const Tensor& tensor, std::span<const float> entries, Processor& processor,
             const Block& block) {
  require(static_cast<double>(entries.size()) == graph.volume(Axes(tensor.axes)),
          "an array does not fit its tensor");
  processor.write(block, [&](float* memory) {
    for_each_entry(graph, tensor, [=](std::int64_t from, std::int64_t to) { memory[to] = entries[from]; });
  });
}

}  // namespace

const Block& Device::tensor(int index) {
  const auto [entry, is_new] = tensors_.try_emplace(index);
  if (is_new) {
    entry->second = processor_->allocate(bytes_of(graph_, index));
    if (data_.contains(index))
      scatter(graph_, graph_.tensors[index], data_.at(index).dense, *processor_, entry->second);
  }
  return entry->second;
}

Block Device::memory_for(const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::Tensor) return tensor(buffer.tensor);
  if (buffer.kind == Buffer::Kind::Temporary) return processor_->allocate(buffer.floats * sizeof(float));
  if (buffer.kind == Buffer::Kind::Controls) return controls_;
  const std::vector<Axis>& axes = graph_.tensors[buffer.tensor].axes;
  const auto [entry, is_new] = sparse_.try_emplace({buffer.tensor, buffer.row, buffer.block});
  if (is_new) {
    const BlockedSparse host = block_sparse(*data_.at(buffer.tensor).sparse, graph_.size(axes[1]),
                                            buffer.row == axes[1], buffer.block);
    entry->second = {processor_->adopt(host.offsets), processor_->adopt(host.columns),
                     processor_->adopt(host.values)};
  }
  if (buffer.kind == Buffer::Kind::Offsets) return entry->second.offsets;
  return buffer.kind == Buffer::Kind::Columns ? entry->second.columns : entry->second.values;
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
  scatter(graph_, tensor_of(leaf), entries, *processor_, tensor(leaf->tensor));
}

std::vector<float> Device::download(Node leaf) {
  std::vector<float> entries(static_cast<std::size_t>(graph_.volume(leaf->axes)));
  processor_->read(tensor(leaf->tensor), [&](const float* memory) {
    for_each_entry(graph_, tensor_of(leaf),
                   [&](std::int64_t to, std::int64_t from) { entries[to] = memory[from]; });
  });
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
