// A matrix product over the current tile, with a block of its results held in registers.

#include <cmath>
#include <utility>

#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

/// One direction of the register block: `count` positions, `step` apart.
struct Side {
  Axis axis = no_axis;
  std::int64_t count = 1;
  std::int64_t step = 1;
  /// The workers form a grid. Along this side it has `ways` of them, of which this one is number `rank`.
  std::int64_t ways = 1;
  Value rank;
};

constexpr std::int64_t tallest_block = 6;
/// In multiply-adds, on a GPU.
constexpr double load_price = 3;

class ContractionWriter {
 public:
  ContractionWriter(const Frame& frame, const Stage& stage)
      : frame_(frame),
        builder_(frame.builder),
        nest_(stage.nest),
        slot_(frame.jobs.list[stage.jobs[0]].slot) {}

  void write() {
    const Node product = slot_.node[0];
    const Axes& result = slot_.node->axes;
    // Columns are consecutive in the result: vectors along the lane axis or, where that axis is summed,
    // single entries whose lanes are added up at the end.
    Side columns{lane_axis(frame_.graph(), result), frame_.target.registers / 8,
                 keeps_lanes() ? frame_.target.lanes : 1};
    const Axes& shared = product[product[0]->axes.has(columns.axis) ? 0 : 1]->axes;
    Side rows{lane_axis(frame_.graph(), result - shared)};
    if (rows.axis != no_axis) rows.count = block_height(rows.axis);
    if (frame_.has_workers()) share_out(rows, columns);

    // The outer loop is the one whose operand is not already in the first-level cache.
    const bool columns_outside = keeps_lanes() || rows.axis == nest_.row;
    frame_.for_each(result - Axes{rows.axis, columns.axis}, {}, [&](const Point& batch) {
      for_blocks(columns_outside ? columns : rows, batch, [&](const Point& strip, const Side& outer) {
        for_blocks(columns_outside ? rows : columns, strip, [&](const Point& corner, const Side& inner) {
          write_block(corner, columns_outside ? inner : outer, columns_outside ? outer : inner);
        });
      });
    });
  }

 private:
  bool keeps_lanes() const { return slot_.node->axes.has(frame_.lane); }

  bool divides_tile(Axis axis, std::int64_t count) const {
    return axis != nest_.row || frame_.target.tile_rows % count == 0;
  }

  /// How many positions of the side a full tile has.
  std::int64_t positions(const Side& side) const {
    if (side.axis == no_axis) return 1;
    const std::int64_t size = frame_.graph().size(side.axis);
    if (side.axis == frame_.lane) return std::min(padded(size), frame_.tiling.width) / side.step;
    return side.axis == nest_.row ? std::min(size, frame_.target.tile_rows) : size;
  }

  /// Chooses the block and the grid of workers that finish soonest: a large block saves loads, but may
  /// leave workers with nothing to do.
  void share_out(Side& rows, Side& columns) const {
    const std::int64_t workers = frame_.tiling.workers;
    const std::int64_t widest = keeps_lanes() ? frame_.tiling.width / columns.step : columns.count;
    if (rows.axis == no_axis) rows.axis = lane_axis(frame_.graph(), slot_.node->axes - Axes{columns.axis});
    double least = INFINITY;
    for (std::int64_t height = 1; height <= std::min(positions(rows), tallest_block); ++height) {
      if (!divides_tile(rows.axis, height)) continue;
      for (std::int64_t width = 1; width <= widest; width *= 2) {
        for (std::int64_t ways = workers; ways >= 1; ways /= 2) {
          const std::int64_t turns = ceil_div(positions(rows), height * (workers / ways)) *
                                     ceil_div(positions(columns), width * ways);
          const double time = static_cast<double>(turns) * (static_cast<double>(height * width) +
                                                            load_price * static_cast<double>(height + width));
          if (time >= least) continue;
          least = time;
          rows.count = height;
          columns.count = width;
          columns.ways = ways;
        }
      }
    }
    rows.ways = workers / columns.ways;
    rows.rank = frame_.worker() / columns.ways;
    columns.rank = frame_.worker() - rows.rank * columns.ways;
  }

