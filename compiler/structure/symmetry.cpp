#include "compiler/structure/symmetry.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "compiler/graph/interpreter.hpp"

namespace famc {
namespace {

constexpr std::int64_t miniature_size = 3;
constexpr int trials = 4;

/// Each term of the objective, entry by entry.
std::vector<Node> objective_terms(const Model& model) {
  std::vector<Node> terms;
  for (const Variable& variable : model.variables) {
    if (variable.log_prior) terms.push_back(variable.log_prior);
  }
  for (const Observation& observation : model.observations) {
    terms.push_back(observation.log_density);
    if (observation.weight) terms.push_back(observation.weight);
  }
  for (const Target& target : model.targets) terms.push_back(target.term);
  return terms;
}

/// The variables whose negation would negate `side`, if any do: all terms of a sum, one operand of a product.
std::set<int> sign_carriers(const Model& model, Node side, Axis factor) {
  std::map<Node, std::set<int>> carriers;
  for (int index = 0; index < std::ssize(model.variables); ++index) {
    const Variable& variable = model.variables[index];
    if (variable.support == Support::Real && Axes(variable.axes).has(factor))
      carriers[variable.base] = {index};
  }
  for (const Node node : reachable({side})) {
    std::set<int>& own = carriers[node];
    const bool is_odd = !is_elementwise(node->op) || node->op == Op::Add || node->op == Op::Mul ||
                        node->op == Op::Where || node->op == Op::Tanh || node->op == Op::Sin;
    if (!is_odd) continue;
    for (const Node operand : node->operands) {
      if (node->op != Op::Mul || own.empty()) own.insert(carriers[operand].begin(), carriers[operand].end());
    }
  }
  return carriers[side];
}

/// Shrinks every axis for as long as it lives.
class Miniature {
 public:
  explicit Miniature(Graph& graph) : graph_(graph), axes_(graph.axes) {
    for (AxisInfo& axis : graph.axes) axis.size = miniature_size;
  }
  Miniature(const Miniature&) = delete;
  Miniature& operator=(const Miniature&) = delete;
  ~Miniature() {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) graph_.axes[axis].size = axes_[axis].size;
  }

 private:
  Graph& graph_;
  std::deque<AxisInfo> axes_;
};

/// The first trial keeps the data inside every support. The others also reach what a threshold may hide.
double random_entry(Role role, std::size_t at, int trial, std::mt19937& engine) {
  const double uniform = static_cast<double>(engine()) * 0x1p-32;
  switch (role) {
    case Role::Latent: return ((2 * uniform) - 1) * (trial + 1);
    case Role::Labels: return at % miniature_size == at / miniature_size ? 1 : 0;
    case Role::Order: return static_cast<double>(at);
    case Role::Data:
      return trial == 0 ? 0.1 + (0.8 * uniform) : std::floor(uniform * std::pow(2, trial * trial));
    default: return 1;
  }
}

TensorValues random_values(const std::vector<Node>& terms, int trial) {
  std::mt19937 engine(trial);
  TensorValues values;
  for (const Node node : reachable(terms)) {
    if (node->op != Op::Leaf) continue;
    std::vector<double>& entries = values[node->tensor];
    entries.resize(static_cast<std::size_t>(node.graph().volume(node->axes)));
    for (std::size_t at = 0; at < entries.size(); ++at)
      entries[at] = random_entry(tensor_of(node).role, at, trial, engine);
  }
  return values;
}

void negate_first_factor(const Variable& variable, Axis factor, std::vector<double>& entries) {
  std::size_t step = 1;
  for (auto axis = variable.axes.rbegin(); *axis != factor; ++axis) step *= miniature_size;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (at / step % miniature_size == 0) entries[at] = -entries[at];
  }
}

bool is_unchanged(Node term, const TensorValues& before, const TensorValues& after, bool may_be_undefined) {
  const std::vector<Axis>& axes = term->axes.list();
  return std::ranges::equal(interpret(term, axes, before), interpret(term, axes, after),
                            [&](double a, double b) {
                              if (std::isnan(a) && std::isnan(b)) return may_be_undefined;
                              return a == b || std::abs(a - b) < 1e-9 * (1 + std::abs(a));
                            });
}

}  // namespace

bool can_reorder(const Model& model, Axis axis) {
  // Without data along an axis, only a position can tell its entries apart.
  const Graph& graph = *model.graph;
  return !is_labelled(model, axis) && std::ranges::none_of(reachable(objective_terms(model)), [&](Node node) {
    return node->op == Op::Position && graph.original(node->from) == graph.original(axis);
  });
}

std::vector<int> sign_symmetry(Model& model, const FactorSet& set) {
  if (!can_reorder(model, set.factor)) return {};
  std::set<int> negated = sign_carriers(model, set.scores.value, set.factor);
  if (negated.empty()) return {};
  for (const FactorView& view : set.views)
    negated.merge(sign_carriers(model, view.loadings.value, set.factor));

  const std::vector<Node> terms = objective_terms(model);
  const Miniature miniature(*model.graph);
  for (int trial = 0; trial < trials; ++trial) {
    const TensorValues before = random_values(terms, trial);
    TensorValues after = before;
    for (const int index : negated) {
      const Variable& variable = model.variables[index];
      negate_first_factor(variable, set.factor, after[variable.base->tensor]);
    }
    const auto holds = [&](Node term) { return is_unchanged(term, before, after, trial > 0); };
    if (!std::ranges::all_of(terms, holds)) return {};
  }
  return {negated.begin(), negated.end()};
}

}  // namespace famc
