#include "runtime/infer/starts/starts.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "compiler/model/shapes.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/infer/starts/factors.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

constexpr float start_scale = 0.1F;
constexpr float jitter_scale = 0.1F;
/// For later attempts. A product of three or more small variables would shrink to zero and stay there.
constexpr float wide_jitter_scale = 0.8F;
constexpr float largest_gate_logit = 15;

/// On the unconstrained scale.
Node start_location(const Variable& variable) {
  const Node value = variable.init || variable.gate ? variable.init : variable.typical;
  return value ? language::unconstrained(variable.support, value) : variable.base.graph().constant(0);
}

Node start_gate_logit(const Variable& variable) {
  if (!variable.typical) return variable.base.graph().constant(0);
  return max(min(apply(Op::Logit, {variable.typical}), largest_gate_logit), -largest_gate_logit);
}

/// The real variables that multiply others in a likelihood or a target. Where all are zero, so is each one's
/// gradient.
std::set<int> multiplied_variables(const Model& model) {
  std::vector<Node> terms;
  terms.reserve(model.observations.size() + model.targets.size());
  for (const Observation& observation : model.observations) terms.push_back(observation.log_density);
  for (const Target& target : model.targets) terms.push_back(target.term);
  std::map<Node, std::set<int>> below;
  for (int index = 0; index < std::ssize(model.variables); ++index) {
    if (model.variables[index].support == Support::Real) below[model.variables[index].base] = {index};
  }
  std::set<int> multiplied;
  for (const Node node : reachable(terms)) {
    std::set<int>& own = below[node];
    for (const Node operand : node->operands) own.insert(below[operand].begin(), below[operand].end());
    if (node->op != Op::Mul) continue;
    const std::set<int>& left = below[node[0]];
    const std::set<int>& right = below[node[1]];
    // Operands that share a variable are a density's own algebra, such as a square or mean * log(mean).
    if (!left.empty() && !right.empty() && own.size() == left.size() + right.size()) {
      multiplied.insert(own.begin(), own.end());
    }
  }
  return multiplied;
}

/// The variables that may sit on a saddle, or whose entries nothing yet tells apart.
std::set<int> symmetric_variables(const Model& model, const std::vector<FactorSet>& decomposed) {
  std::set<int> symmetric = multiplied_variables(model);
  for (int index = 0; index < std::ssize(model.variables); ++index) {
    const auto is_free = [&](Axis axis) { return !is_labelled(model, axis); };
    if (std::ranges::any_of(model.variables[index].axes, is_free)) symmetric.insert(index);
  }
  for (const FactorSet& set : decomposed) {
    std::erase_if(symmetric, [&](int index) { return Axes(model.variables[index].axes).has(set.factor); });
    // A further side that could not be set would be zero, and hold the loadings there.
    for (const FactorView& view : set.views) {
      for (const Side& side : view.further) symmetric.insert(side.variables.begin(), side.variables.end());
    }
  }
  std::erase_if(symmetric, [&](int index) { return static_cast<bool>(model.variables[index].init); });
  return symmetric;
}

void add_jitter(const Model& model, const Dataset& data, const Variable& variable, std::uint64_t seed,
                float scale, std::vector<float>& location) {
  std::vector<std::uint64_t> keys{seed};
  for (const Axis axis : variable.axes) {
    const auto along = label_keys(data.labels[model.graph->original(axis)], model.graph->size(axis));
    std::vector<std::uint64_t> longer;
    longer.reserve(keys.size() * along.size());
    for (const std::uint64_t key : keys) {
      for (const std::uint64_t label : along) longer.push_back(mix_keys(key, label));
    }
    keys = std::move(longer);
  }
  for (std::size_t at = 0; at < keys.size(); ++at) location[at] += scale * draw_for(keys[at]);
}

/// The components of a mixture are alike until their starts differ. Each real variable under a `logaddexp`
/// or `logsumexp` with observed data in it starts, in attempts after the first, at values drawn from those
/// data.
bool scatter_components(const Model& model, const Dataset& data, std::uint64_t key, int attempt,
                        Posterior& posterior) {
  bool found = false;
  for (const Observation& observation : model.observations) {
    const auto input = std::ranges::find(model.inputs, observation.value, &Input::values);
    if (input == model.inputs.end() || observation.support != Support::Real) continue;
    const Array& array = data.arrays[input - model.inputs.begin()];
    const std::vector<std::int64_t> shape = sizes_of(*model.graph, input->axes);
    const auto entry = [&](std::uint64_t at) {
      if (!array.streamed) return array.dense[at % array.dense.size()];
      return take_rows(array, shape, 0, std::vector<std::int64_t>(1, at / shape[1] % shape[0]))
          .dense[at % shape[1]];
    };
    std::set<int> components;
    for (const Node node : reachable({observation.log_density})) {
      if (node->op != Op::LogAddExp && node->op != Op::Largest) continue;
      for (const int index : variables_in(model, node)) components.insert(index);
    }
    for (const int index : components) {
      const Variable& variable = model.variables[index];
      if (variable.support != Support::Real || variable.name.ends_with(language::free_suffix) ||
          variable.init || (array.streamed ? array.streamed->is_sparse : array.dense.empty()))
        continue;
      found = true;
      for (float& location : posterior[index][Location]) {
        key = mix_keys(key, index);
        location = attempt == 0 ? location + jitter_scale * draw_for(key) : entry(key);
      }
    }
  }
  return found;
}

