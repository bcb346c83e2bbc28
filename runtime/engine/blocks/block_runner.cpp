#include "runtime/engine/blocks/block_runner.hpp"

#include <cstring>

#include "compiler/kernel/layout.hpp"
#include "runtime/engine/device/arrays.hpp"
#include "runtime/system/team.hpp"

namespace famc {

using kernel::Buffer;

BlockRunner::BlockRunner(const BlockModel& block, std::shared_ptr<Processor> processor, std::set<int> derived)
    : Device(*block.model.graph, block.data.tensors, std::move(processor)),
      block_(block),
      derived_(std::move(derived)) {}

bool BlockRunner::is_per_block(int tensor) const {
  return tensor >= 0 && (derived_.contains(tensor) || Axes(graph().tensors[tensor].axes).has(block_.samples));
}

BlockRunner::Buffers BlockRunner::per_block(const kernel::Program& program, Buffers known) const {
  for (const Buffer& buffer : program.buffers) {
    if (is_per_block(buffer.tensor) && std::ranges::count(known, buffer) == 0) known.push_back(buffer);
  }
  return known;
}

Block BlockRunner::memory_for(const Buffer& buffer) {
  if (!is_per_block(buffer.tensor)) return Device::memory_for(buffer);
  const auto found = std::ranges::find(vacancies_, buffer, &std::pair<Buffer, Block>::first);
  if (found != vacancies_.end()) return found->second;
  const std::size_t bytes =
      buffer.kind == Buffer::Kind::Tensor ? bytes_of(graph(), buffer.tensor) : most_bytes(graph(), buffer);
  return vacancies_.emplace_back(buffer, processor().vacancy(bytes)).second;
}

std::vector<Block> BlockRunner::pack(const Buffers& buffers, const HostData& data) const {
  std::vector<Block> blocks;
  std::map<SparseKey, BlockedSparse> sparse;
  for (const Buffer& buffer : buffers) {
    const auto host = data.tensors.find(buffer.tensor);
    if (buffer.kind != Buffer::Kind::Tensor) {
      const auto [entry, is_new] = sparse.try_emplace({buffer.tensor, buffer.row, buffer.block});
      if (is_new) entry->second = block_sparse(graph(), buffer, *host->second.sparse);
      blocks.push_back(entry->second.part(buffer.kind));
      continue;
    }
    const Block& block = blocks.emplace_back(bytes_of(graph(), buffer.tensor));
    // Zeros are written too: until then they take no memory, and what is left would be misjudged.
    std::memset(block.as<void>(), 0, block.bytes());
    if (host != data.tensors.end()) lay_out(graph(), buffer.tensor, host->second.dense, block.as<float>());
  }
  return blocks;
}

void BlockRunner::attach(const Window& window, const Buffers& buffers, const std::vector<Block>& blocks) {
  set(kernel::Control::FirstRow, window.position);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (blocks[i].bytes() > 0) processor().attach(memory_for(buffers[i]), blocks[i]);
  }
}

void BlockRunner::collect(const Buffer& buffer, const Block& block) {
  processor().collect(memory_for(buffer), block);
}

std::size_t BlockRunner::floats_in(const std::vector<Node>& totals) const {
  std::size_t bytes = 0;
  for (const Node total : totals) bytes += bytes_of(graph(), total->tensor);
  return bytes / sizeof(float);
}

void BlockRunner::add_parts(const std::vector<Node>& totals) {
  sums_.resize(floats_in(totals));
  double* sums = sums_.data();
  for (const Node total : totals) {
    const std::size_t count = floats_in({total});
    processor().read(tensor(total->tensor), [&](const float* part) {
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) sums[i] += part[i];
    });
    sums += count;
  }
}

void BlockRunner::deliver(const std::vector<Node>& totals, double scale) {
  sums_.resize(floats_in(totals));
  team::sum(sums_);
  const double* sums = sums_.data();
  for (const Node total : totals) {
    const std::size_t count = floats_in({total});
    processor().write(tensor(total->tensor), [&](float* memory) {
#pragma omp simd
      for (std::size_t i = 0; i < count; ++i) memory[i] = static_cast<float>(scale * sums[i]);
    });
    sums += count;
  }
  sums_.clear();
}

}  // namespace famc
