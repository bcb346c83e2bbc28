#pragma once

#include "compiler/model/context.hpp"

namespace famc::language {

Value evaluate(Context& context, Scope& scope, const Expression& expression);
Masked evaluate_number(Context& context, Scope& scope, const Expression& expression);

/// The symbol's value, evaluating it first if it was deferred. `use` is where it is needed.
const Value& value_of(Context& context, Symbol& symbol, Span use);

}  // namespace famc::language
