#pragma once

#include <vector>

#include "runtime/data/binding/names.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

/// Fills in `data` and `inputs` for the problem's model, and sets the sizes of its axes.
void bind_data(Problem& problem, const std::vector<Binding>& bindings, const DataOptions& options);

}  // namespace famc
