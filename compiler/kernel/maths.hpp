#pragma once

// Vector maths, written once in the kernel IR so that it fuses with its callers on every device.
// The polynomials are minimax fits; each one's error is stated beside it.

#include <vector>

#include "compiler/graph/graph.hpp"
#include "compiler/kernel/builder.hpp"

namespace famc::kernel {

/// An elementwise node, given the values of its operands.
Value lower_elementwise(Node node, const std::vector<Value>& operands);

/// The logarithm of a positive, finite, normal number.
Value log_of_normal(Value x);

/// For |x| up to pi / 2.
Value sin_near_zero(Value x);
Value cos_near_zero(Value x);

}  // namespace famc::kernel
