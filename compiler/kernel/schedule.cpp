#include "compiler/kernel/schedule.hpp"

#include <optional>

#include "compiler/error.hpp"

namespace famc::kernel {
namespace {

constexpr int unscheduled = -1;

class Scheduler {
 public:
  explicit Scheduler(const Jobs& jobs)
      : jobs_(jobs), graph_(jobs.graph), stage_of_(jobs.list.size(), unscheduled) {}

  std::vector<Stage> run() {
    while (const auto first = pick([](const Nest&) { return true; })) {
      const Nest nest = jobs_.list[*first].nest;
      if (nest.stands_alone()) {
        add_stage(*first);
      } else if (nest.is_split) {
        fill_row_loop(nest);
      } else {
        fill_kernel(nest.lane);
      }
      ++kernel_;
    }
    require(std::ranges::count(stage_of_, unscheduled) == 0, "jobs wait on one another");
    sink_maps();
    std::erase_if(stages_, [](const Stage& stage) { return stage.jobs.empty(); });
    return stages_;
  }

 private:
  void fill_kernel(Axis lane) {
    const auto in_kernel = [&](const Nest& nest) {
      return nest.lane == lane && !nest.stands_alone() && !nest.is_split;
    };
    while (const auto next = pick(in_kernel)) {
      const Nest& nest = jobs_.list[*next].nest;
      nest.row == no_axis ? add_stage(*next) : fill_row_loop(nest);
    }
  }

  void fill_row_loop(const Nest& first) {
    row_loop_ = row_loops_++;
    while (const auto next =
               pick([&](const Nest& nest) { return nest.lane == first.lane && nest.row == first.row; }))
      add_stage(*next);
    row_loop_ = -1;
  }

  /// Small work goes first, so that as much as possible is ready by the time a large loop runs.
  template <class Filter>
  std::optional<std::size_t> pick(Filter allowed) const {
    const auto urgency = [&](std::size_t job) {
      const Nest& nest = jobs_.list[job].nest;
      const bool thin_map = nest.kind == Nest::Kind::Map && nest.space.size() < 2;
      return std::tuple(nest.lane == no_axis ? 0 : graph_.size(nest.lane), nest.lane, nest.row != no_axis,
                        nest.kind != Nest::Kind::Noise, !thin_map, nest.kind, graph_.volume(nest.space));
    };
    std::optional<std::size_t> best;
    for (std::size_t job = 0; job < stage_of_.size(); ++job) {
      if (stage_of_[job] != unscheduled || !allowed(jobs_.list[job].nest) || !is_ready(job)) continue;
      if (!best || urgency(job) < urgency(*best)) best = job;
    }
    return best;
  }

  bool is_ready(std::size_t index) const {
    const Job& job = jobs_.list[index];
    const auto is_complete = [&](const std::pair<std::size_t, Read>& need) {
      if (stage_of_[need.first] == unscheduled) return false;
      const Stage& stage = stages_[stage_of_[need.first]];
      if (stage.kernel != kernel_) return true;
      const Axis lane = stage.nest.lane;
      const bool in_tile = lane == no_axis || graph_.size(lane) <= least_tile || need.second.follows(lane);
      return in_tile && (row_loop_ < 0 || stage.row_loop != row_loop_ || need.second.follows(stage.nest.row));
    };
    return std::ranges::all_of(job.needs, is_complete) &&
           std::ranges::none_of(job.readers,
                                [&](std::size_t reader) { return stage_of_[reader] == unscheduled; });
  }

  void add_stage(std::size_t first) {
    Stage stage{.nest = jobs_.list[first].nest, .jobs = {first}, .kernel = kernel_, .row_loop = row_loop_};
    for (std::size_t job = 0; job < stage_of_.size() && stage.nest.kind == Nest::Kind::Map; ++job) {
      const bool joins = job != first && stage_of_[job] == unscheduled && jobs_.list[job].nest == stage.nest;
      if (joins && is_ready(job)) stage.jobs.push_back(job);
    }
    for (const std::size_t job : stage.jobs) stage_of_[job] = static_cast<int>(stages_.size());
    stages_.push_back(stage);
  }

