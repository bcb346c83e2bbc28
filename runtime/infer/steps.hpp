#pragma once
// First-order steps, as formulas in the graph: they fuse with the gradients into one pass over each latent.

#include "runtime/engine/objective/objective.hpp"

namespace famc {

/// Whether the options ask for plain Adam in place of natural-gradient steps.
inline bool uses_adam(const FitOptions& options) {
  return options.rate || options.beta1 || options.beta2 || options.clip;
}

struct Step {
  std::int64_t draw = 0;
  double rate = 1;        ///< 1 at first, and cut as progress stalls
  std::int64_t age = 1;   ///< steps since the rule's memory was cleared, this one included
  std::vector<int> held;  ///< variables that do not move
  bool is_local = false;  ///< in blocks, only the samples' own latents move
};

class StepRule {
 public:
  StepRule() = default;
  /// Adds the plan's first list.
  StepRule(Plan& plan, const FitOptions& options);

  void take(Objective& objective, const Step& step) const;
  /// Remembers the guides, and then carries them on by a share of their move since they were last remembered.
  void glide(Objective& objective, double share) const;
  /// Clears the memory of earlier steps.
  void forget(Objective& objective) const;

 private:
  friend class Moves;
  std::uint64_t seed_ = 0;
  std::vector<Node> rates_;  ///< for each variable
  Node glide_;
  Node age_;
  Node shared_age_;  ///< in its place, for the variables that move after every minibatch
  std::vector<Node> memory_;
};

}  // namespace famc
