#pragma once

// The functions that are built in, because .fam cannot express them.

#include <string>
#include <vector>

#include "compiler/model/context.hpp"

namespace famc::language {

std::vector<std::string> builtin_function_names();
bool is_builtin_function(const std::string& name);

Value call_builtin(Context& context, Scope& scope, const std::string& name, const Expression& call);

}  // namespace famc::language
