#pragma once

#include <map>
#include <set>
#include <vector>

#include "compiler/model/guide_parts.hpp"
#include "compiler/objective/expectation.hpp"

namespace famc {

/// The `State` leaves of one variable's guide, on the unconstrained scale.
using GuideLeaves = ByPart<Node>;

/// What a closed form cannot cover is drawn. A gate's exact draw has no gradient, so training draws the
/// whole spike and slab from a smooth distribution with its mean and variance.
enum class Draws : std::uint8_t { Exact, Differentiable };

/// An expectation in which some variables may stand as draws.
struct Estimate {
  std::vector<Node> moments;  ///< those asked for, given the draws
  std::set<int> drawn;        ///< indices of variables
  std::vector<Node> causes;   ///< the expressions that had no closed form
};

/// Of `nodes`, with every draw at the centre of its guide.
std::vector<Node> at_centres(const std::vector<Node>& nodes);

/// A guide for each of a model's variables.
class Guides {
 public:
  explicit Guides(const Model& model);

  const GuideLeaves& operator[](std::size_t variable) const { return leaves_[variable]; }
  /// Of all the guides, in the order of the variables and of their parts.
  std::vector<Node> parameters() const;

  /// The root of the inverse of a part's Fisher information, before any mixing. Not of a point estimate.
  Node unit(std::size_t variable, Part part) const;
  /// A move of a part, from one of what a joint guide mixes; for any other, the same move.
  Node mixed(std::size_t variable, Part part, Node move) const;
  /// The transpose of that, which takes the gradient by a part to that by what is mixed.
  Node unmixed(std::size_t variable, Part part, Node gradient) const;

  /// An exact draw for each random leaf.
  std::map<Node, Node> draw_all() const;
  /// Of one variable that is no point estimate, entry by entry, at that draw.
  Node log_density(std::size_t variable) const;

  /// Of one variable, entry by entry, on the unconstrained scale.
  Node entropy(std::size_t variable) const;

  /// Integrates all that it can. A variable that is drawn is drawn wherever it occurs in `value`, because
  /// terms that nearly cancel must see the same draw.
  Estimate estimate(Node value, const std::vector<Moment>& moments, Draws draws,
                    const Quadrature& quadrature = {}) const;

 private:
  /// A gate that is not `wanted` is left to be integrated.
  void draw(std::size_t variable, const std::set<Node>& wanted, Draws draws,
            std::map<Node, Node>& replacements) const;

  const Model& model_;
  std::vector<GuideLeaves> leaves_;
  std::map<Node, Node> noise_;
  std::map<Node, int> owners_;
  std::map<Node, Node> points_;
  LeafMoments moments_;
};

}  // namespace famc
