#pragma once

#include <functional>
#include <vector>

#include "compiler/batching/totals.hpp"
#include "runtime/engine/blocks/block_runner.hpp"
#include "runtime/engine/blocks/shelves.hpp"

namespace famc {

/// Passes over the samples, lowered.
struct BlockPrograms {
  std::vector<Pass> passes;
  /// For each pass, its work on a block and then its work on the totals. The last is the work on data alone.
  const std::vector<kernel::Program>& programs;
  const std::vector<kernel::Output>& hoisted;  ///< what that last one writes
};

/// Keeps all of this rank's blocks ready to run, and shows them as tensors with all their rows. Every rank
/// makes the same calls. What is uploaded is the leader's, and only the leader downloads whole tensors along
/// the samples.
class BlockDevice : public BlockRunner {
 public:
  /// `spare` are more leaves to keep, even if no pass uses them.
  BlockDevice(const BlockModel& block, const BlockPrograms& lowered, std::shared_ptr<Processor> processor,
              const std::vector<Node>& spare);

  /// From now on, passes take these groups and scale their totals up to all of them.
  void use_groups(std::int64_t first, std::int64_t end);

  /// Runs a pass over the groups in use. Unless it `finishes`, only the work on each block is done.
  void run_pass(std::size_t pass, std::uint64_t seed, std::int64_t draw, bool finishes = true);
  /// Runs it for one group after another, in an order that the seed and `round` decide. `before_totals` gets
  /// the share of the round that is then done, as in 3 of 8.
  void run_minibatches(std::size_t pass, std::uint64_t seed, std::int64_t round,
                       const std::function<void(std::int64_t done, std::int64_t count)>& before_totals);

  /// What ranks exchange whenever a pass finishes.
  std::int64_t bytes_of_totals(std::size_t pass) const;

  /// Frees so many bytes, until the next step.
  void make_room(std::int64_t bytes);
  std::int64_t bytes_on_disk() const { return shelves_.bytes_on_disk(); }

  void upload(Node leaf, std::span<const float> entries) override;
  std::vector<float> download(Node leaf) override;
  void copy(Node from, Node to) override;
  void clear(Node leaf) override;

 private:
  struct Use {
    Pass pass;
    Shelves::Indices used;
    Shelves::Indices changed;
  };

  std::size_t add_column(const kernel::Buffer& buffer);
  std::size_t column_of(Node leaf) const;
  void fill_shelves(const BlockPrograms& lowered);
  Shelves::Indices shelves_of(std::int64_t first_group, std::int64_t end_group) const;
  void run_block(std::size_t pass, std::size_t shelf, const std::vector<Block>& blocks, std::uint64_t seed,
                 std::int64_t draw);
  void take_back_room();
  /// Calls `change` on each shelf's memory for the leaf.
  void change_all(Node leaf, const std::function<void(std::size_t, const Block&)>& change);

  std::vector<std::vector<Window>> windows_;  ///< of every rank on the leader, and of itself on any other
  std::vector<Use> uses_;
  Buffers columns_;
  std::vector<Executable> executables_;
  Shelves shelves_;
  std::int64_t first_group_ = 0;
  std::int64_t end_group_;
  std::int64_t working_bytes_ = 0;
  bool has_made_room_ = true;
};

}  // namespace famc
