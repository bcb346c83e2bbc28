// Work at the non-zeros of a sparse matrix, a row of one block of columns at a time, so that what the
// columns index stays in the cache.

#include <array>

#include "compiler/kernel/frame.hpp"
#include "compiler/kernel/maths.hpp"

namespace famc::kernel {
namespace {

/// So many non-zeros share the adding up of their lanes, or hide each other's wait for a sum. The last group
/// of dot products may reach into the next row.
constexpr std::int64_t entries_at_once = 4;

Range non_zeros(Builder& builder, const SparseBuffers& matrix, Value row_in_block) {
  const auto start = [&](Value row) {
    return builder.pure(Code::Load, Type::Index, {row}, 0, matrix.offsets);
  };
  return {start(row_in_block), start(row_in_block + 1)};
}

Value column_at(const SparseBuffers& matrix, Value entry) {
  return entry.builder->pure(Code::LoadShort, Type::Index, {entry}, 0, matrix.columns);
}

/// For each row: the dot products at its non-zeros, then the weights a vector of non-zeros at a time,
/// then their sum, or the sum of the factor's rows that they weight.
class SparseWriter {
 public:
  SparseWriter(const Frame& frame, const Stage& stage)
      : frame_(frame.sharing({frame.jobs.sparse.at(frame.jobs.list[stage.jobs[0]].slot.node).row})),
        builder_(frame.builder),
        nest_(stage.nest),
        slot_(frame.jobs.list[stage.jobs[0]].slot),
        sum_(frame.jobs.sparse.at(slot_.node)),
        matrix_(frame.sparse_buffers(sum_.pattern, sum_.row)),
        sums_(frame_, stage) {}

  void write() {
    const std::int64_t rows = frame_.graph().size(sum_.row);
    const Range own = own_rows();
    const Storage& result = frame_.storage(slot_);
    if (slot_.node->axes.empty()) {
      frame_.clear(slot_);
    } else {
      const std::int64_t pitch = result.layout.strides.at(sum_.row);
      builder_.loop(own.begin * pitch, own.end * pitch, sum_.factor ? builder_.lanes() : 1,
                    [&](Value offset) {
                      builder_.effect(sum_.factor ? Code::Store : Code::StoreFirst, Type::None,
                                      {offset, builder_.number(0)}, result.buffer);
                    });
    }
    sums_.around({}, [&] {
      builder_.loop(ceil_div(frame_.graph().size(sum_.column), frame_.tiling.width), [&](Value block) {
        builder_.loop(own.begin, own.end, 1, [&](Value row) {
          row_ = {{sum_.row, row}};
          write_row(non_zeros(builder_, matrix_, block * rows + row));
        });
      });
    });
  }

 private:
  Range own_rows() const {
    const std::int64_t rows = frame_.graph().size(sum_.row);
    const Range task = frame_.share(rows);
    if (!frame_.has_workers()) return task;
    const std::int64_t each = ceil_div(rows, frame_.tiling.tasks * frame_.tiling.workers);
    const Value begin = task.begin + frame_.worker() * each;
    return {begin, builder_.arithmetic(Code::Min, begin + each, task.end)};
  }

  void write_row(Range entries) {
    const std::int64_t chunk = frame_.tiling.chunk;
    if (frame_.tiling.width <= chunk || (is_plain() && sum_.factor)) {
      write_chunk(entries);
      return;
    }
    builder_.loop(entries.begin, entries.end, chunk, [&](Value first) {
      write_chunk({first, builder_.arithmetic(Code::Min, first + chunk, entries.end)});
    });
  }

  void write_chunk(Range entries) {
    entries_ = entries;
    const auto pass = [&](const Builder::Body& body) {
      builder_.region(body);
      frame_.fence();
    };
    for (std::size_t dot = 0; dot < sum_.dots.size(); ++dot) {
      pass([&] { clear_dots(dot); });
      pass([&] { write_dots(dot); });
    }
    if (!is_plain() || !sum_.factor) pass([&] { write_weights(); });
    if (sum_.factor) pass([&] { write_weighted_rows(); });
  }

  bool is_plain() const { return sum_.weight->op == Op::Leaf; }

  /// Where one number for each of the row's non-zeros is kept: array 0 has the weights, the others the dots.
  Value in_scratch(std::size_t array, Value entry) const {
    const std::int64_t length = padded(frame_.tiling.chunk) + line_floats;
    const Value offset =
        (entry - entries_.begin) + length * frame_.tiling.workers * static_cast<std::int64_t>(array);
    return frame_.has_workers() ? offset + frame_.worker() * length : offset;
  }

