// The parts of a draw that hold no noise, such as a product of factors, go through the compiler. The rest is
// worked out in float64: here if it goes entry by entry, and otherwise by `draw_jointly`.

#include "runtime/results/predict/simulate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "compiler/error.hpp"
#include "compiler/graph/interpreter.hpp"
#include "compiler/model/observations.hpp"
#include "compiler/model/shapes.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/results/predict/noise.hpp"
#include "runtime/system/context.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// Each block has its own random stream, so the number of threads changes nothing.
constexpr std::int64_t block_size = 8192;
/// Draws of a gamma with a smaller shape span dozens of orders of magnitude.
constexpr double vaguest_shape = 0.05;
/// Keeps the log or logit of a draw that rounded to the end of its support finite.
constexpr double widest_base = 80;

/// One node of a draw: a table of values, a noise, or an operation on earlier steps.
struct Step {
  Node node;
  int table = -1;
  const Noise* noise = nullptr;
  std::vector<std::size_t> operands;
};

class Sampler {
 public:
  Sampler(Model& model, const Generative& generative, Dataset& data, std::uint64_t seed)
      : model_(model), generative_(generative), data_(data), seed_(seed), state_(model.variables.size()) {
    // With no spread to integrate over, an expression's summary is simply its value.
    for (Variable& variable : model.variables) variable.guide = Guide::Point;
    for (const Input& input : model.inputs) {
      if (input.seen) blanks_[input.values] = blanks_[input.seen] = model.graph->constant(0);
    }
  }

