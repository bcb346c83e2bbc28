#include "compiler/kernel/storage.hpp"

#include <numeric>
#include <span>

#include "compiler/algebra/cost.hpp"

namespace famc::kernel {
namespace {

/// Floats of one tile of one array: several must fit in the second-level cache together.
constexpr double tile_floats = 32768;
/// A loop over rows, or a product with a large matrix, streams whole operands past each tile. There a wide
/// tile matters more than a cached one.
constexpr double streamed_tile_floats = 131072;
/// Multiply-adds that one float of a task's partial sums should be spread over.
constexpr double work_per_partial = 1000;
/// Floats of all the tasks' partial sums together, unless that leaves very few tasks.
constexpr double most_partials = 1 << 27;
/// Floats of the dense operand that a sparse kernel visits at random.
constexpr std::int64_t block_floats = 131072;
constexpr std::int64_t widest_block = 8192;
/// Less work than this, in multiply-adds, does not repay waking a thread.
constexpr double least_task = 2.5e5;
/// Where tasks are many, their partial sums should stay within this many floats, as a GPU's cache does.
constexpr std::int64_t cached_partials = std::int64_t{1} << 23U;
constexpr std::int64_t shared_chunk = 128;
/// On a GPU, adding up more copies of a sum than this takes longer than starting a kernel to do it.
constexpr std::int64_t most_unfolded = 16;

double work_of(const Jobs& jobs, const Stage& stage) {
  const double entries = jobs.graph.volume(stage.nest.space);
  if (stage.nest.kind == Nest::Kind::Noise) return entries * 3 * price::function;
  if (stage.nest.kind != Nest::Kind::Map) return entries;
  double each = price::stored;
  for (const Node node : jobs.cone(roots_of(jobs, stage), stage.nest, stage.loaded).computed) {
    each += node->op >= Op::Exp ? price::function : 1;
  }
  return entries * each;
}

std::int64_t task_count(const Target& target, double work, std::int64_t pieces) {
  // A task of many workers costs nothing to start. As few are used as give the same largest share.
  if (target.workers > 1) return ceil_div(pieces, ceil_div(pieces, target.most_tasks));
  // An even number, so that two threads get equal shares.
  const std::int64_t wanted =
      std::min({static_cast<std::int64_t>(work / least_task), pieces, target.most_tasks});
  return std::max<std::int64_t>(1, wanted / 2 * 2);
}

/// Whole rows, each taken by one worker. Only a scalar result has partial copies to limit the tasks.
Tiling tile_sparse_by_worker(const Graph& graph, const Target& target, Node node, const SparseSum& sum) {
  const int workers = target.lanes;
  const std::int64_t groups = ceil_div(graph.size(sum.row), workers);
  return {graph.size(sum.column), node->axes.empty() ? task_count(target, 0, groups) : groups,
          workers * (shared_chunk + line_floats) * (std::ssize(sum.dots) + 1), workers, shared_chunk};
}

Tiling tile_sparse(const Graph& graph, const Target& target, Node node, const SparseSum& sum) {
  std::int64_t floats =
      sum.factor ? padded(static_cast<std::int64_t>(graph.volume(node->axes - Axes{sum.row}))) : 1;
  for (const Node dot : sum.dots) floats += padded(static_cast<std::int64_t>(graph.volume(summed_axes(dot))));
  const std::int64_t columns = graph.size(sum.column);
  const std::int64_t width =
      ceil_div(columns, ceil_div(columns, std::clamp(block_floats / floats, least_tile, widest_block)));
  const double entries = graph.volume({sum.row, sum.column}) * graph.tensors[sum.pattern].density;
  const double work = entries * static_cast<double>(floats + line_floats) * price::at_non_zero;
  Tiling tiling = target.workers > 1
                      ? tile_sparse_by_worker(graph, target, node, sum)
                      : Tiling{width, task_count(target, work, graph.size(sum.row)),
                               (padded(width) + line_floats) * (std::ssize(sum.dots) + 1), 1, width};
  tiling.work = work;
  return tiling;
}

Tiling tile_cholesky(const Graph& graph, const Target& target, Node node) {
  const std::int64_t size = graph.size(node->from);
  const auto matrices = static_cast<std::int64_t>(graph.volume(node->axes - Axes{node->from, node->to}));
  const double work = graph.volume(node->axes) * static_cast<double>(size) * price::stored;
  return {.width = padded(size),
          .tasks = task_count(target, work, matrices),
          .scratch_floats = 2 * size * padded(size),
          .workers = target.workers,
          .work = work};
}

/// Each worker carries one vector for each group.
Tiling tile_walk(const Graph& graph, const Target& target, Node node) {
  const std::int64_t groups = node->to == no_axis ? 1 : graph.size(node->to);
  const double work = graph.volume(node->axes | node[0]->axes) * price::function;
  const std::int64_t lines = walk_lines(graph, node, target.lanes);
  return {.tasks = task_count(target, work, ceil_div(lines, target.workers)),
          .scratch_floats = groups * line_floats * target.workers,
          .workers = target.workers,
          .work = work};
}

/// Each task has one tile of the lane axis, and a run of whole vectors of the rows.
Tiling tile_split(const Jobs& jobs, const Target& target, const Nest& nest, double work) {
  const std::int64_t tiles = ceil_div(jobs.graph.size(nest.lane), target.widest_tile);
  const std::int64_t rows = jobs.graph.size(nest.row);
  const std::int64_t unit = std::lcm(target.tile_rows, line_floats);
  const std::int64_t wanted = std::min(ceil_div(target.wanted_tasks, tiles), jobs.row_pieces(nest.row));
  const std::int64_t each = std::max(unit, rows / wanted / unit * unit);
  return {.width = target.widest_tile,
          .tasks = tiles * ceil_div(rows, each),
          .workers = target.workers,
          .row_tasks = ceil_div(rows, each),
          .task_rows = each,
          .work = work};
}

Tiling tile_dense(const Jobs& jobs, Target target, std::span<const Stage> stages) {
  const Axis lane = stages[0].nest.lane;
  if (lane == no_axis) return {};
  double work = 0;
  double rows = 1;
  std::int64_t partials = 1;
  for (const Stage& stage : stages) {
    work += work_of(jobs, stage);
    for (const std::size_t index : stage.jobs) {
      const Slot& slot = jobs.list[index].slot;
      if (slot.kind == Slot::Kind::Partials) partials += layout_of(jobs.graph, slot.node->axes).floats;
    }
    if (stage.nest.kind == Nest::Kind::Map && stage.row_loop < 0)
      rows = std::max(rows, jobs.graph.volume(stage.nest.space - Axes{lane}));
  }
  if (stages[0].nest.is_split) return tile_split(jobs, target, stages[0].nest, work);
  const std::int64_t size = jobs.graph.size(lane);
  const bool streams =
      target.workers == 1 && std::ranges::any_of(stages, [&](const Stage& stage) {
        return stage.row_loop >= 0 || jobs.graph.volume(stage.nest.space - Axes{lane}) > tile_floats;
      });
  const double most_floats = streams ? streamed_tile_floats : tile_floats;
  std::int64_t width = target.widest_tile;
  while (width > least_tile && (ceil_div(size, width) < 8 || rows * static_cast<double>(width) > most_floats))
    width /= 2;
  // A GPU is better filled by narrow tiles, until their copies of the sums outgrow its cache.
  while (target.workers > 1 && size > least_tile && width > line_floats &&
         2 * ceil_div(size, width) < target.wanted_tasks &&
         2 * ceil_div(size, width) * partials <= cached_partials / 4)
    width /= 2;
  const auto affordable =
      target.workers > 1
          ? cached_partials / partials
          : static_cast<std::int64_t>(std::min(work / work_per_partial, most_partials)) / partials;
  target.most_tasks =
      std::clamp(affordable, target.most_tasks / (target.workers > 1 ? 4 : 8), target.most_tasks);
  return {.width = width,
          .tasks = task_count(target, work, ceil_div(size, width)),
          .workers = target.workers,
          .work = work};
}

class Allocator {
 public:
  Allocator(const Jobs& jobs, const std::vector<Stage>& stages, const Target& target)
      : jobs_(jobs), graph_(jobs.graph), stages_(stages), target_(target) {}