  /// Moves each map job to the last stage with its loops that is still in time for its users, which empties
  /// the stages that ran only because they could.
  void sink_maps() {
    std::vector<std::vector<std::size_t>> users(stage_of_.size());
    std::vector<std::vector<std::size_t>> writers(stage_of_.size());
    for (std::size_t job = 0; job < stage_of_.size(); ++job) {
      for (const auto& [producer, read] : jobs_.list[job].needs) users[producer].push_back(job);
      for (const std::size_t reader : jobs_.list[job].readers) writers[reader].push_back(job);
    }
    for (int from = static_cast<int>(stages_.size()) - 1; from >= 0; --from) {
      Stage& source = stages_[from];
      if (source.nest.kind != Nest::Kind::Map) continue;
      std::erase_if(source.jobs, [&](std::size_t job) {
        int to = static_cast<int>(stages_.size()) - 1;
        for (const std::size_t user : users[job]) to = std::min(to, stage_of_[user] - 1);
        for (const std::size_t writer : writers[job]) to = std::min(to, stage_of_[writer]);
        const auto fits = [&](const Stage& stage) {
          return !stage.jobs.empty() && stage.nest == source.nest && stage.kernel == source.kernel &&
                 stage.row_loop == source.row_loop;
        };
        while (to > from && !fits(stages_[to])) --to;
        if (to <= from) return false;
        stages_[to].jobs.push_back(job);
        stage_of_[job] = to;
        return true;
      });
    }
  }

  const Jobs& jobs_;
  const Graph& graph_;
  std::vector<int> stage_of_;
  std::vector<Stage> stages_;
  int kernel_ = 0;
  int row_loop_ = -1;
  int row_loops_ = 0;
};

bool is_dear(Node node) { return node->op >= Op::Exp || (node->op == Op::Pow && node->value != 2); }

/// A later stage loads what an earlier one has stored anyway or worked hard for, and recomputes the rest.
void share_values(const Jobs& jobs, std::vector<Stage>& stages) {
  std::map<Node, Stage*> made_by;
  std::set<Node> stored;
  for (const Job& job : jobs.list) {
    if (job.outputs.empty() && job.slot.kind == Slot::Kind::Value) stored.insert(job.slot.node);
  }
  std::set<Node> available;
  for (Stage& stage : stages) {
    if (stage.nest.kind != Nest::Kind::Map) continue;
    stage.loaded = available;
    for (const auto& [node, maker] : made_by) {
      if (maker->row_loop == stage.row_loop && is_dear(node) && !stored.contains(node))
        stage.loaded.insert(node);
    }
    const Cone cone = jobs.cone(roots_of(jobs, stage), stage.nest, stage.loaded);
    for (const Read& read : cone.reads) {
      const Node node = read.slot.node;
      if (read.slot.kind == Slot::Kind::Value && !stored.contains(node)) made_by.at(node)->kept.insert(node);
    }
    for (const Node node : cone.computed) made_by.emplace(node, &stage);
    for (const std::size_t index : stage.jobs) {
      const Job& job = jobs.list[index];
      if (job.outputs.empty() && job.slot.kind == Slot::Kind::Value) available.insert(job.slot.node);
    }
  }
}

}  // namespace

std::vector<Node> roots_of(const Jobs& jobs, const Stage& stage) {
  std::vector<Node> roots;
  for (const std::size_t job : stage.jobs)
    roots.insert(roots.end(), jobs.list[job].roots.begin(), jobs.list[job].roots.end());
  return roots;
}

std::vector<Stage> schedule(const Jobs& jobs) {
  std::vector<Stage> stages = Scheduler(jobs).run();
  share_values(jobs, stages);
  return stages;
}

}  // namespace famc::kernel
