#pragma once

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

/// Throws a UserError if an observed `let` has a value that its distribution cannot give. Plain data are
/// checked when they are read.
void check_observed_values(Model& model, const Dataset& data);

}  // namespace famc