  Memory run() {
    for (auto first = stages_.begin(); first != stages_.end();) {
      const auto last = std::find_if(first, stages_.end(),
                                     [&](const Stage& stage) { return stage.kernel != first->kernel; });
      memory_.tilings.push_back(tile({first, last}));
      first = last;
    }
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) note_reads(stage);
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      for (const Node node : stages_[stage].kept) place({node}, stage);
      for (const std::size_t index : stages_[stage].jobs) {
        const Job& job = jobs_.list[index];
        if (job.outputs.empty()) place(job.slot, stage);
        for (const Output& output : job.outputs) place_tensor(output.target);
      }
    }
    return std::move(memory_);
  }

 private:
  struct Lease {
    std::size_t first;
    std::size_t last;
    std::int64_t begin;
    std::int64_t end;
  };

  struct Tenancy {
    Storage storage;
    int last_kernel;
  };

  Tiling tile(std::span<const Stage> kernel) const {
    const Node node = jobs_.list[kernel[0].jobs[0]].slot.node;
    if (kernel[0].nest.kind == Nest::Kind::Sparse)
      return tile_sparse(graph_, target_, node, jobs_.sparse.at(node));
    if (kernel[0].nest.kind == Nest::Kind::Walk) return tile_walk(graph_, target_, node);
    return kernel[0].nest.kind == Nest::Kind::Cholesky ? tile_cholesky(graph_, target_, node)
                                                       : tile_dense(jobs_, target_, kernel);
  }

