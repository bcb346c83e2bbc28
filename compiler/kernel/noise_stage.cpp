// Normal draws for the current tile. A draw depends on the seed, the variable, the number of the run and
// its own position, and on nothing about blocks, tiles, threads or the width of a vector. Each odd run
// has the draws of the run before with their signs changed, so that a pair's errors cancel to first order.

#include "compiler/kernel/frame.hpp"
#include "compiler/kernel/random.hpp"

namespace famc::kernel {
namespace {

class NoiseWriter {
 public:
  NoiseWriter(const Frame& frame, const Stage& stage)
      : frame_(frame), builder_(frame.builder), slot_(frame.jobs.list[stage.jobs[0]].slot) {}

  void write() const {
    if (frame_.lane == no_axis)
      return frame_.store(slot_, {}, draws(lane_indices(builder_.index(0)), builder_.integer(0))[0]);
    const Axes& axes = slot_.node->axes;
    const Axes others = axes - Axes{frame_.lane};
    // The lane axis of the whole model, which a short block may not have.
    const Axis longest = std::ranges::max(
        axes, {}, [&](Axis axis) { return std::tuple(whole(axis), frame_.graph().original(axis), axis); });
    if (longest != frame_.lane) {
      frame_.sharing(others).for_each(axes, {}, [&](const Point& point) { write_across(point, longest); });
    } else if (others.empty()) {
      frame_.on_worker(0, [&] { write_row({}); });
    } else {
      frame_.sharing(others).for_each(others, {}, [&](const Point& row) { write_row(row); });
    }
  }

 private:
  std::int64_t whole(Axis axis) const {
    const AxisInfo& info = frame_.graph().axes[axis];
    return info.whole > 0 ? info.whole : frame_.graph().size(axis);
  }

  Value placed(Axis axis, Value position) const {
    return frame_.graph().axes[axis].whole > 0 ? position + frame_.control(Control::FirstRow) : position;
  }

  /// The number of a point among all those that differ from it on other axes than `along`.
  Value number_across(const Point& point, Axis along) const {
    Value number = builder_.integer(0);
    for (const Axis axis : slot_.node->axes - Axes{along}) {
      const Value position = placed(axis, point.at(axis));
      number = number * whole(axis) + (axis == frame_.lane ? lane_indices(position) : splat(position));
    }
    return number;
  }

  /// One counter gives four draws, which go to positions a line apart.
  std::array<Value, 4> draws(Value along, Value across) const {
    const Value stream = builder_.integer(static_cast<std::uint32_t>(tensor_of(slot_.node).source));
    const Value run = splat(frame_.control(Control::Draw));
    std::array<Value, 4> found =
        normal_draws({along, across, stream, run >> 1}, frame_.control(Control::Seed));
    for (Value& draw : found) draw = from_bits(bits_of(draw) ^ (run << 31));
    return found;
  }

  void write_row(const Point& row) const {
    const Range tile = frame_.range(frame_.lane);
    const Value across = number_across(row, frame_.lane);
    const bool is_narrow = frame_.tiling.width < draw_group;
    const Value first_group = is_narrow ? tile.begin / draw_group * draw_group : tile.begin;
    builder_.loop(first_group, is_narrow ? first_group + 1 : tile.end, draw_group, [&](Value group) {
      builder_.loop(group, group + line_floats, frame_.target.lanes, [&](Value first) {
        Value position = first;
        for (const Value draw : draws(lane_indices(placed(frame_.lane, first)), across)) {
          const Point point = moved(row, frame_.lane, position);
          const auto store = [&] { frame_.store(slot_, point, frame_.trimmed(draw, point)); };
          builder_.when_less(position, tile.end, [&] {
            is_narrow ? builder_.when_less(tile.begin, position + 1, store) : store();
          });
          position = position + line_floats;
        }
      });
    });
  }

  /// The four draws of a counter lie in other vectors, so only one is used.
  void write_across(const Point& point, Axis along) const {
    const Value position = splat(placed(along, point.at(along)));
    const Value line = position & (draw_group - line_floats);
    const std::array<Value, 4> found = draws(position - line, number_across(point, along));
    Value draw = found[0];
    for (std::int64_t i = 1; i < std::ssize(found); ++i)
      draw = select(compare(Code::Equal, line, like(line, i * line_floats)), found[i], draw);
    frame_.store(slot_, point, frame_.trimmed(draw, point));
  }

  const Frame& frame_;
  Builder& builder_;
  const Slot& slot_;
};

}  // namespace

void write_noise(const Frame& frame, const Stage& stage) { NoiseWriter(frame, stage).write(); }

}  // namespace famc::kernel