  /// The last worker along a side has the fewest whole blocks.
  void on_last_worker(const Side& side, const Builder::Body& body) {
    if (side.ways == 1) {
      body();
    } else {
      builder_.when_less(builder_.index(side.ways - 2), side.rank, body);
    }
  }

  /// A height that divides the axis needs no second copy of the code for the remainder.
  std::int64_t block_height(Axis axis) const {
    const std::int64_t size = frame_.graph().size(axis);
    for (std::int64_t height = tallest_block; height >= 4; --height) {
      if (size % height == 0 && divides_tile(axis, height)) return height;
    }
    return std::min(size, tallest_block);
  }

  /// Whole blocks, then a smaller one if the axis ends in the current tile and leaves a remainder.
  void for_blocks(const Side& side, const Point& outer,
                  const std::function<void(const Point&, const Side&)>& body) {
    if (side.axis == no_axis) {
      on_last_worker(side, [&] { body(outer, side); });
      return;
    }
    const std::int64_t size = frame_.graph().size(side.axis);
    const std::int64_t extent = side.axis == frame_.lane ? padded(size) : size;
    const std::int64_t span = side.count * side.step;
    const Value whole = builder_.index(extent / span * span);
    const auto [begin, end] = frame_.range(side.axis);
    if (extent >= span) {
      builder_.loop(side.ways == 1 ? begin : begin + side.rank * span,
                    builder_.arithmetic(Code::Min, end, whole), span * side.ways,
                    [&](Value at) { body(moved(outer, side.axis, at), side); });
    }
    if (extent % span != 0) {
      builder_.when_less(whole, end, [&] {
        on_last_worker(side, [&] {
          body(moved(outer, side.axis, whole), {side.axis, extent % span / side.step, side.step});
        });
      });
    }
  }

  static Point shifted(const Point& point, const Side& side, std::int64_t by) {
    return side.axis == no_axis ? point : moved(point, side.axis, point.at(side.axis) + by * side.step);
  }

  void write_block(const Point& corner, const Side& rows, const Side& columns) {
    const Node product = slot_.node[0];
    const auto for_entries = [&](const Point& point,
                                 const std::function<void(std::size_t, const Point&)>& body) {
      for (std::int64_t i = 0; i < rows.count * columns.count; ++i) {
        body(i, shifted(shifted(point, rows, i / columns.count), columns, i % columns.count));
      }
    };
    const bool continues = keeps_lanes() && nest_.row != no_axis && !slot_.node->axes.has(nest_.row);
    std::vector<Value> totals;
    for_entries(corner, [&](std::size_t, const Point& point) {
      totals.push_back(builder_.variable(continues ? frame_.reload(slot_, point) : builder_.number(0)));
    });
    const Read left = frame_.jobs.locate(product[0], nest_);
    const Read right = frame_.jobs.locate(product[1], nest_);
    frame_.for_each(summed_axes(slot_.node), corner, [&](const Point& term) {
      for_entries(term, [&](std::size_t i, const Point& point) {
        builder_.set(totals[i],
                     fma(frame_.load(left, point), frame_.load(right, point), builder_.get(totals[i])));
      });
    });
    std::vector<Value> sums;
    for_entries(corner, [&](std::size_t i, const Point& point) {
      if (keeps_lanes()) {
        frame_.store(slot_, point, builder_.get(totals[i]));
        return;
      }
      if (sums.empty()) sums.push_back(frame_.offset(slot_, point));
      sums.push_back(builder_.get(totals[i]));
      if (std::ssize(sums) > columns.count)
        builder_.effect(Code::AddSums, Type::None, std::exchange(sums, {}), frame_.storage(slot_).buffer);
    });
  }

  const Frame& frame_;
  Builder& builder_;
  const Nest& nest_;
  const Slot& slot_;
};

}  // namespace

void write_contraction(const Frame& frame, const Stage& stage) { ContractionWriter(frame, stage).write(); }

}  // namespace famc::kernel
