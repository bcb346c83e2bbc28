#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

Read own_names(const Slot& slot) {
  Read read{.slot = slot};
  for (const Axis axis : slot.node->axes) read.names[axis] = axis;
  return read;
}

Value inside(const Frame& frame, const Point& point) {
  const Value positions = lane_indices(point.at(frame.lane));
  return less(positions, like(positions, frame.graph().size(frame.lane)));
}

Value strided(Builder& builder, std::int64_t stride) {
  return builder.pure(Code::Lanes, Type::Int, {}) * stride;
}

}  // namespace

Value Frame::task() const {
  return tiling.tasks == 1 ? builder.index(0) : builder.pure(Code::Task, Type::Index, {}) / tiling.row_tasks;
}

Value Frame::row_task() const {
  return tiling.row_tasks == 1 ? builder.index(0)
                               : builder.pure(Code::Task, Type::Index, {}) - task() * tiling.row_tasks;
}

Range Frame::task_rows() const {
  const Value begin = row_task() * tiling.task_rows;
  return {begin,
          builder.arithmetic(Code::Min, begin + tiling.task_rows, builder.index(graph().size(task_row)))};
}

Value Frame::control(Control which) const {
  return builder.pure(Code::Load, Type::Index, {builder.index(static_cast<int>(which))}, 0,
                      memory.buffer({Buffer::Kind::Controls}));
}

SparseBuffers Frame::sparse_buffers(int tensor, Axis row) const {
  const auto part = [&](Buffer::Kind kind) {
    return memory.buffer({.kind = kind, .tensor = tensor, .row = row, .block = tiling.width});
  };
  return {part(Buffer::Kind::Offsets), part(Buffer::Kind::Columns), part(Buffer::Kind::Values)};
}

Range Frame::share(std::int64_t count) const {
  if (count * tiling.row_tasks == tiling.tasks) return {task(), task() + 1};
  if (has_workers()) {
    // No product here exceeds the count by much, so it needs no wider integer.
    const std::int64_t each = ceil_div(count, tiling.tasks);
    return {task() * each, builder.arithmetic(Code::Min, (task() + 1) * each, builder.index(count))};
  }
  return {task() * count / tiling.tasks, (task() + 1) * count / tiling.tasks};
}

Range Frame::range(Axis axis) const {
  return tiles.contains(axis) ? tiles.at(axis) : Range{builder.index(0), builder.index(graph().size(axis))};
}

void Frame::for_each(const Axes& axes, const Point& outer,
                     const std::function<void(const Point&)>& body) const {
  if (axes.empty()) {
    body(outer);
    return;
  }
  const Axis axis = storage_order(graph(), axes).front();
  const auto [begin, end] = range(axis);
  const std::int64_t step = axis == lane ? target.lanes : 1;
  const auto inner = [&](Value position) { for_each(axes - Axes{axis}, moved(outer, axis, position), body); };
  if (axis == split) {
    share_loop({begin, end}, step, inner);
  } else {
    builder.loop(begin, end, step, inner);
  }
}

Value Frame::trimmed(Value value, const Point& point) const {
  if (lane == no_axis || graph().size(lane) % line_floats == 0) return value;
  return select(inside(*this, point), value, builder.number(0));
}

const Storage& Frame::storage(const Slot& slot) const {
  return slot.kind == Slot::Kind::Densified ? memory.densified.at(row_loop).at(slot.node)
                                            : memory.slots.at(slot);
}

Value Frame::own_copy(const Slot& slot) const {
  const Storage& place = storage(slot);
  if (place.copies == 1) return builder.index(0);
  const Value along = slot.node->axes.has(lane) ? builder.index(0) : task();
  return (slot.node->axes.has(task_row) ? along : along * tiling.row_tasks + row_task()) *
         place.layout.floats;
}

Value Frame::offset(const Slot& slot, const Point& point) const {
  return own_copy(slot) + offset(own_names(slot), point);
}

Value Frame::offset(const Read& read, const Point& point) const {
  const Storage& place = storage(read.slot);
  // Adding the terms in the order of their loops leaves the innermost one a single addition.
  std::vector<std::pair<Value, std::int64_t>> terms;
  Value total = builder.index(place.base);
  for (const auto& [axis, stride] : place.layout.strides) {
    if (place.tiled.has(axis)) total = total - tiles.at(axis).begin * stride;
    terms.emplace_back(point.at(read.names.at(axis)), stride);
  }
  std::ranges::stable_sort(terms, {}, [&](const auto& term) { return builder.depth(term.first); });
  for (const auto& [position, stride] : terms) total = total + position * stride;
  return total;
}

std::int64_t Frame::stride(const Read& read, Axis axis) const {
  std::int64_t total = 0;
  for (const auto& [stored, stride] : storage(read.slot).layout.strides)
    total += read.names.at(stored) == axis ? stride : 0;
  return total;
}

Value Frame::load(const Read& read, const Point& point) const {
  const int buffer = storage(read.slot).buffer;
  const std::int64_t step = stride(read, lane);
  const Value start = offset(read, point);
  if (step <= 1)
    return builder.pure(step == 0 ? Code::Broadcast : Code::Load, Type::Float, {start}, 0, buffer);
  return builder.pure(Code::Gather, Type::Float, {start, strided(builder, step), inside(*this, point)}, 0,
                      buffer);
}

void Frame::store(const Slot& slot, const Point& point, Value value) const {
  const int buffer = storage(slot).buffer;
  const std::int64_t step = stride(own_names(slot), lane);
  const Value start = offset(slot, point);
  if (step <= 1) {
    builder.effect(step == 0 ? Code::StoreFirst : Code::Store, Type::None, {start, value}, buffer);
  } else {
    builder.effect(Code::Scatter, Type::None, {start, strided(builder, step), inside(*this, point), value},
                   buffer);
  }
}

Value Frame::reload(const Slot& slot, const Point& point) const {
  return builder.effect(Code::Load, Type::Float, {offset(slot, point)}, storage(slot).buffer);
}

void Frame::clear(const Slot& slot) const {
  if (slot.node->axes.has(lane)) {
    sharing(slot.node->axes).for_each(slot.node->axes, {}, [&](const Point& point) {
      store(slot, point, builder.number(0));
    });
    return;
  }
  const Storage& place = storage(slot);
  const Value start = own_copy(slot);
  if (slot.node->axes.has(task_row)) {
    // Other tasks have the other rows of this copy.
    Frame own = *this;
    own.lane = lane_axis(graph(), slot.node->axes);
    own.tiles = {{task_row, task_rows()}};
    own.sharing(slot.node->axes).for_each(slot.node->axes, {}, [&](const Point& point) {
      builder.effect(Code::Store, Type::None, {start + offset(own_names(slot), point), builder.number(0)},
                     place.buffer);
    });
    return;
  }
  share_loop({start, start + place.layout.floats}, target.lanes, [&](Value position) {
    builder.effect(Code::Store, Type::None, {position, builder.number(0)}, place.buffer);
  });
}

}  // namespace famc::kernel
