#pragma once

// The buffers of all the blocks. Those that memory has no room for lie in a scratch file, and are read while
// the block before is being worked on.

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/engine/device/memory.hpp"
#include "runtime/system/open_file.hpp"

namespace famc {

class Shelves {
 public:
  using Indices = std::vector<std::size_t>;

  Shelves() = default;
  Shelves(const Shelves&) = delete;
  Shelves& operator=(const Shelves&) = delete;
  /// Hands the memory back to the system, which the allocator would not do for so many small buffers.
  ~Shelves();

  // Every shelf has the same columns. Memory goes to the columns in their order.

  /// Adds a shelf, and keeps it in memory if that leaves `reserve` bytes available.
  void add(const std::vector<Block>& blocks, std::int64_t reserve);
  /// Moves buffers out of memory or back into it, until about `reserve` bytes are available.
  void leave_room(std::int64_t reserve);

  /// Calls `work` on each shelf in `order`, with a buffer for each column in `used` and null for the others.
  /// What it writes in the columns `changed` is kept.
  void visit(const Indices& order, const Indices& used, const Indices& changed,
             const std::function<void(std::size_t shelf, const std::vector<Block>& buffers)>& work);

  std::int64_t bytes_on_disk() const;

 private:
  struct Entry {
    Block held;  ///< null while it is in the file alone
    std::size_t bytes = 0;
    std::int64_t offset = -1;  ///< in the file, once it has been there
    bool is_saved = false;
  };

  void save(Entry& entry, const Block& from);
  void load(const Entry& entry, const Block& to) const;

  std::size_t columns_ = 0;
  std::vector<std::vector<Entry>> shelves_;
  std::array<std::vector<Block>, 2> spares_;  ///< for the shelf that is in use, and for its neighbours
  std::optional<OpenFile> file_;
};

}  // namespace famc
