#pragma once
// The objective's gradient, the products of its Hessian, and the few operations on vectors that Krylov
// methods need. All are formulas over vectors that stay on the device, so they run wherever a step does.

#include "runtime/engine/objective/objective.hpp"

namespace famc {

/// Vectors are in units of each parameter's own sd, by the guide's Fisher information, so the Hessian of the
/// negative objective has a diagonal near 1 whatever the data's units. A point estimate's unit is measured.
///
/// Under draws, a location's gradient is precise after one pair of them and that of a scale or a gate is not,
/// so those are left out. The Hessian is then taken at the guides' centres: at a draw from the tail of a wide
/// guide it can have any sign. The mixing of a joint guide is left out as well, and is part of the units.
class Curvature {
 public:
  enum Vector : std::uint8_t { Residual, Direction, Product, Solution };
  /// A figure for each variable.
  using Figures = std::vector<double>;

  Curvature() = default;
  /// Adds its lists to the plan. With `only_multiplies`, there is no gradient and no move.
  Curvature(Plan& plan, double kl_weight, bool only_multiplies = false);

  /// From now on, all vectors are zero outside these variables.
  void confine(Objective& objective, const std::vector<bool>& is_free) const;

  /// Adds `share` of the gradient at one draw to `keep` of the residual. Returns its product with the
  /// solution.
  Figures add_gradient(Objective& objective, std::int64_t draw, double keep, double share) const;
  /// Makes the direction the residual plus `momentum` times itself, and multiplies it by the Hessian. Returns
  /// the curvature along it.
  double multiply(Objective& objective, double momentum) const;

  struct Advance {
    double keep_solution = 1;
    double along = 0;  ///< times the direction, added to the solution
    double keep_residual = 1;
    double against = 0;  ///< times the product, taken from the residual
    double signs = 0;    ///< times random signs, added to the residual
    double rescale = 0;  ///< how far each point estimate's unit follows the product
    std::int64_t draw = 0;
  };
  struct Squares {
    double residual = 0;
    Figures solution;
  };
  Squares advance(Objective& objective, const Advance& advance) const;

  /// Sets the units of the point estimates, and returns how many products that took. `draw` is even.
  int measure_units(Objective& objective, std::int64_t draw, bool is_first) const;

  /// Puts the parameters at those that were remembered, plus `length` times the solution.
  void move(Objective& objective, double length) const;

  struct Entry {
    std::size_t variable;
    Part part;
    std::array<Node, 4> vectors;
  };
  std::vector<Entry> entries;

 private:
  enum List : std::uint8_t { Multiply, Vectors, Gradient, Move };
  Figures run(Objective& objective, List list, std::int64_t draw,
              std::initializer_list<double> settings) const;

  std::size_t first_list_ = 0;
  std::array<Node, 6> settings_;
  std::vector<Node> free_;
  std::array<std::vector<Node>, 4> sums_;  ///< for each list, the scalars that it leaves
};

}  // namespace famc
