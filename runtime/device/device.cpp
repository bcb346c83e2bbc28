#include "runtime/device/device.hpp"

#include <omp.h>
#include <pmmintrin.h>

#include <cstring>
#include <set>

#include "compiler/error.hpp"
#include "compiler/kernel/layout.hpp"

namespace famc {
namespace {

using kernel::Buffer;

/// Denormal numbers take a hundred times as long on some processors.
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
};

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

void scatter(const Graph& graph, const Tensor& tensor, std::span<const float> entries, float* memory) {
  require(static_cast<double>(entries.size()) == graph.volume(Axes(tensor.axes)),
          "an array does not fit its tensor");
  for_each_entry(graph, tensor, [=](std::int64_t from, std::int64_t to) { memory[to] = entries[from]; });
}

}  // namespace

const Block& Device::tensor(int index) {
  const auto [entry, is_new] = tensors_.try_emplace(index);
  if (is_new) {
    entry->second = Block(bytes_of(graph_, index));
    if (data_.contains(index))
      scatter(graph_, graph_.tensors[index], data_.at(index).dense, entry->second.as<float>());
  }
  return entry->second;
}

Block Device::memory_for(const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::Tensor) return tensor(buffer.tensor);
  if (buffer.kind == Buffer::Kind::Temporary) return Block(buffer.floats * sizeof(float));
  if (buffer.kind == Buffer::Kind::Controls) return controls_;
  const std::vector<Axis>& axes = graph_.tensors[buffer.tensor].axes;
  const auto [entry, is_new] = sparse_.try_emplace({buffer.tensor, buffer.row, buffer.block});
  if (is_new)
    entry->second = block_sparse(*data_.at(buffer.tensor).sparse, graph_.size(axes[1]), buffer.row == axes[1],
                                 buffer.block);
  if (buffer.kind == Buffer::Kind::Offsets) return entry->second.offsets;
  return buffer.kind == Buffer::Kind::Columns ? entry->second.columns : entry->second.values;
}

std::vector<Executable> Device::load(const std::vector<kernel::Program>& programs) {
  std::vector<const kernel::Kernel*> kernels;
  for (const kernel::Program& program : programs) {
    for (const kernel::Kernel& kernel : program.kernels) kernels.push_back(&kernel);
  }
  const MachineCode code = kernels.empty() ? MachineCode() : compile_kernels(kernels, programs[0].lanes);
  auto function = code.functions.begin();
  std::vector<Executable> executables;
  for (const kernel::Program& program : programs) {
    Executable& executable = executables.emplace_back(Executable{.code = code.owner});
    for (const kernel::Kernel& kernel : program.kernels) {
      executable.launches.push_back({*function++, kernel.tasks});
      executable.scratch_floats = std::max(executable.scratch_floats, kernel.scratch_floats);
    }
    for (const Buffer& buffer : program.buffers)
      executable.buffers.push_back(executable.memory.emplace_back(memory_for(buffer)).as<void>());
  }
  return executables;
}

void Device::run(const Executable& program, std::uint64_t seed, std::int64_t draw) {
  if (program.scratch_floats > scratch_floats_) scratch_.clear();
  scratch_floats_ = std::max(scratch_floats_, program.scratch_floats);
  const int threads = omp_get_max_threads();
  while (std::ssize(scratch_) < threads) scratch_.emplace_back(scratch_floats_ * sizeof(float));
  controls_.as<std::uint64_t>()[static_cast<int>(kernel::Control::Seed)] = seed;
  controls_.as<std::int64_t>()[static_cast<int>(kernel::Control::Draw)] = draw;

  const FlushDenormals flush;
  for (const auto& [function, tasks] : program.launches) {
    if (tasks == 1) {
      function(program.buffers.data(), scratch_[0].as<float>(), 0);
      continue;
    }
#pragma omp parallel
    {
      const FlushDenormals flush_here;
      // A thread gets the same tiles in every step, and finds them in its own cache.
#pragma omp for schedule(static) nowait
      for (std::int64_t task = 0; task < tasks; ++task)
        function(program.buffers.data(), scratch_[omp_get_thread_num()].as<float>(), task);
    }
  }
}

void Device::upload(Node leaf, std::span<const float> entries) {
  scatter(graph_, tensor_of(leaf), entries, tensor(leaf->tensor).as<float>());
}

std::vector<float> Device::download(Node leaf) {
  std::vector<float> entries(static_cast<std::size_t>(graph_.volume(leaf->axes)));
  const auto* memory = tensor(leaf->tensor).as<float>();
  for_each_entry(graph_, tensor_of(leaf),
                 [&](std::int64_t to, std::int64_t from) { entries[to] = memory[from]; });
  return entries;
}

void Device::copy(Node from, Node to) {
  std::memcpy(tensor(to->tensor).as<float>(), tensor(from->tensor).as<float>(),
              bytes_of(graph_, from->tensor));
}

void Device::clear(Node leaf) {
  std::memset(tensor(leaf->tensor).as<float>(), 0, bytes_of(graph_, leaf->tensor));
}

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
    for (const kernel::Kernel& kernel : program.kernels)
      bytes += static_cast<double>(kernel.scratch_floats * sizeof(float));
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
