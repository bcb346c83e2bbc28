#include "runtime/results/analysis/predictive.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/algebra/arrange.hpp"
#include "compiler/algebra/simplify.hpp"
#include "compiler/error.hpp"
#include "compiler/graph/differentiate.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/engine/device/bound_data.hpp"
#include "runtime/engine/device/programs.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// The number of draws follows from the entries alone, so that all candidates share its slight bias.
constexpr double densities_in_all = 2e7;
constexpr double fewest_draws = 100;
constexpr double most_draws = 2000;
/// Stands for the log of zero, and keeps sums finite.
constexpr double lowest_log = -1e30;

/// The log of the mean of exp(x), without overflow.
class LogMean {
 public:
  void add(double x) {
    x = std::max(x, lowest_log);
    total_ = x > top_ ? (total_ * std::exp(top_ - x)) + 1 : total_ + std::exp(x - top_);
    top_ = std::max(top_, x);
  }
  double over(int count) const { return top_ + std::log(total_ / count); }

 private:
  double top_ = lowest_log;
  double total_ = 0;
};

Node computable(Node value) { return undamped(arrange(value, false).value); }

/// A value at the hidden entries: each is the sum, over `width` terms, of the product of two sides,
/// or the `width` values of a single side.
struct Gather {
  Node target;
  std::vector<Node> sides;  ///< tensors over some of the observation's axes, then the summed ones
  std::int64_t width = 1;
  bool is_fixed = false;
};

/// Rewrites an observation's expressions over one axis that lists its hidden entries. What lacks one of the
/// observation's axes is computed whole and then gathered, so no array over all of them is formed.
class EntryPlan {
 public:
  EntryPlan(Model& model, const Observation& observation, const HeldOut& held, int own_input)
      : graph_(*model.graph),
        axes_(observation.axes),
        hidden_(held.at(own_input)),
        entry_(graph_.add_axis("entry", std::ssize(hidden_.values))) {
    for (const auto& [index, entries] : held) {
      const Input& input = model.inputs[index];
      if (Axes(input.axes) != axes_) continue;
      std::vector<float> values = entries.values;
      std::vector<float> seen(values.size());
      std::ranges::transform(values, seen.begin(), [](float value) { return std::isnan(value) ? 0 : 1; });
      std::ranges::replace_if(values, [](float value) { return std::isnan(value); }, 0);
      known.emplace(done_[input.values] = per_entry(), std::move(values));
      known.emplace(done_[input.seen] = per_entry(), std::move(seen));
    }
  }

  Node per_entry(std::vector<Axis> others = {}) {
    others.insert(others.begin(), entry_);
    return graph_.add_tensor({"hidden", Role::State, others});
  }

  Node at_entries(Node node) {
    if (!done_.contains(node)) done_.emplace(node, translate(node));
    return done_.at(node);
  }

  std::vector<float> gather(Device& device, const Gather& part) const {
    std::vector<std::vector<float>> sides;
    std::vector<std::vector<std::int64_t>> starts;
    const std::size_t count = hidden_.values.size();
    for (const Node side : part.sides) {
      sides.push_back(device.download(side));
      std::vector<std::int64_t>& start = starts.emplace_back(count);
      for (const Axis axis : side->axes& axes_) {
        const std::vector<std::int32_t>& places = hidden_.places.at(axis);
        const std::int64_t size = graph_.size(axis);
        for (std::size_t entry = 0; entry < count; ++entry)
          start[entry] = (start[entry] * size) + places[entry];
      }
    }
    std::vector<float> values(sides.size() == 1 ? count * part.width : count);
#pragma omp parallel for if (count * part.width > 1000000)
    for (std::size_t entry = 0; entry < count; ++entry) {
      const float* left = sides.front().data() + (starts.front()[entry] * part.width);
      const float* right = sides.back().data() + (starts.back()[entry] * part.width);
      if (sides.size() == 1) {
        std::copy_n(left, part.width, values.data() + (entry * part.width));
      } else {
        values[entry] = dot(left, right, part.width);
      }
    }
    return values;
  }

  std::map<Node, std::vector<float>> known;
  std::vector<Gather> gathers;
  Outputs sides;  ///< still in terms of the model's own leaves

