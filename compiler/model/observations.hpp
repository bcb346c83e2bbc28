#pragma once

#include <set>
#include <string>

#include "compiler/model/context.hpp"

namespace famc::language {

/// Ends the name of the observation `seen(y)`.
inline constexpr const char* seen_suffix = "_seen";

void execute_observe(Context& context, Scope& scope, const Statement& statement);

/// The names of the inputs that an observation is of, leaving out those that only adjust it, as a size
/// factor does in `let rate = counts / size`.
std::set<std::string> observed_inputs(const Model& model, const Observation& observation);

}  // namespace famc::language
