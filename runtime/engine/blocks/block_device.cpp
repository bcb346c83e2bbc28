#include "runtime/engine/blocks/block_device.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include "runtime/engine/device/arrays.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

using kernel::Buffer;

/// Memory that is left free beside the shelves: for the compiler, and for so many blocks on their way.
constexpr std::int64_t least_free_bytes = 64 << 20;
constexpr std::int64_t blocks_in_transit = 4;

Buffer buffer_of(Node leaf) { return {.kind = Buffer::Kind::Tensor, .tensor = leaf->tensor}; }

/// Such as each feature's sum of squares within a block.
std::set<int> made_from_samples(const std::vector<kernel::Output>& hoisted, Axis samples) {
  std::set<int> tensors;
  for (const kernel::Output& output : hoisted) {
    if (std::ranges::any_of(reachable({output.value}), [&](Node node) { return node->axes.has(samples); }))
      tensors.insert(output.target->tensor);
  }
  return tensors;
}

}  // namespace

BlockDevice::BlockDevice(const BlockModel& block, const BlockPrograms& lowered,
                         std::shared_ptr<Processor> processor, const std::vector<Node>& spare)
    : BlockRunner(block, std::move(processor), made_from_samples(lowered.hoisted, block.samples)),
      end_group_(block.partition.groups) {
  for (int rank = 0; rank < (team::leads() ? team::size() : 1); ++rank)
    windows_.push_back(block.partition.windows_of(rank + team::rank()));
  // What changes gets the first columns, and so the first claim on memory: on disk it costs twice.
  for (std::size_t i = 0; i < lowered.passes.size(); ++i) {
    Use& use = uses_.emplace_back(lowered.passes[i]);
    for (const kernel::Output& output : use.pass.each_block) {
      if (is_per_block(output.target->tensor)) use.changed.push_back(add_column(buffer_of(output.target)));
    }
    for (const Buffer& buffer : per_block(lowered.programs[2 * i])) use.used.push_back(add_column(buffer));
  }
  for (const Node leaf : spare) {
    if (is_per_block(leaf->tensor)) add_column(buffer_of(leaf));
  }
  executables_ = load(lowered.programs);
  fill_shelves(lowered);
  executables_.pop_back();
}

std::size_t BlockDevice::add_column(const Buffer& buffer) {
  const auto column = static_cast<std::size_t>(std::ranges::find(columns_, buffer) - columns_.begin());
  if (column == columns_.size()) columns_.push_back(buffer);
  return column;
}

std::size_t BlockDevice::column_of(Node leaf) const {
  return std::ranges::find(columns_, buffer_of(leaf)) - columns_.begin();
}

void BlockDevice::fill_shelves(const BlockPrograms& lowered) {
  const Buffers all = per_block(lowered.programs.back(), columns_);
  const auto prepare = [&](const Window& window, const HostData& data) {
    std::vector<Block> blocks = pack(all, data);
    attach(window, all, blocks);
    run(executables_.back());
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < all.size(); ++i) {
      bytes += static_cast<std::int64_t>(blocks[i].bytes());
      if (!data.tensors.contains(all[i].tensor)) collect(all[i], blocks[i]);
    }
    working_bytes_ = std::max(working_bytes_, least_free_bytes + (blocks_in_transit * bytes));
    blocks.resize(columns_.size());
    return blocks;
  };
  read_through(windows_[0], all, [&](const Window& window, const HostData& data) {
    const std::vector<Block> blocks = prepare(window, data);
    shelves_.add(blocks, working_bytes_);
  });
}

void BlockDevice::use_groups(std::int64_t first, std::int64_t end) {
  first_group_ = first;
  end_group_ = end;
}

Shelves::Indices BlockDevice::shelves_of(std::int64_t first_group, std::int64_t end_group) const {
  const auto start = [&](std::int64_t group) {
    return std::ranges::lower_bound(windows_[0], group, {}, &Window::group) - windows_[0].begin();
  };
  Shelves::Indices shelves(start(end_group) - start(first_group));
  std::iota(shelves.begin(), shelves.end(), start(first_group));
  return shelves;
}

std::int64_t BlockDevice::bytes_of_totals(std::size_t pass) const {
  return static_cast<std::int64_t>(floats_in(uses_[pass].pass.totals) * sizeof(double));
}

void BlockDevice::make_room(std::int64_t bytes) {
  shelves_.leave_room(working_bytes_ + bytes);
  has_made_room_ = true;
}

void BlockDevice::take_back_room() {
  if (std::exchange(has_made_room_, false)) shelves_.leave_room(working_bytes_);
}

void BlockDevice::run_block(std::size_t pass, std::size_t shelf, const std::vector<Block>& blocks,
                            std::uint64_t seed, std::int64_t draw) {
  attach(windows_[0][shelf], columns_, blocks);
  run(executables_[2 * pass], seed, draw);
  for (const std::size_t column : uses_[pass].changed) collect(columns_[column], blocks[column]);
}

