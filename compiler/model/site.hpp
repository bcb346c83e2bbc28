#pragma once

// What the built-in functions share.

#include <fmt/format.h>

#include "compiler/model/calls.hpp"
#include "compiler/model/expressions.hpp"

namespace famc::language {

/// One call of a built-in function.
struct Site {
  Context& context;
  Scope& scope;
  const std::string& name;
  const Expression& call;

  Value value(std::size_t i) const { return evaluate(context, scope, call.operands[i]); }
  Masked number(std::size_t i) const { return evaluate_number(context, scope, call.operands[i]); }
  Axis axis(std::size_t i) const { return as_axis(context, value(i), call.operands[i].span); }

  void expect(std::string_view parameters) const {
    const auto count =
        parameters.empty() ? 0 : static_cast<std::size_t>(std::ranges::count(parameters, ',')) + 1;
    if (call.operands.size() == count) return;
    fail(context, call.span,
         fmt::format("'{}' takes {} argument{}, not {}", name, count, count == 1 ? "" : "s",
                     call.operands.size()),
         fmt::format("write {}({})", name, parameters));
  }

  Distribution distribution(const Value& first) const {
    if (const auto* found = std::get_if<Distribution>(&first)) return *found;
    fail(context, call.operands[0].span,
         fmt::format("expected a distribution, but this is {}", describe(first)));
  }

  Masked property(const Value& first, const Masked* x = nullptr) const {
    const Distribution of = distribution(first);
    if (const auto result = evaluate_property(context, of, name, x)) return *result;
    if (context.properties > 0) throw Lacking();
    fail(context, call.operands[0].span, fmt::format("'{}' has no {}", of.call->name, name),
         fmt::format("add {}{} = ... to its definition", name, x == nullptr ? "" : "(x)"));
  }

  void expect_draw() const {
    if (!scope.drawing)
      fail(context, call.span, fmt::format("'{}' may be called only in a distribution's draw", name));
  }
};

using Handlers = std::map<std::string, Value (*)(const Site&)>;

/// Those that reduce, walk or make an axis.
Handlers axis_functions();
/// Whether it has the named arguments `by` and `within`.
bool takes_a_route(const std::string& name);

/// Those that ask a distribution for a property, and the noise of its draw.
Handlers distribution_functions();

}  // namespace famc::language
