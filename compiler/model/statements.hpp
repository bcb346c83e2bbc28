#pragma once

#include <string>
#include <vector>

#include "compiler/model/context.hpp"

namespace famc::language {

/// Adds what one statement declares to the scope and to the model. `each` is the caller's to expand.
void execute(Context& context, Scope& scope, const Statement& statement);

/// The axes in a statement's brackets, in order.
std::vector<Axis> declared_axes(Context& context, Scope& scope, const Statement& statement);

/// Fails if `node`, which is called `what`, varies along an axis that `owner` lacks.
void check_axes(Context& context, const Axes& axes, Span span, const std::string& what, const Symbol& owner,
                const std::string& other_way = "");

/// Gives the symbol its value and makes it exportable, as NaN where data in it are missing.
void publish(Context& context, Symbol& symbol, const Masked& value);

}  // namespace famc::language