  Axis inner_axis(Node node) const { return *(node->axes - Axes{sum_.row, sum_.column}).begin(); }

  Value load_packed(Node node, Value entry, Value position) const {
    const Slot slot{node, Slot::Kind::Packed, inner_axis(node)};
    const Point point = moved(moved(row_, sum_.column, column_at(matrix_, entry)), slot.inner, position);
    return builder_.pure(Code::Load, Type::Float, {frame_.offset(slot, point)}, 0,
                         frame_.storage(slot).buffer);
  }

  void clear_dots(std::size_t dot) {
    builder_.loop(entries_.begin, entries_.end, builder_.lanes(), [&](Value first) {
      builder_.effect(Code::Store, Type::None, {in_scratch(dot + 1, first), builder_.number(0)});
    });
  }

  void write_dots(std::size_t dot) {
    const Node product = sum_.dots[dot][0];
    const std::int64_t length = padded(frame_.graph().size(inner_axis(product)));
    // A short product is written out, so that the row's side stays in registers.
    const std::int64_t span = length <= 4 * line_floats ? length : line_floats;
    builder_.loop(entries_.begin, entries_.end, entries_at_once, [&](Value entry) {
      std::array<Value, entries_at_once> totals;
      for (Value& total : totals) total = builder_.variable(builder_.number(0));
      builder_.loop(builder_.index(0), builder_.index(length), span, [&](Value first) {
        for (std::int64_t i = 0; i < span; i += builder_.lanes()) {
          for (std::int64_t j = 0; j < entries_at_once; ++j) {
            builder_.set(totals[j],
                         fma(load_packed(product[0], entry + j, first + i),
                             load_packed(product[1], entry + j, first + i), builder_.get(totals[j])));
          }
        }
      });
      std::vector<Value> sums{in_scratch(dot + 1, entry)};
      for (const Value total : totals) sums.push_back(builder_.get(total));
      builder_.effect(Code::AddSums, Type::None, sums);
    });
  }

  Value weight_at(Value first, Value inside) {
    std::map<Node, Value> values{{frame_.jobs.graph.leaf(sum_.pattern),
                                  builder_.pure(Code::Load, Type::Float, {first}, 0, matrix_.values)}};
    for (std::size_t dot = 0; dot < sum_.dots.size(); ++dot)
      values[sum_.dots[dot]] = builder_.pure(Code::Load, Type::Float, {in_scratch(dot + 1, first)});
    for (const Node input : sum_.inputs) {
      const Read read = frame_.jobs.locate(input, nest_);
      const Value start = frame_.offset(read, moved(row_, sum_.column, builder_.index(0)));
      const int buffer = frame_.storage(read.slot).buffer;
      if (input->axes.has(sum_.column)) {
        const Value offsets = builder_.pure(Code::Load, Type::Int, {first}, 0, matrix_.columns) *
                              frame_.stride(read, sum_.column);
        values[input] = builder_.pure(Code::Gather, Type::Float, {start, offsets, inside}, 0, buffer);
      } else {
        values[input] = builder_.pure(Code::Broadcast, Type::Float, {start}, 0, buffer);
      }
    }
    for (const Node node : sum_.inner) {
      std::vector<Value> operands;
      for (const Node operand : node->operands)
        operands.push_back(operand->op == Op::Constant ? builder_.number(operand->value)
                                                       : values.at(operand));
      values[node] = lower_elementwise(node, operands);
    }
    return values.at(sum_.weight);
  }

  void write_weights() {
    const Value total = builder_.variable(builder_.number(0));
    builder_.loop(entries_.begin, entries_.end, builder_.lanes(), [&](Value first) {
      const Value inside = less(lane_indices(builder_.index(0)), splat(entries_.end - first));
      const Value weight = weight_at(first, inside);
      if (sum_.factor) {
        builder_.effect(Code::Store, Type::None, {in_scratch(0, first), weight});
      } else {
        builder_.set(total, builder_.get(total) + select(inside, weight, builder_.number(0)));
      }
    });
    if (!sum_.factor) sums_.add(slot_, row_, builder_.get(total));
  }

