#pragma once

// Chooses tile sizes, from shapes alone, and gives every slot its memory: a task's scratch where all of a
// tile's readers share that tile, and a buffer otherwise.

#include <map>
#include <vector>

#include "compiler/kernel/ir.hpp"
#include "compiler/kernel/schedule.hpp"

namespace famc::kernel {

struct Tiling {
  std::int64_t width = least_tile;  ///< along the lane axis; for a sparse kernel, the columns in a block
  std::int64_t tasks = 1;
  std::int64_t scratch_floats = 0;
  int workers = 1;
  std::int64_t chunk = 0;      ///< the non-zeros of one row that a sparse kernel takes at a time
  std::int64_t row_tasks = 1;  ///< that share each tile of the lane axis. `tasks` counts them all
  std::int64_t task_rows = 0;  ///< of each of those
  double work = 0;             ///< in multiply-adds
};

struct Storage {
  int buffer = scratch_buffer;
  std::int64_t base = 0;
  Layout layout;
  Axes tiled;               ///< it holds only the current tile along these
  std::int64_t copies = 1;  ///< of partial sums, each `layout.floats` after the last
  bool is_folded = false;   ///< a kernel of its own adds them up, into the first
};

struct Memory {
  std::vector<Buffer> buffers;
  std::vector<Tiling> tilings;  ///< for each kernel
  std::map<Slot, Storage> slots;
  /// For each loop over rows, the sparse leaves that it reads tile by tile.
  std::map<int, std::map<Node, Storage>> densified;

  /// The index of this buffer, added if it is new.
  int buffer(const Buffer& wanted);
};

/// The vectors of lines that a walk goes along, independently of each other.
std::int64_t walk_lines(const Graph& graph, Node walk, int lanes);

Memory assign_memory(const Jobs& jobs, const std::vector<Stage>& stages, const Target& target);

/// For `Program::largest_index`.
std::int64_t largest_index(const Graph& graph, const Memory& memory);

}  // namespace famc::kernel
