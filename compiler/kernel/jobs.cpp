#include "compiler/kernel/jobs.hpp"

#include "compiler/error.hpp"

namespace famc::kernel {
namespace {

/// With no more rows than this, a tile holds them all.
constexpr double untiled_rows = 32;
/// A lone worker's piece of the rows must repay its own copy of the sums over them.
constexpr std::int64_t shortest_lone_piece = 192;
/// Work that makes fewer pieces than this is left whole, and fused with what comes before and after it.
constexpr std::int64_t fewest_pieces = 64;

Read whole(Node node, Slot::Kind kind, Axis inner = no_axis) {
  Read read{.slot = {node, kind, inner}};
  for (const Axis axis : node->axes) read.names[axis] = axis;
  return read;
}

}  // namespace

Jobs::Jobs(Graph& graph, const std::vector<Output>& outputs, const Target& target)
    : graph(graph), target(target) {
  std::vector<Node> values;
  std::map<Axes, Job> stores;
  for (const Output& output : outputs) {
    values.push_back(output.value);
    targets_.insert(output.target);
    Job& job = stores[output.target->axes];
    job.outputs.push_back(output);
    job.roots.push_back(output.value);
  }
  sparse = find_sparse_sums(values);
  for (const Node node : reachable(values)) {
    if (node->op != Op::Leaf) continue;
    if (node->has(Role::State)) state_spaces_.insert(node->axes);
    if (node->pattern >= 0) sparse_spaces_.insert(node->axes);
  }
  for (auto& [space, job] : stores) {
    job.nest = nest_over(space);
    list.push_back(std::move(job));
  }
  link();
}

bool Jobs::has_partials(Node node) const {
  if (node->op != Op::Sum) return false;
  if (sparse.contains(node)) return node->axes.empty();
  const Nest nest = nest_of_sum(node);
  return (!node->axes.has(nest.lane) && graph.size(nest.lane) > least_tile) ||
         (nest.is_split && !node->axes.has(nest.row));
}

std::int64_t Jobs::row_pieces(Axis row) const {
  return target.workers > 1 ? ceil_div(graph.size(row), target.tile_rows)
                            : graph.size(row) / shortest_lone_piece;
}

bool Jobs::splits(Axis lane, Axis row) const {
  if (row == no_axis) return false;
  const std::int64_t tiles = ceil_div(graph.size(lane), target.widest_tile);
  return tiles < target.wanted_tasks && row_pieces(row) > 1 &&
         tiles * row_pieces(row) >= std::min(fewest_pieces, target.wanted_tasks);
}

Axis Jobs::row_axis(const Axes& space, Axis lane) const {
  if (space.size() < 2 || !space.has(lane)) return no_axis;
  const bool narrow = graph.volume(space - Axes{lane}) <= untiled_rows ||
                      std::ranges::any_of(state_spaces_, [&](const Axes& state) {
                        return std::ranges::includes(graph.originals(state), graph.originals(space));
                      });
  return narrow && !sparse_spaces_.contains(space) ? no_axis : lane_axis(graph, space - Axes{lane});
}

Nest Jobs::nest_over(const Axes& space) const {
  const Axis lane = lane_axis(graph, space);
  const Axis row = row_axis(space, lane);
  return {Nest::Kind::Map, space, lane, row, splits(lane, row)};
}

Nest Jobs::nest_of_sum(Node sum) const {
  if (sparse.contains(sum)) return {Nest::Kind::Sparse, sum[0]->axes};
  if (!is_contraction(sum)) return nest_over(sum[0]->axes);
  Nest nest{Nest::Kind::Contraction, sum[0]->axes, lane_axis(graph, sum[0]->axes)};
  for (const Node side : {sum[0][0], sum[0][1], sum}) {
    if (const Axis row = row_axis(side->axes, nest.lane); row != no_axis) nest.row = row;
  }
  nest.is_split = splits(nest.lane, nest.row);
  return nest;
}

Read Jobs::locate(Node node, const Nest& nest) const {
  if (node->op == Op::Rename) {
    Read read = locate(node[0], nest);
    for (auto& [axis, name] : read.names) name = name == node->from ? node->to : name;
    // A task may overwrite its part of an output while another position is still to be read.
    const bool stays_in_tile = nest.kind == Nest::Kind::Contraction && read.follows(nest.lane);
    if (read.slot.kind == Slot::Kind::Densified || (targets_.contains(read.slot.node) && !stays_in_tile)) {
      read.slot.kind = Slot::Kind::Value;
    }
    return read;
  }
  if (node->op != Op::Leaf || node->has(Role::Noise)) return whole(node, Slot::Kind::Value);
  if (node->pattern < 0) return whole(node, Slot::Kind::Tensor);
  return whole(node, node->axes == Axes{nest.lane, nest.row} ? Slot::Kind::Densified : Slot::Kind::Value);
}

bool Jobs::is_inline(Node node, const Nest& nest) const {
  if (node->op == Op::Constant) return true;
  return node->axes == nest.space &&
         (is_elementwise(node->op) || node->op == Op::Position || has_partials(node));
}

Cone Jobs::cone(const std::vector<Node>& roots, const Nest& nest, const std::set<Node>& loaded) const {
  Cone found;
  std::set<Node> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const Node node = pending.extract(std::prev(pending.end())).value();
    if (!is_inline(node, nest) || loaded.contains(node)) {
      found.reads.push_back(locate(node, nest));
      continue;
    }
    if (node->op != Op::Constant) found.computed.push_back(node);
    if (node->op == Op::Sum) {
      found.reads.push_back(whole(node, Slot::Kind::Partials));
    } else {
      pending.insert(node->operands.begin(), node->operands.end());
    }
  }
  return found;
}

