#pragma once

// A checked model: every def, option and `each` is expanded, and every expression is a graph node.

#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

enum class Support : std::uint8_t { Real, Positive, Unit, Count, Binary, Mixed };

enum class Guide : std::uint8_t {
  Normal,     ///< Normal on the unconstrained scale, so LogNormal or LogitNormal on the variable's own
  Point,      ///< a `param`, or `guide x = Point`
  SpikeSlab,  ///< a Bernoulli gate times a Normal slab
};

/// A `data` statement. Names inside `each` are qualified, as in `drugs.y`.
struct Input {
  std::string name;
  std::vector<Axis> axes;          ///< as declared; a label column's label axis is not among them
  Axis label_axis = no_axis;       ///< set for `data group[sample] : batch`
  std::optional<double> fallback;  ///< `default V`
  Node values;                     ///< a leaf with the role `Data` or `Labels`
  Node seen;                       ///< a leaf with the role `Seen` if the input is observed, else null
  Node order;         ///< a leaf with the role `Order` if something is walked in the order of these values
  bool used = false;  ///< some statement or `let` depends on it
  /// What each entry must be, where a likelihood reads the input directly.
  Support support = Support::Real;
};

/// A `latent` that has a distribution, or a `param`.
struct Variable {
  std::string name;
  std::vector<Axis> axes;
  Support support = Support::Real;  ///< `Real`, `Positive` or `Unit`
  Guide guide = Guide::Normal;
  double widest = HUGE_VAL;     ///< the largest sd that the model allows its guide
  Axis joint = no_axis;         ///< along which its guide's entries are correlated, if any
  Axis mixed = no_axis;         ///< then a copy of that, along which lie the independent parts that are mixed
  bool is_independent = false;  ///< the model asks that its guide is not joint
  Node base;                    ///< the leaf, with the role `Latent`, on the unconstrained scale
  Node gate;                    ///< the leaf, with the role `Gate`, of a `SpikeSlab`
  Node value;                   ///< base, exp(base) or sigmoid(base), times any gate
  /// The log prior density at `value`, entry by entry, with no Jacobian. Null for a `param`. For a
  /// `SpikeSlab`: gate * (log prob + log slab) + (1 - gate) * log(1 - prob).
  Node log_prior;
  Node init;  ///< from `init x = e` or `param x = V`, on the variable's own scale; else null
  /// A typical value under the prior, on the variable's own scale, or null: its `draw` at the median of
  /// the noise, else its `mean`. For a `SpikeSlab`, the prior probability. It may depend on other latents.
  Node typical;
  std::string place;  ///< file:line of the statement in the user's model
};

/// An `observe` statement.
struct Observation {
  std::string name;  ///< of the observed data or `let`
  std::vector<Axis> axes;
  Support support = Support::Real;
  Node value;        ///< what is observed; at missing entries, some value inside the support
  Node seen;         ///< 1 where it is present
  Node log_density;  ///< entry by entry, at `value`, not yet masked
  /// Its distribution is over an axis, along which each entry of `log_density` is an equal share of the
  /// whole.
  bool is_joint = false;
  Node log_conditional;  ///< then that of an entry given the others; null when it declares none
  Node weight;           ///< null when there is none
  Node mean;             ///< of the distribution; null when it declares none
  Node variance;         ///< likewise, and unless the model was elaborated with its `Generative`
  std::string place;
};

/// A `target +=` statement, already summed to a scalar.
struct Target {
  Node term;
  std::string place;
};

/// Something that `famc export` can name: a latent, a param or a `let`.
struct Quantity {
  std::string name;
  std::vector<Axis> axes;
  Node value;
};

/// Copies share the graph, which every pass adds to. Whoever is not its owner works on a `fork`.
struct Model {
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  /// The axes that the model declares are the first this many of the graph's. One with a declared
  /// size has it already; binding data sets the others.
  int axis_count = 0;
  std::vector<Input> inputs;
  std::vector<Variable> variables;  ///< each after those that its prior depends on
  std::vector<Observation> observations;
  std::vector<Target> targets;
  std::vector<Quantity> quantities;
  std::map<Axis, std::pair<std::int64_t, std::int64_t>> growing;  ///< `axis NAME = FIRST to MOST`
  std::map<std::string, std::string> options;  ///< every option and sized axis, with its value as text
};

/// Where a model keeps its expressions, those that it lacks aside. A fit needs none of the quantities.
std::vector<Node*> expressions_of(Model& model, bool with_quantities);
/// Where it keeps its inputs' leaves and its variables' values.
std::vector<Node*> leaves_of(Model& model);

/// The same model, with the same nodes in the same order, in a graph of its own.
Model fork(Model model);

}  // namespace famc