 private:
  static float dot(const float* left, const float* right, std::int64_t width) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (std::int64_t k = 0; k < width; ++k) total += left[k] * right[k];
    return total;
  }

  /// Whether each entry depends on the data at that entry, as a mixture does through its sum over the parts.
  bool reads_hidden(Node root) const {
    std::set<Node> readers;
    for (const Node node : reachable({root})) {
      const bool is_hidden = node->op == Op::Leaf && done_.contains(node) && known.contains(done_.at(node));
      const bool keeps_entries = node->axes.covers(axes_) && !axes_.has(node->from) && !axes_.has(node->to);
      const auto is_reader = [&](Node operand) { return readers.contains(operand); };
      if (is_hidden || (keeps_entries && std::ranges::any_of(node->operands, is_reader)))
        readers.insert(node);
    }
    return readers.contains(root);
  }

  Node translate(Node node) {
    const Axes others = node->axes - axes_;
    if (node->op == Op::Constant || (node->op == Op::Position && !others.empty())) return node;
    if ((is_elementwise(node->op) && node->axes.covers(axes_)) || reads_hidden(node)) {
      std::vector<Node> operands = node->operands;
      for (Node& operand : operands) operand = at_entries(operand);
      return rebuild(node, operands);
    }
    Gather part{.target = per_entry(others.list()), .is_fixed = node->is_fixed()};
    const Node whole = node->op == Op::Lookup ? sum({node->from}, node[0] * node[1]) : node;
    const std::vector<Axis>& pair = axes_.list();
    std::optional<Separated> product;
    if (whole->op == Op::Sum && whole->axes == axes_ && pair.size() == 2)
      product = separate(whole[0], pair[0], {pair[1]});
    if (product) {
      const Axes over = summed_axes(whole);
      part.width = static_cast<std::int64_t>(graph_.volume(over));
      part.sides = {add_side(product->along_rows, over), add_side(product->along_columns, over)};
    } else {
      part.width = static_cast<std::int64_t>(graph_.volume(others));
      part.sides = {add_side(node, others)};
    }
    return gathers.emplace_back(std::move(part)).target;
  }

  Node add_side(Node value, const Axes& summed) {
    std::vector<Axis> order = (value->axes & axes_).list();
    order.insert(order.end(), summed.begin(), summed.end());
    return sides.emplace_back(graph_.add_tensor({"side", Role::Data, order}), value).target;
  }

  Graph& graph_;
  Axes axes_;
  const HiddenEntries& hidden_;
  Axis entry_;
  std::map<Node, Node> done_;
};

/// For each of an observation's hidden entries.
struct EntryScores {
  std::vector<float> seen;
  std::vector<float> values;
  std::vector<double> log_densities;
  std::vector<double> means;
};

EntryScores score_entries(Model& model, const Dataset& data, const Posterior& posterior,
                          const Observation& observation, const HeldOut& held, int own_input) {
  Graph& graph = *model.graph;
  const BoundData bound(model, data);
  const Guides guides(model);
  const std::map<Node, Node> sample = guides.draw_all();
  EntryPlan plan(model, observation, held, own_input);
  const auto output = [&](Node value) {
    return kernel::Output{plan.per_entry(), plan.at_entries(simplify(value))};
  };
  const Outputs entries{output(observation.seen), output(observation.value),
                        output(observation.is_joint ? observation.log_conditional : observation.log_density),
                        output(observation.mean ? observation.mean : graph.constant(0))};
  Outputs fixed;
  Outputs drawn;
  for (const auto& [target, value] : plan.sides) {
    const Node side = substitute(simplify(substitute(value, bound.leaves)), sample);
    (value->is_fixed() ? fixed : drawn).push_back({target, computable(side)});
  }

  Device device(graph, bound.tensors);
  const auto programs =
      load_with_setup(device, lower_with_setup(graph, {{fixed}, {drawn, most_draws}, {entries, most_draws}}));
  upload_posterior(device, guides, posterior);
  for (const auto& [leaf, values] : plan.known) device.upload(leaf, values);
  device.run(programs[0]);

  const std::size_t count = held.at(own_input).values.size();
  const auto draws =
      static_cast<int>(std::clamp(densities_in_all / static_cast<double>(count), fewest_draws, most_draws));
  std::vector<LogMean> densities(count);
  EntryScores scores{.means = std::vector<double>(count, observation.mean ? 0 : NAN)};
  for (int draw = 0; draw < draws; ++draw) {
    device.run(programs[1], 0, draw);
    for (const Gather& part : plan.gathers) {
      if (draw == 0 || !part.is_fixed) device.upload(part.target, plan.gather(device, part));
    }
    device.run(programs[2]);
    const std::vector<float> logs = device.download(entries[2].target);
    const std::vector<float> means = device.download(entries[3].target);
    for (std::size_t entry = 0; entry < count; ++entry) {
      densities[entry].add(logs[entry]);
      scores.means[entry] += static_cast<double>(means[entry]) / draws;
    }
  }
  scores.seen = device.download(entries[0].target);
  scores.values = device.download(entries[1].target);
  for (const LogMean& density : densities) scores.log_densities.push_back(density.over(draws));
  return scores;
}

