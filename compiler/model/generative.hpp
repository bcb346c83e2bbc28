#pragma once

// A model with what its distributions say beyond their densities: how to draw from them, and their variances.

#include <cstdint>
#include <map>
#include <vector>

#include "compiler/model/elaborate.hpp"

namespace famc {

/// One call of `uniform()`, `gamma(shape)` or the like.
struct Noise {
  enum class Kind : std::uint8_t { Uniform, Normal, Gamma, Poisson, Binomial };
  Kind kind = Kind::Uniform;
  std::vector<Node> arguments;
};

/// A node is null, or absent, where the distribution does not declare it.
struct Generative {
  std::map<Node, Noise> noises;         ///< by its leaf, which stands for one draw at each entry
  std::map<Node, Node> variable_draws;  ///< by `Variable::base`, on the variable's own scale
  std::map<Node, Node>
      pasts;  ///< by `Variable::base`: the leaf by which its draw reads its own earlier entries
  std::vector<Node> observation_draws;
};

/// The same model as the plain `elaborate` gives.
Model elaborate(const Sources& sources, const Choices& choices, Generative& generative);

}  // namespace famc
