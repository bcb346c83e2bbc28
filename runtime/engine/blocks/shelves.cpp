#include "runtime/engine/blocks/shelves.hpp"

#include <algorithm>
#include <future>
#include <utility>

#include "runtime/system/memory.hpp"

namespace famc {

namespace {

std::int64_t room() { return static_cast<std::int64_t>(room_for(Work::Hold)); }

}  // namespace

Shelves::~Shelves() {
  shelves_.clear();
  spares_ = {};
  trim_heap();
}

void Shelves::save(Entry& entry, const Block& from) {
  OpenFile& file = file_ ? *file_ : file_.emplace();
  const std::span<const std::byte> bytes(from.as<std::byte>(), entry.bytes);
  if (entry.offset < 0) {
    entry.offset = file.append(bytes);
  } else {
    file.overwrite(entry.offset, bytes);
  }
  entry.is_saved = true;
}

void Shelves::load(const Entry& entry, const Block& to) const {
  file_.value().fill(entry.offset, {to.as<std::byte>(), entry.bytes});
}

void Shelves::add(const std::vector<Block>& blocks, std::int64_t reserve) {
  columns_ = blocks.size();
  std::vector<Entry>& shelf = shelves_.emplace_back();
  for (const Block& block : blocks) shelf.push_back({block, block.bytes()});
  if (room() >= reserve) return;
  for (Entry& entry : shelf) save(entry, std::exchange(entry.held, {}));
}

void Shelves::leave_room(std::int64_t reserve) {
  trim_heap();
  std::int64_t left = room() - reserve;
  for (const std::vector<Entry>& shelf : shelves_) {
    for (const Entry& entry : shelf) left += static_cast<std::int64_t>(entry.held.bytes());
  }
  std::vector<Entry*> returning;
  for (std::size_t column = 0; column < columns_; ++column) {
    for (std::vector<Entry>& shelf : shelves_) {
      Entry& entry = shelf[column];
      left -= static_cast<std::int64_t>(entry.bytes);
      const bool is_held = entry.held.bytes() > 0;
      if (left >= 0 && !is_held) returning.push_back(&entry);
      if (left >= 0 || !is_held) continue;
      if (!entry.is_saved) save(entry, entry.held);
      entry.held = {};
    }
  }
  trim_heap();
  // The allocator pads a block, by up to a huge page, so the room is measured again for each.
  for (Entry* entry : returning) {
    if (room() < reserve + static_cast<std::int64_t>(entry->bytes)) break;
    load(*entry, entry->held = Block(entry->bytes));
  }
}

void Shelves::visit(const Indices& order, const Indices& used, const Indices& changed,
                    const std::function<void(std::size_t, const std::vector<Block>&)>& work) {
  std::array<std::vector<Block>, 2> buffers;
  const auto is_away = [&](std::size_t turn) {
    return turn < order.size() &&
           std::ranges::any_of(
               used, [&](std::size_t column) { return shelves_[order[turn]][column].held.bytes() == 0; });
  };
  const auto fetch = [&](std::size_t turn) {
    if (turn >= order.size()) return;
    buffers[turn % 2].assign(columns_, {});
    spares_[turn % 2].resize(columns_);
    for (const std::size_t column : used) {
      const Entry& entry = shelves_[order[turn]][column];
      Block& buffer = buffers[turn % 2][column] = entry.held;
      if (buffer.bytes() > 0) continue;
      Block& spare = spares_[turn % 2][column];
      if (spare.bytes() < entry.bytes) spare = Block(entry.bytes + (entry.bytes / 16));
      load(entry, buffer = spare.first(entry.bytes));
    }
  };
  const auto put_back = [&](std::size_t turn) {
    for (std::size_t i = 0; turn < order.size() && i < changed.size(); ++i) {
      Entry& entry = shelves_[order[turn]][changed[i]];
      entry.is_saved = false;
      if (entry.held.bytes() == 0) save(entry, buffers[turn % 2][changed[i]]);
    }
  };
  fetch(0);
  for (std::size_t turn = 0; turn < order.size(); ++turn) {
    const auto policy = is_away(turn - 1) || is_away(turn + 1) ? std::launch::async : std::launch::deferred;
    std::future<void> neighbours = std::async(policy, [&] {
      put_back(turn - 1);
      fetch(turn + 1);
    });
    work(order[turn], buffers[turn % 2]);
    neighbours.get();
  }
  put_back(order.size() - 1);
}

std::int64_t Shelves::bytes_on_disk() const {
  std::size_t bytes = 0;
  for (const std::vector<Entry>& shelf : shelves_) {
    for (const Entry& entry : shelf) bytes += entry.bytes - entry.held.bytes();
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace famc
