#include "compiler/kernel/lower.hpp"

#include <fmt/format.h>

#include <span>

#include "compiler/graph/print.hpp"
#include "compiler/kernel/frame.hpp"

namespace famc::kernel {
namespace {

using Stages = std::span<const Stage>;

/// Calls `body` on each run of stages that agree in `field`.
void for_each_run(Stages stages, int Stage::* field, const std::function<void(Stages)>& body) {
  while (!stages.empty()) {
    const auto end =
        std::ranges::find_if(stages, [&](const Stage& stage) { return stage.*field != stages[0].*field; });
    body({stages.begin(), end});
    stages = {end, stages.end()};
  }
}

/// The outermost loop that adds to a sum: the sum is zeroed just before it.
enum class Reach : std::uint8_t { Nowhere, Stage, Rows, Task };

Reach reach_of(const Job& job) {
  if (!job.reduces) return Reach::Nowhere;
  const Axes& result = job.slot.node->axes;
  if (!result.has(job.nest.lane)) return Reach::Task;
  if (job.nest.row != no_axis && !result.has(job.nest.row)) return Reach::Rows;
  return job.nest.kind == Nest::Kind::Map ? Reach::Stage : Reach::Nowhere;
}

void clear_sums(const Frame& frame, Stages stages, Reach reach) {
  bool cleared = false;
  for (const Stage& stage : stages) {
    for (const std::size_t index : stage.jobs) {
      const Job& job = frame.jobs.list[index];
      if (reach_of(job) != reach) continue;
      frame.builder.region([&] { frame.clear(job.slot); });
      cleared = true;
    }
  }
  if (cleared) frame.barrier();
}

void write_stages(const Frame& frame, Stages stages) {
  for (const Stage& stage : stages) {
    clear_sums(frame, {&stage, 1}, Reach::Stage);
    const auto write = stage.nest.kind == Nest::Kind::Map     ? write_map
                       : stage.nest.kind == Nest::Kind::Noise ? write_noise
                                                              : write_contraction;
    frame.builder.region([&] { write(frame, stage); });
    frame.barrier();
  }
}

/// Loops over the tiles, each `length` long, that begin in a range of an axis.
void for_tiles(Frame frame, Axis axis, std::int64_t extent, std::int64_t length, Range tiles,
               const std::function<void(const Frame&)>& body) {
  Builder& builder = frame.builder;
  builder.loop(tiles.begin, tiles.end, length, [&](Value begin) {
    frame.tiles[axis] = {begin, extent % length == 0
                                    ? begin + length
                                    : builder.arithmetic(Code::Min, begin + length, builder.index(extent))};
    body(frame);
  });
}

void write_row_loop(Frame frame, Stages stages) {
  const Axis row = stages[0].nest.row;
  const std::int64_t rows = frame.graph().size(row);
  const std::int64_t tile_rows = frame.target.tile_rows;
  frame.row_loop = stages[0].row_loop;
  clear_sums(frame, stages, Reach::Rows);
  for_tiles(frame, row, rows, tile_rows,
            frame.task_row == no_axis ? Range{frame.builder.index(0), frame.builder.index(rows)}
                                      : frame.task_rows(),
            [&](const Frame& tile) {
              for (const auto& [leaf, storage] : tile.memory.densified[tile.row_loop])
                tile.builder.region([&] { write_densify(tile, leaf, row); });
              write_stages(tile, stages);
            });
}

void write_dense_kernel(const Frame& frame, Stages stages) {
  if (frame.lane == no_axis) {
    write_stages(frame, stages);
    return;
  }
  clear_sums(frame, stages, Reach::Task);
  const std::int64_t extent = padded(frame.graph().size(frame.lane));
  const std::int64_t width = frame.tiling.width;
  const Range own = frame.share(ceil_div(extent, width));
  for_tiles(frame, frame.lane, extent, width, {own.begin * width, own.end * width}, [&](const Frame& tile) {
    for_each_run(stages, &Stage::row_loop, [&](Stages run) {
      if (run[0].row_loop < 0) {
        write_stages(tile, run);
      } else {
        write_row_loop(tile, run);
      }
    });
  });
}

double repeats_of(const Graph& graph, Stages stages, const Target& target) {
  double most = 1;
  for (const Stage& stage : stages) {
    // A contraction's loop is unrolled over a block of registers.
    const int at_once =
        target.lanes * (stage.nest.kind == Nest::Kind::Contraction ? target.registers / 2 : 1);
    most = std::max(
        most, graph.volume(stage.nest.space) * (stage.nest.kind == Nest::Kind::Cholesky ? 8 : 1) / at_once);
  }
  return most;
}

std::vector<Storage> sums_to_fold(const Frame& frame, Stages stages) {
  std::vector<Storage> sums;
  for (const Stage& stage : stages) {
    for (const std::size_t index : stage.jobs) {
      const Job& job = frame.jobs.list[index];
      if (job.reduces && frame.storage(job.slot).is_folded) sums.push_back(frame.storage(job.slot));
    }
  }
  return sums;
}

std::string describe(const Graph& graph, Stages stages) {
  constexpr std::array kinds{"draws", "contraction", "map", "non-zeros", "cholesky", "walk"};
  std::string text;
  for (const Stage& stage : stages) {
    text += fmt::format("{}{}{}[{}]", text.empty() ? "" : ", ",
                        stage.row_loop < 0    ? ""
                        : stage.nest.is_split ? "split "
                                              : "tiled ",
                        kinds[static_cast<std::size_t>(stage.nest.kind)], names_of(graph, stage.nest.space));
  }
  return text;
}

}  // namespace

Program lower(Graph& graph, const std::vector<Output>& outputs, const Target& target) {
  const Jobs jobs(graph, outputs, target);
  const std::vector<Stage> stages = schedule(jobs);
  Memory memory = assign_memory(jobs, stages, target);
  Program program{.lanes = target.lanes};
  for_each_run(stages, &Stage::kernel, [&](Stages run) {
    Builder builder(target.lanes);
    Frame frame{builder, jobs, memory, target, memory.tilings[run[0].kernel], run[0].nest.lane};
    if (run[0].nest.is_split) frame.task_row = run[0].nest.row;
    if (run[0].nest.kind == Nest::Kind::Sparse) {
      write_sparse_sum(frame, run[0]);
    } else if (run[0].nest.kind == Nest::Kind::Cholesky) {
      write_inverse_cholesky(frame, run[0]);
    } else if (run[0].nest.kind == Nest::Kind::Walk) {
      write_walk(frame, run[0]);
    } else {
      write_dense_kernel(frame, run);
    }
    const Tiling& tiling = memory.tilings[run[0].kernel];
    builder.finish(program.kernels.emplace_back(describe(graph, run), tiling.tasks, tiling.scratch_floats,
                                                tiling.workers, tiling.scratch_floats <= target.shared_floats,
                                                repeats_of(graph, run, target), tiling.work));
    if (const std::vector<Storage> sums = sums_to_fold(frame, run); !sums.empty())
      program.kernels.push_back(fold(sums, target));
  });
  program.buffers = memory.buffers;
  program.largest_index = largest_index(graph, memory);
  verify(program);
  return program;
}

std::vector<Output> hoist_fixed_values(Graph& graph, std::vector<Output>& outputs) {
  std::vector<Output> setup;
  std::map<Node, Node> done;
  const std::function<Node(Node)> visit = [&](Node node) {
    if (node->operands.empty()) return node;
    if (const auto found = done.find(node); found != done.end()) return found->second;
    if (is_hoisted(node)) {
      setup.push_back(
          {graph.add_tensor(
               {.name = fmt::format("fixed{}", node->id), .axes = node->axes.list(), .sign = node->sign}),
           node});
      return done[node] = setup.back().target;
    }
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = visit(operand);
    return done[node] = rebuild(node, operands);
  };
  for (Output& output : outputs) output.value = visit(output.value);
  return setup;
}

}  // namespace famc::kernel