  /// `past` is the leaf, if any, by which it reads its own earlier entries. `owner` names it in messages.
  /// `vague` is null for an observation, whose every noise is drawn.
  std::vector<float> draw(Node root, const std::vector<Axis>& axes, Node past, const std::string& owner,
                          bool* vague) {
    const auto is_joint = [&](Node node) {
      if (node->op == Op::Leaf) return node->has(Role::Noise) && node->axes != Axes(axes);
      return !is_elementwise(node->op) &&
             (node->has(Role::Noise) || (node->op == Op::Lag && reads(node, past)));
    };
    std::vector<float> values =
        std::ranges::any_of(nodes_of_draw(generative_, root), is_joint)
            ? draw_jointly(generative_, root, axes, past, mix_keys(seed_, streams_++),
                           [&](Node node) { return value_of(node, node->axes.list()); })
            : draw_entries(root, axes, vague);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      throw UserError(
          fmt::format("{}: some draws are infinite or undefined\n"
                      "  heavy tails before it are the usual cause: choose a lighter prior with "
                      "{}, or give a variable a value with {}",
                      owner, option("set"), option("fix", "NAME=NUMBER")));
    }
    return values;
  }

  std::vector<float> value_of(Node node, const std::vector<Axis>& axes) {
    return evaluate(model_, data_, state_, {{substitute(node, blanks_), axes}}).front();
  }

  /// `values` are on the variable's own scale.
  void set_variable(std::size_t index, std::vector<float> values) {
    const Support support = model_.variables[index].support;
    for (float& value : values) {
      if (support == Support::Real) break;
      const double base = support == Support::Unit ? std::log(value / (1.0 - value)) : std::log(value);
      const bool is_spike = value == 0 && model_.variables[index].gate;
      value = static_cast<float>(is_spike ? -10 * widest_base : std::clamp(base, -widest_base, widest_base));
    }
    set_base(index, std::move(values));
  }

  void set_base(std::size_t index, std::vector<float> values) { state_[index][Location] = std::move(values); }

  std::vector<float> standard_normal(const std::vector<Axis>& axes) {
    std::seed_seq seeds{seed_, seed_ >> 32U, streams_++};
    std::mt19937_64 engine(seeds);
    std::vector<float> values(static_cast<std::size_t>(model_.graph->volume(Axes(axes))));
    for (float& value : values) value = static_cast<float>(std::normal_distribution()(engine));
    return values;
  }

  /// Lets later observations read the input that this one is of.
  void reveal(const Labelled& drawn) {
    const auto input = std::ranges::find(model_.inputs, drawn.name, &Input::name);
    if (input == model_.inputs.end()) return;
    data_.arrays[input - model_.inputs.begin()].dense = drawn.values;
    blanks_.erase(input->values);
    blanks_.erase(input->seen);
  }

 private:
  std::vector<float> draw_entries(Node root, const std::vector<Axis>& axes, bool* vague) {
    steps_.clear();
    std::vector<Request> requests;
    add_step(root, axes, requests, vague);
    const auto tables = evaluate(model_, data_, state_, requests);
    std::vector<float> values(static_cast<std::size_t>(model_.graph->volume(Axes(axes))));
    const std::uint64_t stream = streams_++;
#pragma omp parallel for if (std::ssize(values) > block_size)
    for (std::int64_t first = 0; first < std::ssize(values); first += block_size) {
      std::seed_seq seeds{seed_, seed_ >> 32U, stream, static_cast<std::uint64_t>(first / block_size)};
      std::mt19937_64 engine(seeds);
      const std::int64_t count = std::min(block_size, std::ssize(values) - first);
      std::ranges::copy(run_block(first, count, axes, tables, engine), values.begin() + first);
    }
    return values;
  }

  std::size_t add_step(Node node, const std::vector<Axis>& axes, std::vector<Request>& requests,
                       bool* vague) {
    const auto known = std::ranges::find(steps_, node, &Step::node);
    if (known != steps_.end()) return known - steps_.begin();
    Step step{.node = node};
    std::vector<Node> operands = node->operands;
    if (!node->has(Role::Noise)) {
      std::vector<Axis> own = axes;
      std::erase_if(own, [&](Axis axis) { return !node->axes.has(axis); });
      step.table = static_cast<int>(requests.size());
      requests.push_back({substitute(node, blanks_), own});
      operands.clear();
    } else if (node->op == Op::Leaf) {
      step.noise = &generative_.noises.at(node);
      operands = step.noise->arguments;
      if (vague != nullptr && step.noise->kind == Noise::Kind::Gamma && operands[0]->op == Op::Constant &&
          operands[0]->value < vaguest_shape) {
        *vague = true;
        return add_step(operands[0], axes, requests, vague);
      }
    }
    for (const Node operand : operands) step.operands.push_back(add_step(operand, axes, requests, vague));
    steps_.push_back(std::move(step));
    return steps_.size() - 1;
  }

  /// Where the entry `at` over `axes` lies in a table over those of them in `own`.
  std::int64_t offset(std::int64_t at, const std::vector<Axis>& axes, const Axes& own) const {
    if (own.size() == axes.size()) return at;
    std::int64_t found = 0;
    std::int64_t stride = 1;
    for (auto axis = axes.rbegin(); axis != axes.rend() && !own.empty(); ++axis) {
      const std::int64_t size = model_.graph->size(*axis);
      if (own.has(*axis)) found += at % size * std::exchange(stride, stride * size);
      at /= size;
    }
    return found;
  }

  std::vector<double> run_block(std::int64_t first, std::int64_t count, const std::vector<Axis>& axes,
                                const std::vector<std::vector<float>>& tables,
                                std::mt19937_64& engine) const {
    std::vector<std::vector<double>> columns;
    columns.reserve(steps_.size());
    for (const Step& step : steps_) {
      std::vector<double>& column = columns.emplace_back(count);
      std::array<double, 3> x{};
      for (std::int64_t i = 0; i < count; ++i) {
        for (std::size_t j = 0; j < step.operands.size(); ++j) x[j] = columns[step.operands[j]][i];
        if (step.table >= 0) {
          column[i] = tables[step.table][offset(first + i, axes, step.node->axes)];
        } else if (step.noise != nullptr) {
          column[i] = draw_noise(step.noise->kind, x[0], x[1], engine);
        } else {
          column[i] = evaluate_entry(step.node->op, x, step.node->value);
        }
      }
    }
    return std::move(columns.back());
  }

  Model& model_;
  const Generative& generative_;
  Dataset& data_;
  std::uint64_t seed_;
  std::uint64_t streams_ = 0;
  Posterior state_;
  std::map<Node, Node> blanks_;
  std::vector<Step> steps_;
};

void check_fixed(const Model& model, const std::string& name, double value) {
  const auto found = std::ranges::find(model.variables, name, &Variable::name);
  if (found == model.variables.end()) {
    std::string names;
    for (const Variable& variable : model.variables) names += "\n  " + variable.name;
    throw UserError(fmt::format("{}: the model has no such variable; it has:{}", option("fix", name), names));
  }
  if (found->support == Support::Positive && value <= 0)
    throw UserError(fmt::format("{}: the value must be positive", option("fix", name)));
  if (found->support == Support::Unit && (value <= 0 || value >= 1))
    throw UserError(fmt::format("{}: the value must lie between 0 and 1", option("fix", name)));
}

