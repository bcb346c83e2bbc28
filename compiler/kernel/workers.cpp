// How the workers of one task share out a stage. A stage ends at a barrier, so within it they need only
// keep from writing to the same place.

#include "compiler/kernel/frame.hpp"

namespace famc::kernel {

Value Frame::worker() const {
  return tiling.workers == 1 ? builder.index(0) : builder.pure(Code::Worker, Type::Index, {});
}

void Frame::barrier() const {
  if (has_workers()) builder.effect(Code::Barrier, Type::None, {});
}

void Frame::fence() const {
  if (has_workers()) builder.effect(Code::Fence, Type::None, {});
}

void Frame::share_loop(Range range, std::int64_t step, const Builder::LoopBody& body) const {
  builder.loop(has_workers() ? range.begin + worker() * step : range.begin, range.end, step * tiling.workers,
               body);
}

void Frame::on_worker(std::int64_t which, const Builder::Body& body) const {
  if (!has_workers()) {
    body();
    return;
  }
  builder.when_less(builder.index(which - 1), worker(),
                    [&] { builder.when_less(worker(), builder.index(which + 1), body); });
}

Frame Frame::sharing(const Axes& axes) const {
  Frame frame = *this;
  if (!has_workers()) return frame;
  // A tile has only a few vectors along the lane axis, so that is the last resort.
  for (const Axis axis : storage_order(graph(), axes)) {
    if (axis != lane || frame.split == no_axis) frame.split = axis;
  }
  return frame;
}

WorkerSums::WorkerSums(const Frame& frame, const Stage& stage) : frame_(frame) {
  if (frame.split == no_axis) return;
  // They follow all that the stages pass to one another, and last only as long as this stage.
  std::int64_t end = frame.tiling.scratch_floats;
  for (const std::size_t index : stage.jobs) {
    const Job& job = frame.jobs.list[index];
    if (!job.reduces || job.slot.node->axes.has(frame.split)) continue;
    bases_[job.slot] = end;
    end += length(job.slot) * frame.tiling.workers;
  }
  std::int64_t& total = frame.memory.tilings[stage.kernel].scratch_floats;
  total = std::max(total, end);
}

std::int64_t WorkerSums::length(const Slot& slot) const {
  return slot.node->axes.has(frame_.lane) ? frame_.tiling.width : 1;
}

Value WorkerSums::own_copy(const Slot& slot) const {
  return frame_.worker() * length(slot) + bases_.at(slot);
}

void WorkerSums::add(const Slot& slot, const Point& point, Value value) const {
  Builder& builder = frame_.builder;
  const bool keeps_lanes = slot.node->axes.has(frame_.lane);
  if (!bases_.contains(slot) && keeps_lanes) {
    frame_.store(slot, point, frame_.reload(slot, point) + value);
  } else if (!bases_.contains(slot)) {
    builder.effect(Code::AddSums, Type::None, {frame_.offset(slot, point), value},
                   frame_.storage(slot).buffer);
  } else if (keeps_lanes) {
    const Value offset = own_copy(slot) - frame_.range(frame_.lane).begin + point.at(frame_.lane);
    builder.effect(Code::Store, Type::None,
                   {offset, builder.effect(Code::Load, Type::Float, {offset}) + value});
  } else {
    builder.effect(Code::AddSums, Type::None, {own_copy(slot), value});
  }
}

void WorkerSums::around(const Point& outer, const Builder::Body& body) const {
  Builder& builder = frame_.builder;
  for (const auto& [slot, base] : bases_) {
    for (std::int64_t i = 0; i < length(slot); i += builder.lanes())
      builder.effect(length(slot) == 1 ? Code::StoreFirst : Code::Store, Type::None,
                     {own_copy(slot) + i, builder.number(0)});
  }
  body();
  if (bases_.empty()) return;
  frame_.barrier();
  // The first workers take the vectors, and the numbers are dealt out from the last.
  std::int64_t dealt = 0;
  for (const auto& [slot, base] : bases_) {
    if (length(slot) > 1) {
      add_up_vectors(slot, outer);
    } else {
      frame_.on_worker(frame_.tiling.workers - 1 - dealt++ % frame_.tiling.workers,
                       [&] { add_up_numbers(slot, outer); });
    }
  }
  frame_.barrier();
}

void WorkerSums::add_up_vectors(const Slot& slot, const Point& outer) const {
  Builder& builder = frame_.builder;
  const Range tile = frame_.range(frame_.lane);
  frame_.share_loop(tile, builder.lanes(), [&](Value position) {
    const Point point = moved(outer, frame_.lane, position);
    const Value first = position - tile.begin + bases_.at(slot);
    const Value total = builder.variable(builder.number(0));
    builder.loop(frame_.tiling.workers, [&](Value worker) {
      builder.set(total, builder.get(total) +
                             builder.effect(Code::Load, Type::Float, {first + worker * length(slot)}));
    });
    frame_.store(slot, point, frame_.reload(slot, point) + builder.get(total));
  });
}

void WorkerSums::add_up_numbers(const Slot& slot, const Point& outer) const {
  Builder& builder = frame_.builder;
  Value total;
  for (std::int64_t first = 0; first < frame_.tiling.workers; first += builder.lanes()) {
    const Value next = builder.effect(Code::Load, Type::Float, {builder.index(bases_.at(slot) + first)});
    total = total ? total + next : next;
  }
  builder.effect(Code::AddSums, Type::None, {frame_.offset(slot, outer), total}, frame_.storage(slot).buffer);
}

}  // namespace famc::kernel
