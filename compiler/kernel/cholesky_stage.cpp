// The inverse Cholesky factors of small matrices. Eliminating below the diagonal of K = L D L' turns an
// identity beside it into the inverse of L, a whole row at a time. The error is that of rounding K itself.

#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

void invert_one(const Frame& frame, const Stage& stage, const Point& batch) {
  Builder& builder = frame.builder;
  const Slot& slot = frame.jobs.list[stage.jobs[0]].slot;
  const Node node = slot.node;
  const std::int64_t size = frame.graph().size(node->from);
  const std::int64_t width = frame.tiling.width;
  const auto left = [&](Value row, Value column) { return row * (2 * width) + column; };
  const auto right = [&](Value row, Value column) { return left(row, column) + width; };
  const auto load = [&](Code code, Value offset) { return builder.effect(code, Type::Float, {offset}); };
  const auto store = [&](Value offset, Value value) {
    builder.effect(Code::Store, Type::None, {offset, value});
  };
  const auto for_columns = [&](const Builder::LoopBody& body) {
    builder.loop(builder.index(0), builder.index(width), builder.lanes(), body);
  };
  const auto at = [&](Value row, Value column) {
    return moved(moved(batch, node->from, row), node->to, column);
  };

  const Value zero = builder.index(0);
  frame.share_loop({zero, builder.index(size)}, 1, [&](Value row) {
    for_columns([&](Value column) {
      store(left(row, column), frame.load(frame.jobs.locate(node[0], stage.nest), at(row, column)));
      store(right(row, column), select(compare(Code::Equal, lane_indices(column), splat(row)),
                                       builder.number(1), builder.number(0)));
    });
  });
  frame.barrier();
  builder.loop(size, [&](Value pivot) {
    const Value inverse = 1 / load(Code::Broadcast, left(pivot, pivot));
    // The pivot's row is zero before the diagonal on the left, and after it on the right.
    const Value first = pivot / builder.lanes() * builder.lanes();
    frame.share_loop({pivot + 1, builder.index(size)}, 1, [&](Value row) {
      const Value multiple = load(Code::Broadcast, left(row, pivot)) * inverse;
      frame.fence();
      builder.loop(first, first + (width + builder.lanes()), builder.lanes(), [&](Value column) {
        store(left(row, column),
              load(Code::Load, left(row, column)) - multiple * load(Code::Load, left(pivot, column)));
      });
    });
    frame.share_loop({zero, builder.index(width)}, builder.lanes(), [&](Value column) {
      frame.store(slot, at(pivot, column), load(Code::Load, right(pivot, column)) * sqrt(inverse));
    });
    frame.barrier();
  });
}

}  // namespace

void write_inverse_cholesky(const Frame& frame, const Stage& stage) {
  const Node node = frame.jobs.list[stage.jobs[0]].slot.node;
  const Axes batch = node->axes - Axes{node->from, node->to};
  Frame along_columns = frame;
  along_columns.lane = node->to;
  const auto [begin, end] = frame.share(static_cast<std::int64_t>(frame.graph().volume(batch)));
  frame.builder.loop(begin, end, 1, [&](Value rest) {
    Point point;
    for (const Axis axis : batch) {
      const Value next = rest / frame.graph().size(axis);
      point[axis] = rest - next * frame.graph().size(axis);
      rest = next;
    }
    invert_one(along_columns, stage, point);
  });
}

}  // namespace famc::kernel
