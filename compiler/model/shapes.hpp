#pragma once

// Latents whose entries are tied along an axis, as functions of free coordinates that have the same axes. A
// coordinate that a shape has no use for is given a standard Normal, which its guide fits exactly.

#include "compiler/model/context.hpp"

namespace famc::language {

/// Ends the name of the variable that holds the coordinates.
inline constexpr const char* free_suffix = ".free";

/// Entry by entry, from the real line to a support, and back.
Node constrained(Support support, Node x);
Node unconstrained(Support support, Node x);

struct Shaped {
  Node value;
  /// Entry by entry, what makes the value's log density that of the coordinates.
  Node log_jacobian;
};

/// Coordinates of zero give equal shares, steps of 1 from 0, and no correlation.
Shaped from_coordinates(const Shape& shape, Node coordinates);
Node to_coordinates(const Shape& shape, Node value);

}  // namespace famc::language
