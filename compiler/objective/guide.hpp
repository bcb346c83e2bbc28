#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/model/model.hpp"
#include "compiler/objective/expectation.hpp"

namespace famc {

/// The `State` leaves of one variable's guide, on the unconstrained scale.
struct GuideLeaves {
  Node location;
  Node log_scale;   ///< null for a point estimate
  Node gate_logit;  ///< null except for a `SpikeSlab`
};

/// What a closed form cannot cover is drawn. A gate's exact draw has no gradient, so training draws the
/// whole spike and slab from the Normal with its mean and variance.
enum class Draws : std::uint8_t { Exact, Differentiable };

/// An expectation in which some variables may stand as draws.
struct Estimate {
  std::vector<Node> moments;  ///< those asked for, given the draws
  std::set<int> drawn;        ///< indices of variables
  std::vector<Node> causes;   ///< the expressions that had no closed form
};

/// A mean-field guide for each of a model's variables.
class Guides {
 public:
  explicit Guides(const Model& model);

  const GuideLeaves& operator[](std::size_t variable) const { return leaves_[variable]; }
  /// Of one variable, entry by entry, on the unconstrained scale.
  Node entropy(std::size_t variable) const;

  /// Integrates all that it can. A variable that is drawn is drawn wherever it occurs in `value`, because
  /// terms that nearly cancel must see the same draw.
  Estimate estimate(Node value, const std::vector<Moment>& moments, Draws draws,
                    bool quadrature = false) const;

 private:
  void draw(std::size_t variable, Draws draws, std::map<Node, Node>& replacements) const;

  const Model& model_;
  std::vector<GuideLeaves> leaves_;
  std::map<Node, Node> noise_;
  std::map<Node, int> owners_;
  std::map<Node, Node> points_;
  LeafMoments moments_;
};

}  // namespace famc
