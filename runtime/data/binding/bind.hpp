#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/data/binding/names.hpp"
#include "runtime/data/labelled.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

/// What has been read, for binding the same files to several models.
using ReadCache = std::map<std::string, LabelledArray>;

/// As the other `load_problem`, but it reads only what `cache` lacks. `cache` may be null.
Problem load_problem(Sources sources, std::vector<std::pair<std::string, std::string>> settings,
                     const DataOptions& options, ReadCache* cache);

/// Fills in `data` and `inputs` for the problem's model, and sets the sizes of its axes. An axis that has
/// labels in `known` takes exactly those.
void bind_data(Problem& problem, const std::vector<Binding>& bindings, const DataOptions& options,
               ReadCache* cache, const std::vector<std::vector<std::string>>& known = {});

}  // namespace famc
