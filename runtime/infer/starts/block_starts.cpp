#include "runtime/infer/starts/block_starts.hpp"

#include "compiler/batching/samples.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

/// The leader makes the start alone.
constexpr std::int64_t most_pilot_rows = 1 << 18;

bool has_own_start(const Variable& variable, Axis samples) {
  const Node start = variable.init ? variable.init : variable.typical;
  return start && start->axes.has(samples);
}

/// Each entry is the mean of those in `known` that differ from it only in their sample.
std::vector<float> means_for_all(const std::vector<float>& known, std::int64_t known_rows,
                                 const std::vector<std::int64_t>& shape, std::size_t side) {
  std::int64_t inner = 1;
  for (std::size_t i = side + 1; i < shape.size(); ++i) inner *= shape[i];
  std::vector<double> sums(known.size() / known_rows);
  for (std::int64_t at = 0; at < std::ssize(known); ++at)
    sums[(at / inner / known_rows * inner) + (at % inner)] += known[at] / static_cast<double>(known_rows);
  std::vector<std::int64_t> one_row = shape;
  one_row[side] = 1;
  return take_rows(std::vector<float>(sums.begin(), sums.end()), one_row, side,
                   std::vector<std::int64_t>(shape[side]));
}

Start start_alone(Model& model, const Dataset& data, const Excerpts& excerpts, const Blocking& blocking,
                  int attempt) {
  if (blocking.pilot_groups == blocking.partition.groups)
    return make_start(model, data, blocking.partition.seed, attempt);
  const std::vector<std::int64_t> rows = blocking.partition.rows_in(blocking.pilot_groups);
  Excerpt excerpt = excerpts.take(rows, true);
  Start start = make_start(excerpt.model, excerpt.data, blocking.partition.seed, attempt);
  const bool has_own_starts = std::ranges::any_of(
      model.variables, [&](const Variable& variable) { return has_own_start(variable, excerpts.samples()); });
  Posterior all = has_own_starts ? start_from_priors(model, data) : Posterior(model.variables.size());
  spread_to_all(model, start.posterior, rows, all);
  start.posterior = std::move(all);
  return start;
}

}  // namespace

Start start_in_blocks(Model& model, const Dataset& data, const Excerpts& excerpts, Blocking& blocking,
                      int attempt) {
  Start start{Posterior(model.variables.size()), {}};
  team::lead([&] {
    start = start_alone(model, data, excerpts, blocking, attempt);
    const std::int64_t most = std::min(blocking.partition.groups,
                                       blocking.partition.groups * most_pilot_rows / blocking.partition.rows);
    if (attempt > 0 || !start.has_doubtful_factors || most <= blocking.pilot_groups) return;
    blocking.pilot_groups = most;
    start = {};
    start = start_alone(model, data, excerpts, blocking, attempt);
  });
  blocking.pilot_groups = team::from_leader(blocking.pilot_groups);
  team::share(start.informed);
  start.is_one_of_many = team::any(start.is_one_of_many);
  return start;
}

void spread_to_all(const Model& model, const Posterior& known, RowList rows, Posterior& all) {
  const Axis samples = sample_axis(model);
  for (std::size_t i = 0; i < known.size(); ++i) {
    const Variable& variable = model.variables[i];
    for (const Part part : parts_of(variable)) {
      const std::vector<Axis> axes = axes_of(variable, part);
      const std::vector<std::int64_t> shape = sizes_of(*model.graph, axes);
      const std::size_t side = side_of(*model.graph, axes, samples);
      if (side == axes.size()) {
        all[i][part] = known[i][part];
        continue;
      }
      if (part != Location || !has_own_start(variable, samples)) {
        all[i][part] = {};
        all[i][part] = means_for_all(known[i][part], std::ssize(rows), shape, side);
      }
      put_rows(known[i][part], std::ssize(rows), 0, rows, shape, side, all[i][part]);
    }
  }
}

}  // namespace famc
