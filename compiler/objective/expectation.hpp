#pragma once

// Expectations under a guide that is independent across latents, and across their entries but along the axis
// of a joint one.

#include <functional>
#include <map>
#include <set>
#include <variant>

#include "compiler/graph/graph.hpp"

namespace famc {

struct Moments {
  Node mean;
  Node variance;
  // Of a joint leaf, which is its mean plus the sum over a copy of the axis `joint` of `mixing` times
  // independent Normals.
  Axis joint = no_axis;
  Node mixing = {};
  Node mixed_variance = {};  ///< of those Normals
};

/// The moments of each `Latent` leaf, which is Normal, and of each `Gate` leaf, which is Bernoulli.
using LeafMoments = std::map<Node, Moments>;

/// Why there is no closed form: these leaves must be drawn, because of this node.
struct Obstacle {
  std::set<Node> leaves;
  Node cause;
};

enum class Moment : std::uint8_t { Mean, Variance };

/// The trapezoid rule for a function of one Normal quantity. It converges geometrically if that is smooth.
struct Quadrature {
  int points = 0;   ///< none, to integrate nothing this way
  double step = 0;  ///< in sds
  /// Whether this function is worth it. If set, those with corners are refused too, as their slopes jump.
  std::function<bool(Node)> allows = {};
};

/// Good to about 1e-6 for a sigmoid at a scale of up to 5.
inline const Quadrature fine_quadrature{.points = 57, .step = 0.22};

/// The exact mean or variance of a simplified expression.
std::variant<Node, Obstacle> expectation(Node value, Moment moment, const LeafMoments& leaves,
                                         const Quadrature& quadrature = {});

}  // namespace famc
