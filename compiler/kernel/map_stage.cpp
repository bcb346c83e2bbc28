// Elementwise work over one set of axes, with any number of stores and sums, in a single pass.

#include <ranges>

#include "compiler/kernel/frame.hpp"
#include "compiler/kernel/maths.hpp"

namespace famc::kernel {
namespace {

/// An array this small stays in the cache from step to step.
constexpr std::int64_t cached_floats = 32768;

class MapWriter {
 public:
  MapWriter(const Frame& frame, const Stage& stage)
      : frame_(frame.sharing(stage.nest.space)),
        builder_(frame.builder),
        stage_(stage),
        sums_(frame_, stage) {}

  void write() {
    const Axes lanes = stage_.nest.space & Axes{frame_.lane};
    const Axes rows = stage_.nest.space - lanes;
    // All the workers go through these axes together.
    const Axes common = frame_.has_workers() ? rows - Axes{frame_.split} : Axes();
    frame_.for_each(common, {}, [&](const Point& outer) {
      sums_.around(outer, [&] {
        accumulating(true, outer, [&] {
          frame_.for_each(rows - common, outer, [&](const Point& row) {
            accumulating(false, row, [&] {
              frame_.for_each(lanes, row, [&](const Point& point) { write_entry(point); });
            });
          });
        });
      });
    });
  }

 private:
  const Job& job(std::size_t index) const { return frame_.jobs.list[index]; }

  /// Sums across lanes stay in registers: for all the rows that they are summed over, or for one.
  void accumulating(bool over_rows, const Point& row, const Builder::Body& body) {
    std::vector<std::size_t> sums = stage_.jobs;
    std::erase_if(sums, [&](std::size_t index) {
      if (!job(index).reduces) return true;
      const Axes& axes = job(index).slot.node->axes;
      return axes.has(frame_.lane) ||
             (frame_.has_workers() ? !axes.has(frame_.split) : axes.empty()) != over_rows;
    });
    for (const std::size_t index : sums) accumulators_[index] = builder_.variable(builder_.number(0));
    body();
    for (const std::size_t index : sums) sums_.add(job(index).slot, row, builder_.get(accumulators_[index]));
  }

  /// Nothing is stored until everything is loaded, since an output may overwrite what a job reads.
  void write_entry(const Point& point) {
    point_ = point;
    const std::vector<Node> roots = roots_of(frame_.jobs, stage_);
    const std::vector<Node> nodes = frame_.jobs.cone(roots, stage_.nest, stage_.loaded).computed;
    for (const Node node : std::views::reverse(nodes)) value_of(node);
    for (const Node root : roots) value_of(root);
    for (const Node node : stage_.kept) frame_.store({node}, point, value_of(node));
    for (const std::size_t index : stage_.jobs) {
      const Job& next = job(index);
      for (const Output& output : next.outputs) {
        frame_.store({output.target, Slot::Kind::Tensor}, point,
                     frame_.trimmed(value_of(output.value), point));
      }
      if (!next.outputs.empty()) continue;
      const Value value = frame_.trimmed(value_of(next.roots[0]), point);
      if (accumulators_.contains(index)) {
        builder_.set(accumulators_[index], builder_.get(accumulators_[index]) + value);
      } else if (next.reduces) {
        sums_.add(next.slot, point, value);
      } else {
        frame_.store(next.slot, point, value);
      }
    }
  }

  Value value_of(Node node) {
    if (!values_.contains(node)) values_[node] = new_value(node);
    return values_[node];
  }

  Value new_value(Node node) {
    if (!frame_.jobs.is_inline(node, stage_.nest) || stage_.loaded.contains(node)) {
      const Read read = frame_.jobs.locate(node, stage_.nest);
      prefetch(read);
      return frame_.load(read, point_);
    }
    if (node->op == Op::Constant) return builder_.number(node->value);
    if (node->op == Op::Position) return to_float(lane_indices(point_.at(node->from)));
    if (node->op == Op::Sum) return add_partials(node);
    std::vector<Value> operands;
    for (const Node operand : node->operands) operands.push_back(value_of(operand));
    return lower_elementwise(node, operands);
  }

  /// A tile's rows are too short, and too far apart, for the processor to foresee the next one.
  void prefetch(const Read& read) {
    const Storage& storage = frame_.storage(read.slot);
    if (frame_.has_workers() || stage_.nest.space.size() < 2 || storage.buffer == scratch_buffer) return;
    const std::int64_t row =
        frame_.stride(read, lane_axis(frame_.graph(), stage_.nest.space - Axes{frame_.lane}));
    if (row == 0 || frame_.stride(read, frame_.lane) != 1 || storage.layout.floats < cached_floats) return;
    builder_.effect(Code::Prefetch, Type::None,
                    {frame_.offset(read, point_) + row * (stage_.row_loop < 0 ? 1 : 4)}, storage.buffer);
  }

  /// Always in the order of the tasks, whichever threads ran them.
  Value add_partials(Node node) {
    Read read = frame_.jobs.locate(node, stage_.nest);
    read.slot.kind = Slot::Kind::Partials;
    const Storage& partials = frame_.storage(read.slot);
    const Value start = frame_.offset(read, point_);
    const Value total = builder_.variable(builder_.number(0));
    builder_.loop(start, start + (partials.is_folded ? 1 : partials.copies) * partials.layout.floats,
                  partials.layout.floats, [&](Value offset) {
                    const Code code = node->axes.empty() ? Code::Broadcast : Code::Load;
                    builder_.set(total, builder_.get(total) +
                                            builder_.pure(code, Type::Float, {offset}, 0, partials.buffer));
                  });
    return builder_.get(total);
  }

  const Frame frame_;
  Builder& builder_;
  const Stage& stage_;
  const WorkerSums sums_;
  Point point_;
  std::map<Node, Value> values_;
  std::map<std::size_t, Value> accumulators_;
};

}  // namespace

void write_map(const Frame& frame, const Stage& stage) { MapWriter(frame, stage).write(); }

}  // namespace famc::kernel