  /// The first and last stage of the loop over rows that `stage` is in.
  std::pair<std::size_t, std::size_t> loop_around(std::size_t stage) const {
    const int loop = stages_[stage].row_loop;
    std::pair range(stage, stage);
    while (loop >= 0 && range.first > 0 && stages_[range.first - 1].row_loop == loop) --range.first;
    while (loop >= 0 && range.second + 1 < stages_.size() && stages_[range.second + 1].row_loop == loop)
      ++range.second;
    return range;
  }

  void note_reads(std::size_t index) {
    const Stage& stage = stages_[index];
    const bool is_map = stage.nest.kind == Nest::Kind::Map;
    for (const Read& read : is_map ? jobs_.cone(roots_of(jobs_, stage), stage.nest, stage.loaded).reads
                                   : jobs_.reads_of(jobs_.list[stage.jobs[0]])) {
      const Node node = read.slot.node;
      if (read.slot.kind == Slot::Kind::Tensor) place_tensor(node);
      if (read.slot.kind == Slot::Kind::Densified && !memory_.densified[stage.row_loop].contains(node)) {
        const auto [first, last] = loop_around(index);
        memory_.densified[stage.row_loop][node] = lease(node->axes, node->axes, first, last);
      }
      reads_[read.slot].emplace_back(index, read);
    }
  }

  void place_tensor(Node leaf) {
    const int buffer = memory_.buffer({.kind = Buffer::Kind::Tensor, .tensor = leaf->tensor});
    memory_.slots[{leaf, Slot::Kind::Tensor}] = {.buffer = buffer, .layout = layout_of(graph_, leaf->axes)};
  }

  void place(const Slot& slot, std::size_t index) {
    const Stage& stage = stages_[index];
    const Axes& axes = slot.node->axes;
    bool in_tile = axes.has(stage.nest.lane) && slot.kind == Slot::Kind::Value;
    bool in_rows = stage.row_loop >= 0;
    std::size_t last = index;
    for (const auto& [reader, read] : reads_[slot]) {
      in_tile = in_tile && stages_[reader].kernel == stage.kernel && read.follows(stage.nest.lane);
      in_rows = in_rows && stages_[reader].row_loop == stage.row_loop;
      last = std::max(last, reader);
    }
    if (in_tile && in_rows && axes.has(stage.nest.row)) {
      memory_.slots[slot] = lease(axes, {stage.nest.lane, stage.nest.row}, index, last);
    } else if (in_tile) {
      memory_.slots[slot] =
          lease(axes, {stage.nest.lane}, loop_around(index).first, loop_around(last).second);
    } else if (slot.kind == Slot::Kind::Value && !stage.nest.stands_alone()) {
      memory_.slots[slot] = in_shared_buffer(slot, stage, stages_[last].kernel);
    } else {
      memory_.slots[slot] = in_buffer(slot, stage);
    }
  }

  /// That of a value with the same axes which no kernel reads any more, so that its padding is still zero.
  Storage in_shared_buffer(const Slot& slot, const Stage& stage, int last_kernel) {
    auto& tenancies = tenancies_[slot.node->axes];
    const auto vacant =
        std::ranges::find_if(tenancies, [&](const Tenancy& one) { return one.last_kernel < stage.kernel; });
    if (vacant == tenancies.end()) return tenancies.emplace_back(in_buffer(slot, stage), last_kernel).storage;
    vacant->last_kernel = last_kernel;
    return vacant->storage;
  }

