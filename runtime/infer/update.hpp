#pragma once

// The update rules, as formulas in the graph: they fuse with the gradients into one pass over each latent.

#include <vector>

#include "runtime/engine/device/programs.hpp"
#include "runtime/infer/fit.hpp"

namespace famc {

/// The scalars that the host sets before each step.
struct UpdateSettings {
  std::vector<Node> rates;  ///< for each variable: 1 at first, cut as progress stalls, 0 to hold it still
  Node age;                 ///< steps since the optimiser's memory was cleared, this one included
  Node shared_age;          ///< in its place, for the variables that move after every minibatch
};

struct Update {
  UpdateSettings settings;
  Outputs outputs;
  std::vector<Node> parameters;  ///< the leaves of all the guides
  std::vector<Node> slopes;      ///< for each variable, the gradient by its location
  std::map<Node, Node> gains;    ///< the memory that tunes a location's steps, where it has one
  std::vector<Node> memory;      ///< the optimiser's own state, which starts at zero
};

/// How a model of one block stands to all its samples.
struct Batching {
  Node weights;  ///< of the block's rows; null for a whole model
  bool has_minibatches = false;
};

/// Whether the options ask for plain Adam in place of natural-gradient steps.
inline bool uses_adam(const FitOptions& options) {
  return options.rate || options.beta1 || options.beta2 || options.clip;
}

/// One step up `objective`.
Update make_update(const Model& model, const Guides& guides, Node objective, const FitOptions& options,
                   const Batching& batching);

}  // namespace famc
