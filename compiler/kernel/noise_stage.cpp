// Normal draws for the current tile. A draw depends on the seed, the variable, the number of the run and
// its own position, and on nothing about blocks, tiles, threads or the width of a vector. Each odd run
// has the draws of the run before with their signs changed, so that a pair's errors cancel to first order.

#include "compiler/kernel/frame.hpp"
#include "compiler/kernel/random.hpp"

namespace famc::kernel {

void write_noise(const Frame& frame, const Stage& stage) {
  Builder& builder = frame.builder;
  const Slot& slot = frame.jobs.list[stage.jobs[0]].slot;
  const auto is_block = [&](Axis axis) { return frame.graph().axes[axis].whole > 0; };
  const auto placed = [&](Axis axis, Value position) {
    return is_block(axis) ? position + frame.control(Control::FirstRow) : position;
  };
  const auto draws = [&](Value along, Value across) {
    const Value stream = builder.integer(static_cast<std::uint32_t>(tensor_of(slot.node).source));
    const Value run = splat(frame.control(Control::Draw));
    std::array<Value, 4> found =
        normal_draws({lane_indices(along), splat(across), stream, run >> 1}, frame.control(Control::Seed));
    for (Value& draw : found) draw = from_bits(bits_of(draw) ^ (run << 31));
    return found;
  };
  if (frame.lane == no_axis) {
    frame.store(slot, {}, draws(builder.index(0), builder.index(0))[0]);
    return;
  }
  const Axes others = slot.node->axes - Axes{frame.lane};
  const Range tile = frame.range(frame.lane);
  const auto write_row = [&](const Point& row) {
    Value across = builder.index(0);
    for (const Axis axis : others) {
      across = across * (is_block(axis) ? frame.graph().axes[axis].whole : frame.graph().size(axis)) +
               placed(axis, row.at(axis));
    }
    // One counter gives four draws, which go to positions a line apart.
    const bool is_narrow = frame.tiling.width < draw_group;
    const Value first_group = is_narrow ? tile.begin / draw_group * draw_group : tile.begin;
    builder.loop(first_group, is_narrow ? first_group + 1 : tile.end, draw_group, [&](Value group) {
      builder.loop(group, group + line_floats, frame.target.lanes, [&](Value first) {
        Value position = first;
        for (const Value draw : draws(placed(frame.lane, first), across)) {
          const Point point = moved(row, frame.lane, position);
          const auto store = [&] { frame.store(slot, point, frame.trimmed(draw, point)); };
          builder.when_less(position, tile.end, [&] {
            is_narrow ? builder.when_less(tile.begin, position + 1, store) : store();
          });
          position = position + line_floats;
        }
      });
    });
  };
  if (others.empty()) {
    frame.on_worker(0, [&] { write_row({}); });
  } else {
    frame.sharing(others).for_each(others, {}, write_row);
  }
}

}  // namespace famc::kernel
