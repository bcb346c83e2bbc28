#pragma once

#include <future>
#include <set>
#include <vector>

#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/engine/device/device.hpp"
#include "runtime/system/context.hpp"

namespace famc {

/// A device whose tensors along the samples are those of whichever block is attached.
class BlockRunner : public Device {
 public:
  using Buffers = std::vector<kernel::Buffer>;

  /// `derived` are tensors without the sample axis that also differ from block to block.
  explicit BlockRunner(const BlockModel& block, std::shared_ptr<Processor> processor = open_cpu(),
                       std::set<int> derived = {});

  bool is_per_block(int tensor) const;
  /// Adds those of a program's buffers that must be attached to `known`.
  Buffers per_block(const kernel::Program& program, Buffers known = {}) const;
  /// One block's memory for each buffer: zero unless `data` has its tensor.
  std::vector<Block> pack(const Buffers& buffers, const HostData& data) const;
  /// Null blocks are left out.
  void attach(const Window& window, const Buffers& buffers, const std::vector<Block>& blocks);
  /// Brings what a program wrote back to the block that is attached for this buffer.
  void collect(const kernel::Buffer& buffer, const Block& block);

  /// Adds what the last run left in these tensors to the totals, which are float64.
  void add_parts(const std::vector<Node>& totals);
  /// Puts the totals of all ranks, times `scale`, in the tensors, and starts again from zero.
  void deliver(const std::vector<Node>& totals, double scale);

  /// Calls `use(window, data)` for each window, while the next one's data are being read.
  template <class Use>
  void read_through(const std::vector<Window>& windows, const Buffers& buffers, Use use) const {
    std::set<int> tensors;
    for (const kernel::Buffer& buffer : buffers) tensors.insert(buffer.tensor);
    std::future<BlockData> next;
    for (std::size_t i = 0; i < windows.size(); ++i) {
      BlockData data = i == 0 ? block_.read(windows[i], tensors) : next.get();
      if (i + 1 < windows.size())
        next = std::async(std::launch::async, [&, i, aside = context_with(&Context::threads, 1)] {
          const InContext in(aside);
          return block_.read(windows[i + 1], tensors);
        });
      use(windows[i], data);
    }
  }

 protected:
  const BlockModel& block() const { return block_; }
  const Graph& graph() const { return *block_.model.graph; }
  std::size_t floats_in(const std::vector<Node>& totals) const;

 private:
  Block memory_for(const kernel::Buffer& buffer) override;

  const BlockModel& block_;
  std::set<int> derived_;
  std::vector<std::pair<kernel::Buffer, Block>> vacancies_;
  std::vector<double> sums_;
};

}  // namespace famc
