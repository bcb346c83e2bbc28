#pragma once

#include "compiler/algebra/forms.hpp"

namespace famc {

/// The sum of a product over several axes, taken in the cheapest order, each sum over only the factors
/// that vary along it.
Node contract(Graph& graph, const Axes& over, const ProductForm& product);

}  // namespace famc
