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

  const Graph& graph() const { return jobs.graph; }
  Value task() const;
  Value control(Control which) const;
  SparseBuffers sparse_buffers(int tensor, Axis row) const;
  /// This task's share of `count` pieces.
  Range share(std::int64_t count) const;

  /// The current tile, or all of an axis that is not tiled. The lane axis includes its padding.
  Range range(Axis axis) const;
  /// Nested loops over the ranges of `axes`, a vector at a time along the lane axis.
  void for_each(const Axes& axes, const Point& outer, const std::function<void(const Point&)>& body) const;
  /// `value`, with zeros in the lanes past the axis's end.
  Value trimmed(Value value, const Point& point) const;

  const Storage& storage(const Slot& slot) const;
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

// The schedules, each of which writes one stage.

void write_map(const Frame& frame, const Stage& stage);
void write_contraction(const Frame& frame, const Stage& stage);
void write_noise(const Frame& frame, const Stage& stage);
void write_sparse_sum(const Frame& frame, const Stage& stage);
void write_inverse_cholesky(const Frame& frame, const Stage& stage);
/// Spreads the current tile of a sparse leaf into scratch.
void write_densify(const Frame& frame, Node leaf, Axis row);

}  // namespace famc::kernel