  void write_weighted_rows() {
    const Axis inner = inner_axis(sum_.factor);
    const std::int64_t vectors = ceil_div(frame_.graph().size(inner), builder_.lanes());
    const std::int64_t together = ceil_div(vectors, ceil_div(vectors, frame_.target.registers * 3 / 4));
    const std::int64_t whole = vectors / together * together;
    builder_.loop(builder_.index(0), builder_.index(whole * builder_.lanes()), together * builder_.lanes(),
                  [&](Value first) { write_weighted_part(inner, first, together); });
    if (whole < vectors)
      write_weighted_part(inner, builder_.index(whole * builder_.lanes()), vectors - whole);
  }

  void write_weighted_part(Axis inner, Value first, std::int64_t vectors) {
    const auto position = [&](std::int64_t i) { return first + i * builder_.lanes(); };
    const std::int64_t ways = std::max<std::int64_t>(entries_at_once / vectors, 1);
    std::vector<Value> totals;
    totals.reserve(ways * vectors);
    for (std::int64_t i = 0; i < ways * vectors; ++i) {
      totals.push_back(builder_.variable(i < vectors ? frame_.reload(slot_, moved(row_, inner, position(i)))
                                                     : builder_.number(0)));
    }
    const auto add = [&](Value entry, std::int64_t way) {
      const Value weight = is_plain()
                               ? builder_.pure(Code::Broadcast, Type::Float, {entry}, 0, matrix_.values)
                               : builder_.pure(Code::Broadcast, Type::Float, {in_scratch(0, entry)});
      for (std::int64_t i = 0; i < vectors; ++i) {
        const Value total = totals[(way * vectors) + i];
        builder_.set(total, fma(weight, load_packed(sum_.factor, entry, position(i)), builder_.get(total)));
      }
    };
    const Value rest = entries_.begin + (entries_.end - entries_.begin) / ways * ways;
    builder_.loop(entries_.begin, rest, ways, [&](Value entry) {
      for (std::int64_t way = 0; way < ways; ++way) add(entry + way, way);
    });
    if (ways > 1) builder_.loop(rest, entries_.end, 1, [&](Value entry) { add(entry, 0); });
    for (std::int64_t i = 0; i < vectors; ++i) {
      Value total = builder_.get(totals[i]);
      for (std::int64_t way = 1; way < ways; ++way) total = total + builder_.get(totals[(way * vectors) + i]);
      builder_.effect(Code::Store, Type::None, {frame_.offset(slot_, moved(row_, inner, position(i))), total},
                      frame_.storage(slot_).buffer);
    }
  }

  const Frame frame_;
  Builder& builder_;
  const Nest& nest_;
  const Slot& slot_;
  const SparseSum& sum_;
  SparseBuffers matrix_;
  const WorkerSums sums_;
  Point row_;
  Range entries_;
};

}  // namespace

void write_sparse_sum(const Frame& frame, const Stage& stage) { SparseWriter(frame, stage).write(); }

void write_densify(const Frame& frame, Node leaf, Axis row_axis) {
  Builder& builder = frame.builder;
  const Slot slot{leaf, Slot::Kind::Densified};
  const SparseBuffers matrix = frame.sparse_buffers(leaf->tensor, row_axis);
  const Value block = frame.range(frame.lane).begin / frame.tiling.width;
  frame.clear(slot);
  frame.barrier();
  frame.sharing({row_axis}).for_each({row_axis}, {}, [&](const Point& row) {
    const auto [begin, end] =
        non_zeros(builder, matrix, block * frame.graph().size(row_axis) + row.at(row_axis));
    if (frame.has_workers()) {
      // A GPU scatters a vector as cheaply as it stores one number.
      const Value start = frame.offset(slot, moved(row, frame.lane, builder.index(0)));
      builder.loop(begin, end, builder.lanes(), [&](Value first) {
        builder.effect(Code::Scatter, Type::None,
                       {start, builder.pure(Code::Load, Type::Int, {first}, 0, matrix.columns),
                        less(lane_indices(builder.index(0)), splat(end - first)),
                        builder.pure(Code::Load, Type::Float, {first}, 0, matrix.values)});
      });
      return;
    }
    builder.loop(begin, end, 1, [&](Value entry) {
      builder.effect(Code::StoreFirst, Type::None,
                     {frame.offset(slot, moved(row, frame.lane, column_at(matrix, entry))),
                      builder.pure(Code::Broadcast, Type::Float, {entry}, 0, matrix.values)});
    });
  });
  frame.barrier();
}

}  // namespace famc::kernel