void BlockDevice::run_pass(std::size_t pass, std::uint64_t seed, std::int64_t draw, bool finishes) {
  const Use& use = uses_[pass];
  // Only a step follows other steps often enough to repay it.
  if (pass == 0) take_back_room();
  shelves_.visit(shelves_of(first_group_, end_group_), use.used, use.changed,
                 [&](std::size_t shelf, const std::vector<Block>& blocks) {
                   run_block(pass, shelf, blocks, seed, draw);
                   if (finishes) add_parts(use.pass.totals);
                 });
  if (!finishes) return;
  deliver(use.pass.totals,
          static_cast<double>(block().partition.groups) / static_cast<double>(end_group_ - first_group_));
  run(executables_[(2 * pass) + 1], seed, draw);
}

void BlockDevice::run_minibatches(std::size_t pass, std::uint64_t seed, std::int64_t round,
                                  const std::function<void(std::int64_t, std::int64_t)>& before_totals) {
  const Use& use = uses_[pass];
  take_back_room();
  const std::int64_t count = end_group_ - first_group_;
  std::vector<std::int64_t> groups(count);
  std::iota(groups.begin(), groups.end(), first_group_);
  std::ranges::sort(groups, {}, [&](std::int64_t group) { return mix_keys(mix_keys(~seed, round), group); });
  Shelves::Indices order;
  for (const std::int64_t group : groups)
    std::ranges::copy(shelves_of(group, group + 1), std::back_inserter(order));

  std::int64_t done = 0;
  // A rank takes part in every group's totals, even if it has none of its samples.
  const auto finish_until = [&](std::int64_t group) {
    for (; done < count && groups[done] != group; ++done) {
      deliver(use.pass.totals, static_cast<double>(block().partition.groups));
      before_totals(done + 1, count);
      run(executables_[(2 * pass) + 1], seed, (round * count) + done);
    }
  };
  shelves_.visit(order, use.used, use.changed, [&](std::size_t shelf, const std::vector<Block>& blocks) {
    finish_until(windows_[0][shelf].group);
    run_block(pass, shelf, blocks, seed, (round * count) + done);
    add_parts(use.pass.totals);
  });
  finish_until(-1);
}

void BlockDevice::change_all(Node leaf, const std::function<void(std::size_t, const Block&)>& change) {
  const std::size_t column = column_of(leaf);
  shelves_.visit(shelves_of(0, block().partition.groups), {column}, {column},
                 [&](std::size_t shelf, const std::vector<Block>& blocks) { change(shelf, blocks[column]); });
}

void BlockDevice::upload(Node leaf, std::span<const float> entries) {
  if (!is_per_block(leaf->tensor)) {
    std::vector<float> shared(entries.begin(), entries.end());
    team::share(shared);
    Device::upload(leaf, shared);
    return;
  }
  const auto part = [&](const Window& window) { return block().take(leaf, entries, window); };
  for (int rank = 1; rank < std::ssize(windows_); ++rank) {
    for (const Window& window : windows_[rank]) team::send(rank, team::to_bytes(part(window)));
  }
  change_all(leaf, [&](std::size_t shelf, const Block& memory) {
    lay_out(graph(), leaf->tensor,
            team::leads() ? part(windows_[0][shelf]) : team::from_bytes<float>(team::receive(0)),
            memory.as<float>());
  });
}

std::vector<float> BlockDevice::download(Node leaf) {
  if (!is_per_block(leaf->tensor)) return Device::download(leaf);
  std::vector<float> entries;
  const auto put = [&](const Window& window, const std::vector<float>& part) {
    block().put(leaf, part, window, entries);
  };
  const std::size_t column = column_of(leaf);
  shelves_.visit(shelves_of(0, block().partition.groups), {column}, {},
                 [&](std::size_t shelf, const std::vector<Block>& blocks) {
                   const std::vector<float> part =
                       row_major(graph(), leaf->tensor, blocks[column].as<float>());
                   team::leads() ? put(windows_[0][shelf], part) : team::send(0, team::to_bytes(part));
                 });
  for (int rank = 1; rank < std::ssize(windows_); ++rank) {
    for (const Window& window : windows_[rank]) put(window, team::from_bytes<float>(team::receive(rank)));
  }
  return entries;
}

void BlockDevice::copy(Node from, Node to) {
  if (!is_per_block(from->tensor)) {
    // Each rank moves the shared latents itself, and unlike processors would slowly drift apart.
    if (team::size() > 1) upload(from, download(from));
    Device::copy(from, to);
    return;
  }
  const std::size_t source = column_of(from);
  const std::size_t target = column_of(to);
  shelves_.visit(shelves_of(first_group_, end_group_), {source, target}, {target},
                 [&](std::size_t, const std::vector<Block>& blocks) {
                   std::memcpy(blocks[target].as<void>(), blocks[source].as<void>(), blocks[source].bytes());
                 });
}

void BlockDevice::clear(Node leaf) {
  if (!is_per_block(leaf->tensor)) {
    Device::clear(leaf);
    return;
  }
  change_all(leaf,
             [](std::size_t, const Block& memory) { std::memset(memory.as<void>(), 0, memory.bytes()); });
}

}  // namespace famc
