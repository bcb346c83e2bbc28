// Running sums, lags and maxima. Each lane goes along one line of the array, a position at a time, and what
// it carries lies in scratch, where each group has its own.

#include <cmath>

#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

void find_largest(const Frame& frame, const Stage& stage, const Point& line) {
  Builder& builder = frame.builder;
  const Slot& slot = frame.jobs.list[stage.jobs[0]].slot;
  const Node node = slot.node;
  const Value top = builder.variable(builder.number(-HUGE_VAL));
  builder.loop(frame.graph().size(node->from), [&](Value position) {
    const Value x = frame.load(frame.jobs.locate(node[0], stage.nest), moved(line, node->from, position));
    const Value old = builder.get(top);
    builder.set(top, select(less(old, x), x, select(compare(Code::Equal, x, x), old, x)));
  });
  frame.store(slot, line, frame.trimmed(builder.get(top), line));
}

void run_along(const Frame& frame, const Stage& stage, const Point& line) {
  Builder& builder = frame.builder;
  const Slot& slot = frame.jobs.list[stage.jobs[0]].slot;
  const Node node = slot.node;
  const std::int64_t length = frame.graph().size(node->from);
  const std::int64_t groups = node->to == no_axis ? 1 : frame.graph().size(node->to);
  const auto carry_of = [&](Value group) { return (frame.worker() * groups + group) * line_floats; };
  const auto index_in = [&](Node list, Value position) {
    const Read read = frame.jobs.locate(list, stage.nest);
    return builder.pure(Code::LoadWhole, Type::Index, {frame.offset(read, {{node->from, position}})}, 0,
                        frame.storage(read.slot).buffer);
  };
  builder.loop(groups, [&](Value group) {
    builder.effect(Code::Store, Type::None, {carry_of(group), builder.number(0)});
  });
  builder.loop(length, [&](Value step) {
    const Value position = index_in(node[1], node->value > 0 ? step : builder.index(length - 1) - step);
    const Point point = moved(line, node->from, position);
    const Value place = carry_of(index_in(node[2], position));
    const Value carried = builder.effect(Code::Load, Type::Float, {place});
    const Value x = frame.load(frame.jobs.locate(node[0], stage.nest), point);
    const Value next = node->op == Op::Lag ? x : carried + x;
    builder.effect(Code::Store, Type::None, {place, next});
    frame.store(slot, point, frame.trimmed(node->op == Op::Lag ? carried : next, point));
  });
}

}  // namespace

void write_walk(const Frame& frame, const Stage& stage) {
  const Graph& graph = frame.graph();
  const Node node = frame.jobs.list[stage.jobs[0]].slot.node;
  const Axes across = node->axes - Axes{node->from};
  Frame lines = frame;
  lines.lane = lane_axis(graph, across);
  frame.share_loop(frame.share(walk_lines(graph, node, frame.target.lanes)), 1, [&](Value rest) {
    Point line;
    for (const Axis axis : across) {
      const std::int64_t step = axis == lines.lane ? frame.target.lanes : 1;
      const std::int64_t count = ceil_div(graph.size(axis), step);
      const Value next = rest / count;
      line[axis] = (rest - next * count) * step;
      rest = next;
    }
    (node->op == Op::Largest ? find_largest : run_along)(lines, stage, line);
  });
}

}  // namespace famc::kernel
