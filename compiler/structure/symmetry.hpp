#pragma once

// The changes to a fit's factors that leave the model's objective as it is.

#include <vector>

#include "compiler/structure/structure.hpp"

namespace famc {

/// Whether every variable can be reordered along `axis` and its copies.
bool can_reorder(const Model& model, Axis axis);

/// The variables to negate along one factor so that its scores and its loadings both change sign; none if the
/// model is not symmetric under that. It is tried on every term in a miniature of the model, for which the
/// axes are shrunk during the call.
std::vector<int> sign_symmetry(Model& model, const FactorSet& set);

}  // namespace famc
