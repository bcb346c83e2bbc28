#include "compiler/model/expressions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <utility>

#include "compiler/model/calls.hpp"
#include "compiler/syntax/limits.hpp"

namespace famc::language {
namespace {

Node arithmetic(const std::string& operation, Node a, Node b) {
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "/") {
    // Multiplying by the reciprocal would leave 49 / 49 short of 1.
    return a->op == Op::Constant && b->op == Op::Constant ? a.graph().constant(a->value / b->value) : a / b;
  }
  if (operation == "^") return b->op == Op::Constant ? pow(a, b->value) : exp(b * log(a));
  if (operation == "==") return famc::apply(Op::Equal, {a, b});
  if (operation == "!=") return famc::apply(Op::NotEqual, {a, b});
  if (operation.starts_with('>')) std::swap(a, b);
  return famc::apply(operation.ends_with('=') ? Op::LessEqual : Op::Less, {a, b});
}

/// Whether the comparison jumps as the guide moves. A continuous latent almost never equals a given value.
bool is_step(Node node) {
  if (node->op == Op::Less || node->op == Op::LessEqual) return node->is_random();
  return (node->op == Op::Equal || node->op == Op::NotEqual) && node->has(Role::Gate);
}

/// A def that lacks arguments, as a kernel does, or a sum or product of such defs.
bool is_formula(const Value& value) {
  const auto* function = std::get_if<Function>(&value);
  if (function == nullptr) return false;
  const Call& call = *function->call;
  return call.definition == nullptr ? !call.arguments.empty() : call.definition->kind == Statement::Kind::Def;
}

Value evaluate_binary(Context& context, Scope& scope, const Expression& expression) {
  const std::string& operation = expression.name.text;
  const Argument first{evaluate(context, scope, expression.operands[0]), expression.operands[0].span};
  const Argument second{evaluate(context, scope, expression.operands[1]), expression.operands[1].span};
  if ((operation == "+" || operation == "*") && (is_formula(first.value) || is_formula(second.value))) {
    return Function{&context.calls.emplace_back(
        Call{operation, nullptr, {{"left", first}, {"right", second}}, blame(context, expression.span)})};
  }
  Masked left = as_number(context, first.value, first.span);
  Masked right = as_number(context, second.value, second.span);
  left.node = arithmetic(operation, left.node, right.node);
  left.masks.merge(right.masks);
  if (is_step(left.node)) {
    context.steps.emplace(
        left.node,
        diagnose(context, expression.span,
                 "a comparison on a latent has no pathwise gradient, so the fit cannot depend on it",
                 "write it with min, max, abs, relu or sigmoid; a 'let' that is only exported may compare"));
  }
  return left;
}

template <class Change>
Masked with_masks(const Masked& value, Change change) {
  Masked result{change(value.node), {}};
  for (const Node mask : value.masks) result.masks.insert(change(mask));
  return result;
}

struct Replacement {
  Axis from = no_axis;
  Axis to = no_axis;
  Node labels;  ///< null for a renaming
};

Replacement read_replacement(Context& context, Scope& scope, const Name& axis, const Expression& by) {
  const Graph& graph = context.graph();
  Replacement result;
  result.from = as_axis(context, value_of(context, resolve(context, scope, axis), axis.span), axis.span);
  const std::string name = graph.axes[result.from].name;
  const Value value = evaluate(context, scope, by);
  const auto* number = std::get_if<Masked>(&value);
  if (std::holds_alternative<Axis>(value)) {
    result.to = as_axis(context, value, by.span);
    if (graph.original(result.to) != graph.original(result.from)) {
      fail(context, by.span, fmt::format("'{}' is not a copy of '{}'", graph.axes[result.to].name, name),
           fmt::format("declare a copy with axis {0}2 = {0}", axis.text));
    }
  } else if (number != nullptr && number->node->op == Op::Leaf &&
             tensor_of(number->node).role == Role::Labels) {
    result.labels = number->node;
    result.to = tensor_of(result.labels).axes[1];
    if (graph.original(result.to) != graph.original(result.from)) {
      fail(context, by.span,
           fmt::format("this column holds labels of '{}', not of '{}'", graph.axes[result.to].name, name));
    }
  } else {
    fail(context, by.span, "expected a label column or a copy of the axis",
         fmt::format("a label column is declared as in data group[sample] : {}", axis.text));
  }
  return result;
}

Masked evaluate_lookup(Context& context, Scope& scope, const Expression& expression) {
  Masked value = evaluate_number(context, scope, expression.operands[0]);
  std::vector<Replacement> replacements;
  Axes replaced;
  Axes targets;
  for (std::size_t i = 0; i < expression.labels.size(); ++i) {
    const Name& axis = expression.labels[i];
    const Replacement replacement = read_replacement(context, scope, axis, expression.operands[i + 1]);
    if (replaced.has(replacement.from))
      fail(context, axis.span, fmt::format("'{}' is replaced twice", axis.text));
    replaced = replaced | Axes{replacement.from};
    targets = targets | (replacement.labels ? replacement.labels->axes : Axes{replacement.to});
    replacements.push_back(replacement);
  }
  // The replacements happen at once, so an axis that one removes and another brings in first steps aside.
  for (Replacement& replacement : replacements) {
    if (replacements.size() == 1 || !targets.has(replacement.from)) continue;
    if (replacement.labels && replacement.from == replacement.to) continue;
    const Axis spare = context.graph().spare_axis(replacement.from, value.node->axes);
    value = with_masks(value, [&](Node node) { return rename(node, replacement.from, spare); });
    replacement.from = spare;
  }
  for (const Replacement& replacement : replacements) {
    if (replacement.labels && replacement.from != replacement.to && value.node->axes.has(replacement.to)) {
      fail(context, expression.span,
           fmt::format("this lookup goes through '{}', which the value has as well",
                       context.graph().axes[replacement.to].name),
           "look that axis up first, or rename it");
    }
    value = with_masks(value, [&](Node node) {
      const Node renamed = rename(node, replacement.from, replacement.to);
      return replacement.labels ? lookup(renamed, replacement.labels) : renamed;
    });
  }
  return value;
}

Value evaluate_name(Context& context, Scope& scope, const Name& name) {
  Symbol* symbol = find_symbol(context, scope, name.text);
  if (symbol != nullptr) return value_of(context, *symbol, name.span);
  if (name.text == "pi") return Masked{context.graph().constant(std::numbers::pi), {}};
  if (const auto function = find_function(context, name)) return *function;
  if (suggestion(name.text, visible_names(context, scope)).empty()) {
    const std::string near = suggestion(name.text, function_names(context));
    if (!near.empty()) fail(context, name.span, fmt::format("'{}' is not declared", name.text), near);
  }
  return value_of(context, resolve(context, scope, name), name.span);
}

Value evaluate_unchecked(Context& context, Scope& scope, const Expression& expression) {
  switch (expression.kind) {
    case Expression::Kind::Number: return Masked{context.graph().constant(expression.number), {}};
    case Expression::Kind::Name: return evaluate_name(context, scope, expression.name);
    case Expression::Kind::Binary: return evaluate_binary(context, scope, expression);
    case Expression::Kind::Call: return evaluate_call(context, scope, expression);
    case Expression::Kind::Lookup: return evaluate_lookup(context, scope, expression);
    case Expression::Kind::Negate: break;
  }
  Masked operand = evaluate_number(context, scope, expression.operands[0]);
  operand.node = -operand.node;
  return operand;
}

/// Every evaluated node passes through here, so the recursion soon meets a known depth.
int depth_of(Context& context, Node node) {
  if (const auto known = context.node_depths.find(node); known != context.node_depths.end())
    return known->second;
  int depth = 0;
  for (const Node operand : node->operands) depth = std::max(depth, depth_of(context, operand) + 1);
  return context.node_depths[node] = depth;
}

}  // namespace

