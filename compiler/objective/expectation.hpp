#pragma once

// Expectations under a guide that is independent across latents and across their entries.

#include <map>
#include <set>
#include <variant>

#include "compiler/graph/graph.hpp"

namespace famc {

struct Moments {
  Node mean;
  Node variance;
};

/// The moments of each `Latent` leaf, which is Normal, and of each `Gate` leaf, which is Bernoulli.
using LeafMoments = std::map<Node, Moments>;

/// Why there is no closed form: these leaves must be drawn, because of this node.
struct Obstacle {
  std::set<Node> leaves;
  Node cause;
};

enum class Moment : std::uint8_t { Mean, Variance };

/// The exact mean or variance of a simplified expression. With `quadrature`, any function of one Normal
/// quantity is integrated numerically: to about 1e-6 if it is as smooth as a sigmoid at a scale of up to 5.
std::variant<Node, Obstacle> expectation(Node value, Moment moment, const LeafMoments& leaves,
                                         bool quadrature = false);

}  // namespace famc