/// Supports with the same number here give values that can be compared.
int measure_of(Support support) {
  if (support == Support::Mixed) return 2;
  return support == Support::Count || support == Support::Binary ? 1 : 0;
}

void refuse_peeking(const Model& model, const Observation& observation, const std::vector<int>& own) {
  if (!observation.mean) return;
  const std::vector<int> read = inputs_read_entrywise(model, observation.mean, Axes(observation.axes));
  if (std::ranges::find_first_of(read, own) == read.end()) return;
  throw UserError(fmt::format("{}: the mean of '{}' reads the very entry that it is to predict",
                              observation.place, observation.name));
}

}  // namespace

Prediction predict_held_out(Model& model, const Dataset& data, const Posterior& posterior,
                            const HeldOut& held) {
  const Graph& graph = *model.graph;
  Prediction prediction;
  std::map<std::uint64_t, std::pair<double, double>> rows;
  for (const Observation& observation : model.observations) {
    const std::vector<int> own = inputs_read_entrywise(model, observation.value, Axes(observation.axes));
    if (own.empty() || held.at(own[0]).values.empty()) continue;
    refuse_peeking(model, observation, own);
    if (observation.is_joint && !observation.log_conditional) {
      throw UserError(
          fmt::format(
              "{}: '{}' has a distribution over an axis, so a held-out entry has no density of its own",
              observation.place, observation.name),
          "add log_conditional(x) = ... to that distribution, for an entry given the others");
    }
    const EntryScores scores = score_entries(model, data, posterior, observation, held, own[0]);

    std::vector<std::uint64_t> row_keys;
    std::vector<std::uint64_t> keys(scores.seen.size());
    for (const Axis axis : model.inputs[own[0]].axes) {
      const auto labels = label_keys(data.labels[graph.original(axis)], graph.size(axis));
      const std::vector<std::int32_t>& places = held.at(own[0]).places.at(axis);
      for (std::size_t entry = 0; entry < keys.size(); ++entry)
        keys[entry] = mix_keys(keys[entry], labels[places[entry]]);
      if (row_keys.empty()) row_keys = keys;
    }
    for (std::size_t entry = 0; entry < keys.size(); ++entry) {
      if (scores.seen[entry] == 0) continue;
      if (std::isnan(scores.log_densities[entry])) {
        throw UserError(fmt::format("{}: the density of '{}' is not a number at a held-out entry",
                                    observation.place, observation.name));
      }
      const double value = scores.values[entry];
      auto& [log_density, count] = rows[row_keys[entry]];
      log_density += scores.log_densities[entry];
      ++count;
      prediction.squared_error += std::pow(value - scores.means[entry], 2);
      prediction.scored.entries += keys[entry];
      prediction.scored.measures += mix_keys(keys[entry], measure_of(observation.support));
      prediction.scored.projection += draw_for(keys[entry]) * value;
      prediction.scored.squares += value * value;
    }
  }
  if (rows.size() < 2)
    throw UserError("fewer than two rows have a held-out entry\n  hide more of them with " +
                    option("holdout"));
  for (const auto& [key, row] : rows) {
    prediction.log_densities.push_back(row.first);
    prediction.counts.push_back(row.second);
  }
  return prediction;
}

double importance_weighted_bound(Model& model, const Dataset& data, const Posterior& posterior, int draws) {
  Graph& graph = *model.graph;
  const BoundData bound(model, data);
  const Guides guides(model);
  const std::map<Node, Node> sample = guides.draw_all();
  Node total = graph.constant(0);
  const auto add = [&](const std::vector<Axis>& axes, Node term) {
    const Node entries = substitute(simplify(substitute(term, bound.leaves)), sample);
    total = total + undamped(arrange(sum(Axes(axes), entries), true).value);
  };
  for (std::size_t index = 0; index < model.variables.size(); ++index) {
    const Variable& variable = model.variables[index];
    if (!variable.log_prior) continue;
    add(variable.axes, variable.guide == Guide::Point
                           ? variable.log_prior
                           : variable.log_prior + log_jacobian(variable) - guides.log_density(index));
  }
  for (const Observation& observation : model.observations)
    add(observation.axes, observation.seen * observation.log_density);
  for (const Target& target : model.targets) add({}, target.term);

  const Node result = graph.add_tensor({"log_weight"});
  Device device(graph, bound.tensors);
  const auto programs = load_with_setup(device, lower_with_setup(graph, {List{{{result, total}}}}));
  upload_posterior(device, guides, posterior);
  LogMean weights;
  for (int draw = 0; draw < draws; ++draw) {
    device.run(programs[0], 0, draw);
    weights.add(device.download(result)[0]);
  }
  return weights.over(draws);
}

}  // namespace famc