Value evaluate(Context& context, Scope& scope, const Expression& expression) {
  if (++context.work > limits::expansion_steps) {
    context.diagnostics.add(
        {context.statement,
         fmt::format("the model expands to more than {} operations", limits::expansion_steps),
         {"look for a def that calls itself, or another, many times over"}});
    context.diagnostics.raise_if_any();
  }
  if (++context.depth > limits::evaluation_depth) {
    fail(context, expression.span, "this expression nests too deeply", "name its parts with 'let'");
  }
  Value value = evaluate_unchecked(context, scope, expression);
  --context.depth;
  if (const auto* number = std::get_if<Masked>(&value);
      number != nullptr && depth_of(context, number->node) > limits::expression_depth) {
    fail(context, expression.span,
         fmt::format("this value is more than {} operations deep", limits::expression_depth));
  }
  return value;
}

Masked evaluate_number(Context& context, Scope& scope, const Expression& expression) {
  return as_number(context, evaluate(context, scope, expression), expression.span);
}

const Value& value_of(Context& context, Symbol& symbol, Span use) {
  if (symbol.deferred != nullptr) {
    const Expression& expression = *std::exchange(symbol.deferred, nullptr);
    const int kinds_asked = context.kinds_asked;
    symbol.evaluating = true;
    try {
      symbol.value = evaluate(context, *symbol.home, expression);
    } catch (const Abandoned&) {
      symbol.evaluating = false;
      throw;
    }
    symbol.evaluating = false;
    // An option that the model chooses by the kind of its data is listed by what was chosen.
    const auto* chosen = std::get_if<Function>(&*symbol.value);
    const bool is_default = expression.span.file == symbol.declared.file;
    if (chosen != nullptr && is_default && context.kinds_asked > kinds_asked && !symbol.path.empty())
      context.model.options[symbol.path] = chosen->call->name;
  }
  if (symbol.evaluating && symbol.is_latent) {
    if (!symbol.past) symbol.past = context.graph().add_tensor({symbol.path, Role::Latent, symbol.axes});
    context.steps.emplace(
        symbol.past,
        diagnose(context, use, fmt::format("'{}' is defined in terms of itself", symbol.declared.text()),
                 fmt::format("a prior may read only the entries before, as in lag(AXIS, {})",
                             symbol.declared.text())));
    return *(symbol.value = Masked{symbol.past, {}});
  }
  if (symbol.evaluating)
    fail(context, use, fmt::format("'{}' is defined in terms of itself", symbol.declared.text()));
  if (!symbol.value) throw Abandoned();
  return *symbol.value;
}

}  // namespace famc::language