std::vector<Read> Jobs::reads_of(const Job& job) const {
  if (job.nest.kind == Nest::Kind::Map) return cone(job.roots, job.nest).reads;
  std::vector<Read> reads;
  reads.reserve(job.roots.size());
  for (const Node root : job.roots) reads.push_back(locate(root, job.nest));
  if (job.nest.kind != Nest::Kind::Sparse) return reads;
  const SparseSum& sum = sparse.at(job.slot.node);
  const auto pack = [&](Node node) {
    reads.push_back(whole(node, Slot::Kind::Packed, *(node->axes - Axes{sum.row, sum.column}).begin()));
  };
  if (sum.factor) pack(sum.factor);
  for (const Node dot : sum.dots) std::ranges::for_each(dot[0]->operands, pack);
  return reads;
}

Job Jobs::job_for(const Slot& slot) const {
  const Node node = slot.node;
  Job job{.nest = nest_over(node->axes), .slot = slot, .roots = {node}};
  if (slot.kind == Slot::Kind::Value && node->op == Op::Leaf && node->has(Role::Noise)) {
    job.nest = {Nest::Kind::Noise, node->axes, job.nest.lane};
    job.roots = {};
  }
  if (slot.kind == Slot::Kind::Value && node->op == Op::InverseCholesky) {
    job.nest = {Nest::Kind::Cholesky, node->axes};
    job.roots = node->operands;
  }
  if (slot.kind == Slot::Kind::Value && is_walk(node->op)) {
    // Positions are listed as floats.
    if (is_running(node->op) && graph.size(node->from) > (1 << 24))
      throw UserError("cumsum, cumprod and lag go along at most 16,777,216 positions");
    job.nest = {Nest::Kind::Walk, node->axes | node[0]->axes};
    job.roots = node->operands;
  }
  job.reduces =
      node->op == Op::Sum && slot.kind == (has_partials(node) ? Slot::Kind::Partials : Slot::Kind::Value);
  if (!job.reduces) return job;
  job.nest = nest_of_sum(node);
  job.roots = sparse.contains(node)  ? sparse.at(node).inputs
              : is_contraction(node) ? node[0]->operands
                                     : std::vector{node[0]};
  return job;
}

void Jobs::link() {
  std::map<Slot, std::size_t> producers;
  std::map<Node, std::size_t> writers;
  for (std::size_t i = 0; i < list.size(); ++i) {
    for (const Output& output : list[i].outputs) writers[output.target] = i;
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    for (const Read& read : reads_of(list[i])) {
      if (read.slot.kind == Slot::Kind::Tensor || read.slot.kind == Slot::Kind::Densified) {
        const auto writer = writers.find(read.slot.node);
        if (writer != writers.end() && writer->second != i) list[writer->second].readers.push_back(i);
        continue;
      }
      const auto [producer, is_new] = producers.try_emplace(read.slot, list.size());
      if (is_new) list.push_back(job_for(read.slot));
      list[i].needs.emplace_back(producer->second, read);
    }
  }
}

}  // namespace famc::kernel
