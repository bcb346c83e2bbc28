#pragma once

#include "runtime/data/problem.hpp"

namespace famc {

/// The text of each option, or its value where it is a formula that comes to one number, as
/// `looks_like_counts(y, cell, gene)` does. That may take a pass over the data.
std::map<std::string, std::string> resolve_options(const Problem& problem);

}  // namespace famc