Node require_draw(Node draw, const std::string& owner) {
  if (!draw) throw UserError(owner + ": its distribution declares no draw, so it cannot be simulated");
  return draw;
}

/// A variable, or the outermost latent that its prior builds from variables, as a GP does.
bool is_latent(const Model& model, const Quantity& quantity) {
  const auto holds = [](const std::string& outer, const std::string& inner) {
    return inner.starts_with(outer + ".");
  };
  if (std::ranges::count(model.variables, quantity.name + language::free_suffix, &Variable::name) > 0)
    return true;
  if (std::ranges::count(model.variables, quantity.name, &Variable::name) > 0) return true;
  return std::ranges::any_of(model.variables,
                             [&](const Variable& v) { return holds(quantity.name, v.name); }) &&
         std::ranges::none_of(model.quantities,
                              [&](const Quantity& q) { return holds(q.name, quantity.name); }) &&
         std::ranges::count(model.observations, quantity.name, &Observation::name) == 0;
}

}  // namespace

std::pair<std::vector<Labelled>, std::vector<Labelled>> draw_from_prior(
    Problem problem, const Generative& generative, const std::map<std::string, double>& fixed,
    std::uint64_t seed) {
  Model& model = problem.model;
  if (!model.targets.empty()) {
    throw UserError(
        model.targets[0].place +
        ": error: a target is a penalty and not a distribution, so this model cannot be simulated");
  }
  for (const auto& [name, value] : fixed) check_fixed(model, name, value);
  std::vector<Labelled> observed;
  std::vector<Labelled> latents;
  Sampler sampler(model, generative, problem.data, seed);
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const Variable& variable = model.variables[i];
    const std::string owner = fmt::format("{}: error: '{}'", variable.place, variable.name);
    if (const auto value = fixed.find(variable.name); value != fixed.end()) {
      sampler.set_variable(i, sampler.value_of(model.graph->constant(value->second), variable.axes));
    } else if (variable.log_prior) {
      bool vague = false;
      const Node past =
          generative.pasts.contains(variable.base) ? generative.pasts.at(variable.base) : Node();
      const Node draw = require_draw(generative.variable_draws.at(variable.base), owner);
      sampler.set_variable(i, sampler.draw(draw, variable.axes, past, owner, &vague));
      if (vague)
        notify("note: " + variable.name + " has a prior too vague to draw from, and takes its typical value");
    } else if (variable.init) {
      sampler.set_variable(i, sampler.value_of(variable.init, variable.axes));
      notify("note: " + variable.name + " has no prior, and takes its starting value");
    } else {
      sampler.set_base(i, sampler.standard_normal(variable.axes));
      notify("note: " + variable.name + " has no prior, and is Normal(0, 1) on its unconstrained scale");
    }
  }
  for (const Quantity& quantity : model.quantities) {
    if (is_latent(model, quantity))
      latents.push_back(
          label(problem, quantity.name, quantity.axes, sampler.value_of(quantity.value, quantity.axes)));
  }
  for (std::size_t i = 0; i < model.observations.size(); ++i) {
    const Observation& observation = model.observations[i];
    const std::string owner = fmt::format("{}: error: '{}'", observation.place, observation.name);
    const Node draw = require_draw(generative.observation_draws[i], owner);
    const auto input = std::ranges::find(model.inputs, observation.name, &Input::name);
    const Node past = input == model.inputs.end() ? Node() : input->values;
    std::vector<float> values = sampler.draw(draw, observation.axes, past, owner, nullptr);
    const auto masked = std::ranges::find(
        observed, observation.name, [](const Labelled& one) { return one.name + language::seen_suffix; });
    if (masked != observed.end()) {
      for (std::size_t at = 0; at < values.size(); ++at)
        masked->values[at] = values[at] == 0 ? NAN : masked->values[at];
      continue;
    }
    observed.push_back(label(problem, observation.name, observation.axes, std::move(values)));
    if (i + 1 < model.observations.size()) sampler.reveal(observed.back());
  }
  return {std::move(observed), std::move(latents)};
}

}  // namespace famc
