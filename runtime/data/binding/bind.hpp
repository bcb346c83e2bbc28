#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/data/binding/names.hpp"
#include "runtime/data/labelled.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

/// Fills in `data` and `inputs` for the problem's model, and sets the sizes of its axes. An axis that has
/// labels in `known` takes exactly those.
void bind_data(Problem& problem, const std::vector<Binding>& bindings, const Inputs& options,
               ReadCache* cache, const std::vector<std::vector<std::string>>& known = {});

}  // namespace famc
