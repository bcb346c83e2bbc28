#pragma once

#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

/// The labels along `factor` of which every input says the same as of another, as of TFs with one set of
/// targets.
std::vector<std::string> find_twins(const Model& model, const Dataset& data, Axis factor);

}  // namespace famc