/// Moves the smallest variable that adds to an observation's mean to the level of the data. Otherwise a
/// random effect or a factor takes part of that level, and is slow to give it back. A model that reads the
/// data's own level needs no such help.
void start_intercept(Model& model, const Dataset& data, const Observation& observation,
                     Posterior& posterior) {
  if (!observation.mean || std::ranges::count(reachable({observation.mean}), observation.value) > 0) return;
  const Graph& graph = *model.graph;
  const Axes axes(observation.axes);
  const Variable* intercept = nullptr;
  for (const Variable& variable : model.variables) {
    const Axes own(variable.axes);
    if (variable.support != Support::Real || variable.gate || variable.init || own == axes ||
        !axes.covers(own))
      continue;
    const Node coefficient = linear_coefficient(observation.mean, variable.value);
    if (!coefficient || !coefficient->is(1)) continue;
    if (intercept == nullptr || graph.volume(own) < graph.volume(Axes(intercept->axes)))
      intercept = &variable;
  }
  if (intercept == nullptr) return;
  const Axes over = axes - Axes(intercept->axes);
  const Node gap = sum(over, observation.seen * (observation.value - observation.mean)) /
                   max(sum(over, observation.seen), 1);
  const std::vector<float> shifts = evaluate(model, data, posterior, {{gap, intercept->axes}})[0];
  std::vector<float>& location = posterior[intercept - model.variables.data()][Location];
  for (std::size_t i = 0; i < shifts.size(); ++i) location[i] += std::isfinite(shifts[i]) ? shifts[i] : 0;
}

}  // namespace

Posterior start_from_priors(Model& model, const Dataset& data) {
  Posterior posterior(model.variables.size());
  // Requests wait until a later one needs their result, so that few programs are compiled.
  std::vector<Request> requests;
  std::vector<std::vector<float>*> results;
  const auto answer_requests = [&] {
    auto values = evaluate(model, data, posterior, std::exchange(requests, {}));
    for (std::size_t index = 0; index < values.size(); ++index) {
      std::ranges::replace_if(values[index], [](float value) { return !std::isfinite(value); }, 0);
      *results[index] = std::move(values[index]);
    }
    results.clear();
  };
  const auto request = [&](Node value, const Variable& variable, std::vector<float>& result) {
    const auto is_waiting = [&](int earlier) { return posterior[earlier][Location].empty(); };
    if (std::ranges::any_of(variables_in(model, value), is_waiting)) answer_requests();
    requests.push_back({value, variable.axes});
    results.push_back(&result);
  };
  for (std::size_t index = 0; index < posterior.size(); ++index) {
    const Variable& variable = model.variables[index];
    const auto size = static_cast<std::size_t>(model.graph->volume(Axes(variable.axes)));
    request(start_location(variable), variable, posterior[index][Location]);
    if (variable.gate) request(start_gate_logit(variable), variable, posterior[index][GateLogit]);
    if (variable.guide != Guide::Point) posterior[index][LogScale].assign(size, std::log(start_scale));
    const std::int64_t mixed = variable.joint == no_axis ? 0 : model.graph->size(variable.joint);
    posterior[index][Mixing].resize(mixed * mixed);
    for (std::int64_t k = 0; k < mixed; ++k) posterior[index][Mixing][k * (mixed + 1)] = 1;
  }
  answer_requests();
  return posterior;
}

Start make_start(Model& model, const Dataset& data, std::uint64_t seed, int attempt) {
  Start start{start_from_priors(model, data), {}};
  const std::vector<FactorSet> decomposed = start_free_factors(model, data, seed, attempt, start);
  const std::uint64_t key = mix_keys(seed, attempt);
  const std::set<int> multiplied = multiplied_variables(model);
  start.is_one_of_many =
      scatter_components(model, data, key, attempt, start.posterior) || !start.informed.empty();
  for (const int index : symmetric_variables(model, decomposed)) {
    const bool has_rivals = multiplied.contains(index) && decomposed.empty();
    start.is_one_of_many = start.is_one_of_many || has_rivals;
    add_jitter(model, data, model.variables[index], mix_keys(key, index),
               has_rivals && attempt > 0 ? wide_jitter_scale : jitter_scale,
               start.posterior[index][Location]);
  }
  for (const Observation& observation : model.observations)
    start_intercept(model, data, observation, start.posterior);
  return start;
}

}  // namespace famc
