#pragma once

// Calls of defs and distributions.

#include <optional>
#include <string>
#include <vector>

#include "compiler/model/context.hpp"

namespace famc::language {

/// The def, distribution or built-in function of this name, as seen from the file that the name is in.
std::optional<Function> find_function(Context& context, const Name& name);
std::vector<std::string> function_names(const Context& context);

Value evaluate_call(Context& context, Scope& scope, const Expression& call);

/// What the right of a `~` comes to: a distribution, or a number. Variables declared on the way become
/// members of `owner`.
Value expand_prior(Context& context, Scope& scope, const Expression& prior, const Symbol& owner);

Masked log_density(Context& context, Distribution distribution, const Masked& x);
/// Any other property, if the distribution has it and all that it needs. `x` is for one that takes a value.
std::optional<Masked> evaluate_property(Context& context, Distribution distribution, const std::string& name,
                                        const Masked* x = nullptr);

}  // namespace famc::language
