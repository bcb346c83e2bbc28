#pragma once

// What every schedule needs while it writes its loops: the current tile, and access to the slots.

#include <functional>
#include <map>

#include "compiler/kernel/builder.hpp"
#include "compiler/kernel/storage.hpp"

namespace famc::kernel {

/// A position along some axes. On the lane axis, it is that of the first lane.
using Point = std::map<Axis, Value>;

inline Point moved(Point point, Axis axis, Value position) {
  point[axis] = position;
  return point;
}

struct Range {
  Value begin;
  Value end;
};

/// The three buffers of a sparse tensor.
struct SparseBuffers {
  int offsets;
  int columns;
  int values;
};

struct Frame {
  Builder& builder;
  const Jobs& jobs;
  Memory& memory;
  Target target;
  Tiling tiling;
  Axis lane = no_axis;
  int row_loop = -1;
  std::map<Axis, Range> tiles;
  Axis split = no_axis;     ///< the axis whose loops the workers share out
  Axis task_row = no_axis;  ///< the rows, where tasks share those out as well

  const Graph& graph() const { return jobs.graph; }
  /// This task's number among those along the lane axis, and among those along the rows.
  Value task() const;
  Value row_task() const;
  Range task_rows() const;
  Value control(Control which) const;
  SparseBuffers sparse_buffers(int tensor, Axis row) const;
  /// This task's share of `count` pieces.
  Range share(std::int64_t count) const;

  // Where a task has one worker, none of these adds an instruction.
  bool has_workers() const { return target.workers > 1; }
  Value worker() const;
  /// All the workers must reach it.
  void barrier() const;
  void fence() const;
  /// A loop whose turns are dealt out to the workers.
  void share_loop(Range range, std::int64_t step, const Builder::LoopBody& body) const;
  void on_worker(std::int64_t which, const Builder::Body& body) const;
  /// This frame, with `split` set to the best of `axes`.
  Frame sharing(const Axes& axes) const;

  /// The current tile, or all of an axis that is not tiled. The lane axis includes its padding.
  Range range(Axis axis) const;
  /// Nested loops over the ranges of `axes`, a vector at a time along the lane axis.
  void for_each(const Axes& axes, const Point& outer, const std::function<void(const Point&)>& body) const;
  /// `value`, with zeros in the lanes past the axis's end.
  Value trimmed(Value value, const Point& point) const;

  const Storage& storage(const Slot& slot) const;
  /// Where the task's own copy of a partial sum starts; 0 for any other slot.
  Value own_copy(const Slot& slot) const;
  /// Of the task's own copy, for partial sums.
  Value offset(const Slot& slot, const Point& point) const;
  Value offset(const Read& read, const Point& point) const;
  std::int64_t stride(const Read& read, Axis axis) const;

  Value load(const Read& read, const Point& point) const;
  void store(const Slot& slot, const Point& point, Value value) const;
  /// Loads from a slot that the same stage adds to.
  Value reload(const Slot& slot, const Point& point) const;
  /// Zeroes the current tile of a slot that has the lane axis, or the task's copy of one that does not.
  void clear(const Slot& slot) const;
};

/// The sums of a stage that several workers would add to at the same place. Each adds to its own copy in
/// scratch instead, and the copies are added up in the order of the workers.
class WorkerSums {
 public:
  /// Takes those of the stage's sums that lack the axis `frame.split`.
  WorkerSums(const Frame& frame, const Stage& stage);

  /// All the workers run `body`, which adds to the sums at the position `outer` of their other axes.
  void around(const Point& outer, const Builder::Body& body) const;
  /// Adds a vector to a sum that has the lane axis, and the total of its lanes to any other.
  void add(const Slot& slot, const Point& point, Value value) const;

 private:
  void add_up_vectors(const Slot& slot, const Point& outer) const;
  void add_up_numbers(const Slot& slot, const Point& outer) const;
  /// Of one worker's copy.
  std::int64_t length(const Slot& slot) const;
  Value own_copy(const Slot& slot) const;

  const Frame& frame_;
  std::map<Slot, std::int64_t> bases_;
};

// The schedules, each of which writes one stage.

void write_map(const Frame& frame, const Stage& stage);
void write_contraction(const Frame& frame, const Stage& stage);
void write_noise(const Frame& frame, const Stage& stage);
void write_sparse_sum(const Frame& frame, const Stage& stage);
void write_inverse_cholesky(const Frame& frame, const Stage& stage);
void write_walk(const Frame& frame, const Stage& stage);
/// Spreads the current tile of a sparse leaf into scratch.
void write_densify(const Frame& frame, Node leaf, Axis row);

/// The kernel that follows the one which makes these sums.
Kernel fold(const std::vector<Storage>& sums, const Target& target);

}  // namespace famc::kernel