  Storage in_buffer(const Slot& slot, const Stage& stage) {
    Storage storage{.buffer = static_cast<int>(memory_.buffers.size()),
                    .layout = layout_of(graph_, slot.node->axes)};
    Axis inner = slot.inner;
    if (stage.nest.kind == Nest::Kind::Sparse && slot.node->axes.size() == 2) {
      inner = *(slot.node->axes - Axes{jobs_.sparse.at(slot.node).row}).begin();
    }
    if (inner != no_axis)
      storage.layout = layout_in_order(graph_, {*(slot.node->axes - Axes{inner}).begin(), inner});
    if (slot.kind == Slot::Kind::Partials) {
      const Tiling& tiling = memory_.tilings[stage.kernel];
      storage.copies = (slot.node->axes.has(stage.nest.lane) ? 1 : tiling.tasks / tiling.row_tasks) *
                       (slot.node->axes.has(stage.nest.row) ? 1 : tiling.row_tasks);
      storage.is_folded = target_.workers > 1 && storage.copies > most_unfolded;
    }
    memory_.buffers.push_back({.floats = storage.layout.floats * storage.copies});
    return storage;
  }

  /// The lowest part of the scratch that is free from stage `first` to stage `last`.
  Storage lease(const Axes& axes, const Axes& tiled, std::size_t first, std::size_t last) {
    Tiling& tiling = memory_.tilings[stages_[first].kernel];
    const Axis lane = stages_[first].nest.lane;
    std::map<Axis, std::int64_t> extents;
    for (const Axis axis : tiled)
      extents[axis] = std::min(graph_.size(axis), axis == lane ? tiling.width : target_.tile_rows);
    Storage storage{.layout = layout_in_order(graph_, storage_order(graph_, axes), extents), .tiled = tiled};
    std::ranges::sort(leases_, {}, &Lease::begin);
    for (const Lease& other : leases_) {
      const bool collides =
          other.first <= last && first <= other.last && other.begin < storage.base + storage.layout.floats;
      if (collides) storage.base = std::max(storage.base, other.end);
    }
    leases_.push_back({first, last, storage.base, storage.base + storage.layout.floats});
    tiling.scratch_floats = std::max(tiling.scratch_floats, leases_.back().end);
    return storage;
  }

  const Jobs& jobs_;
  const Graph& graph_;
  const std::vector<Stage>& stages_;
  const Target& target_;
  Memory memory_;
  std::map<Slot, std::vector<std::pair<std::size_t, Read>>> reads_;
  std::vector<Lease> leases_;
  std::map<Axes, std::vector<Tenancy>> tenancies_;
};

}  // namespace

std::int64_t walk_lines(const Graph& graph, Node walk, int lanes) {
  const Axes across = walk->axes - Axes{walk->from};
  const Axis lane = lane_axis(graph, across);
  return static_cast<std::int64_t>(graph.volume(across - Axes{lane})) *
         (lane == no_axis ? 1 : ceil_div(graph.size(lane), lanes));
}

int Memory::buffer(const Buffer& wanted) {
  const auto index = static_cast<std::size_t>(std::ranges::find(buffers, wanted) - buffers.begin());
  if (index == buffers.size()) buffers.push_back(wanted);
  return static_cast<int>(index);
}

Memory assign_memory(const Jobs& jobs, const std::vector<Stage>& stages, const Target& target) {
  return Allocator(jobs, stages, target).run();
}

std::int64_t largest_index(const Graph& graph, const Memory& memory) {
  std::int64_t largest = 0;
  // An offset into a tile is formed from positions along the whole axes.
  const auto include = [&](const Storage& storage) {
    std::int64_t reach = storage.base + (storage.copies - 1) * storage.layout.floats;
    for (const auto& [axis, stride] : storage.layout.strides) reach += padded(graph.size(axis)) * stride;
    largest = std::max(largest, reach);
  };
  for (const auto& [slot, storage] : memory.slots) include(storage);
  for (const auto& [loop, leaves] : memory.densified) {
    for (const auto& [leaf, storage] : leaves) include(storage);
  }
  for (const Buffer& buffer : memory.buffers) {
    if (buffer.kind != Buffer::Kind::Offsets) continue;
    const Tensor& tensor = graph.tensors[buffer.tensor];
    const double share = tensor.density + 2 / static_cast<double>(buffer.block);
    largest = std::max(largest, static_cast<std::int64_t>(graph.volume(Axes(tensor.axes)) * share));
  }
  return largest;
}

}  // namespace famc::kernel
