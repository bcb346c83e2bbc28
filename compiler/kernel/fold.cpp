// Adds up many tasks' copies of their sums, by a fixed tree, and leaves each total in its first copy. Whoever
// reads the total would otherwise wait for one copy after another.

#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

/// So many loads of one worker are under way together.
constexpr std::int64_t copies_at_once = 16;

/// The workers that share one vector of a sum.
std::int64_t sharers_of(const Storage& sum, int workers) {
  std::int64_t sharers = 1;
  while (sharers < workers && sharers * copies_at_once < sum.copies) sharers *= 2;
  return sharers;
}

void write_sum(Builder& builder, const Storage& sum, Value task, int workers) {
  const std::int64_t sharers = sharers_of(sum, workers);
  const std::int64_t floats = sum.layout.floats;
  const std::int64_t span = workers / sharers * builder.lanes();
  const Value worker = builder.pure(Code::Worker, Type::Index, {});
  const Value rank = worker * builder.lanes() / span;
  const Value within = worker * builder.lanes() - rank * span;
  const Value at = task * span + within;
  const auto total_of = [&](int buffer, Value begin, Value end, std::int64_t step) {
    const Value total = builder.variable(builder.number(0));
    builder.loop(begin, end, step, [&](Value offset) {
      builder.set(total, builder.get(total) + builder.effect(Code::Load, Type::Float, {offset}, buffer));
    });
    return builder.get(total);
  };
  builder.when_less(at, builder.index(floats), [&] {
    builder.effect(
        Code::Store, Type::None,
        {worker * builder.lanes(),
         total_of(sum.buffer, at + rank * floats, builder.index(sum.copies * floats), sharers * floats)});
  });
  builder.effect(Code::Barrier, Type::None, {});
  builder.when_less(at + rank * floats, builder.index(floats), [&] {
    builder.effect(Code::Store, Type::None,
                   {at, total_of(scratch_buffer, within, within + sharers * span, span)}, sum.buffer);
  });
}

}  // namespace

Kernel fold(const std::vector<Storage>& sums, const Target& target) {
  Kernel kernel{.purpose = "partial sums", .tasks = 0, .workers = target.lanes};
  kernel.scratch_floats = std::int64_t{kernel.workers} * target.lanes;
  kernel.scratch_is_on_chip = kernel.scratch_floats <= target.shared_floats;
  Builder builder(target.lanes);
  const Value task = builder.pure(Code::Task, Type::Index, {});
  for (const Storage& sum : sums) {
    const std::int64_t first = kernel.tasks;
    kernel.tasks += ceil_div(sum.layout.floats, kernel.scratch_floats / sharers_of(sum, kernel.workers));
    kernel.cost += static_cast<double>(sum.layout.floats * sum.copies);
    builder.when_less(builder.index(first - 1), task, [&] {
      builder.when_less(task, builder.index(kernel.tasks),
                        [&] { write_sum(builder, sum, task - first, kernel.workers); });
    });
  }
  builder.finish(kernel);
  return kernel;
}

}  // namespace famc::kernel
