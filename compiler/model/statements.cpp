#include "compiler/model/statements.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/model/expressions.hpp"
#include "compiler/model/observations.hpp"
#include "compiler/model/variables.hpp"
#include "compiler/syntax/limits.hpp"

namespace famc::language {
namespace {

Axis resolve_axis(Context& context, Scope& scope, const Name& name) {
  if (find_symbol(context, scope, name.text) == nullptr &&
      suggestion(name.text, visible_names(context, scope)).empty()) {
    fail(context, name.span, fmt::format("there is no axis called '{}'", name.text),
         fmt::format("declare it above, with axis {}", name.text));
  }
  return as_axis(context, value_of(context, resolve(context, scope, name), name.span), name.span);
}

/// The statement's own value, unless `--set` replaces it. A setting for one instance beats one for all.
const Expression& chosen_value(Context& context, const Symbol& symbol, const Statement& statement) {
  const Expression* chosen = statement.values.data();
  for (const std::string& name : {statement.name.text, symbol.path}) {
    context.settable.insert(name);
    for (const Setting& setting : *context.settings) {
      if (setting.name.text == name) chosen = &setting.value;
    }
  }
  context.model.options[symbol.path] = chosen->span.text();
  return *chosen;
}

void execute_axis(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  Graph& graph = context.graph();
  if (statement.values.empty()) {
    if (!scope.definition.empty())
      fail(context, statement.name.span, "an axis inside a def needs a size", "write axis NAME = NUMBER");
    symbol.value = graph.add_axis(symbol.path);
    return;
  }
  if (const Value written = evaluate(context, scope, statement.values[0]);
      std::holds_alternative<Axis>(written)) {
    symbol.value = graph.copy_axis(as_axis(context, written, statement.values[0].span), symbol.path);
    return;
  }
  const bool in_def = !scope.definition.empty();
  const Expression& expression = in_def ? statement.values[0] : chosen_value(context, symbol, statement);
  const auto size_from = [&](const Expression& written, double least) {
    const Node size = evaluate_number(context, scope, written).node;
    if (size->op != Op::Constant || !allows(Support::Count, size->value) || size->value < least ||
        size->value > limits::axis_size) {
      fail(context, written.span,
           fmt::format("the size of '{}' must be a whole number from {:.0f} to {:.0f}", statement.name.text,
                       least, limits::axis_size));
    }
    return static_cast<std::int64_t>(size->value);
  };
  const std::int64_t size = size_from(expression, 1);
  const bool grows = statement.values.size() > 1 && &expression == statement.values.data();
  // An axis that may grow has no size for now, so that none is folded into the expressions.
  const Axis axis = graph.add_axis(symbol.path, grows ? 0 : size);
  symbol.value = axis;
  if (grows) context.model.growing[axis] = {size, size_from(statement.values[1], static_cast<double>(size))};
  if (!in_def)
    context.model.options[symbol.path] =
        grows ? fmt::format("{} to {}", size, context.model.growing[axis].second) : fmt::to_string(size);
}

Node add_leaf(Graph& graph, std::string name, Role role, std::vector<Axis> axes, int source = -1) {
  Tensor tensor;
  tensor.name = std::move(name);
  tensor.role = role;
  tensor.axes = std::move(axes);
  tensor.source = source;
  return graph.add_tensor(std::move(tensor));
}

void execute_data(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  Input input;
  input.name = symbol.path;
  input.axes = symbol.axes = declared_axes(context, scope, statement);
  if (!statement.values.empty()) {
    const Span span = statement.values[0].span;
    if (statement.annotation) fail(context, span, "a label column cannot have a default");
    const Node fallback = evaluate_number(context, scope, statement.values[0]).node;
    if (fallback->op != Op::Constant || !std::isfinite(fallback->value))
      fail(context, span, "a default must be one finite number");
    input.fallback = fallback->value;
  }
  Masked value;
  if (statement.annotation) {
    const Name& labels = *statement.annotation;
    if (support_named(labels.text) && find_symbol(context, scope, labels.text) == nullptr) {
      fail(context, labels.span, "data take their support from the likelihood that observes them",
           "after ':' comes the axis of a label column, as in data group[sample] : batch");
    }
    input.label_axis = resolve_axis(context, scope, labels);
    if (input.axes.size() != 1 || input.axes[0] == input.label_axis) {
      fail(context, statement.name.span, "a label column has one axis of rows, and labels from another",
           "for example: data group[sample] : batch");
    }
    input.values = add_leaf(context.graph(), input.name, Role::Labels, {input.axes[0], input.label_axis});
  } else {
    input.values = add_leaf(context.graph(), input.name, Role::Data, input.axes);
    if (context.observed.contains(input.name)) {
      input.seen =
          add_leaf(context.graph(), "seen(" + input.name + ")", Role::Seen, input.axes, input.values->tensor);
      value.masks = {input.seen};
    }
  }
  value.node = input.values;
  symbol.value = value;
  context.model.inputs.push_back(std::move(input));
}

void execute_option(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  symbol.deferred = &chosen_value(context, symbol, statement);
  symbol.home = &scope;
}

void execute_let(Context& context, Scope& scope, const Statement& statement) {
  const Expression& expression = statement.values[0];
  // The name is declared last, so that the value may use an outer one that it hides.
  std::optional<Value> value;
  try {
    value = evaluate(context, scope, expression);
  } catch (const Abandoned&) {
    declare(context, scope, statement.name);
    throw;
  }
  Symbol& symbol = declare(context, scope, statement.name);
  if (statement.axes.empty() && !std::holds_alternative<Masked>(*value)) {
    symbol.value = value;
    return;
  }
  const Masked number = as_number(context, *value, expression.span);
  symbol.axes = statement.axes.empty() ? number.node->axes.list() : declared_axes(context, scope, statement);
  check_axes(context, number.node->axes, expression.span, "the value", symbol);
  // Data under another name keep the order in which they were declared.
  if (statement.axes.empty() && number.node->op == Op::Leaf) symbol.axes = tensor_of(number.node).axes;
  publish(context, symbol, number);
}

void execute_target(Context& context, Scope& scope, const Statement& statement) {
  const Masked term = evaluate_number(context, scope, statement.values[0]);
  const Node total = sum(term.node->axes, fill_missing(term, 0));
  if (total->op == Op::Constant && !std::isfinite(total->value))
    fail(context, statement.values[0].span, "this term is not finite");
  context.model.targets.push_back({total, place_of(context.statement)});
}

}  // namespace

void execute(Context& context, Scope& scope, const Statement& statement) {
  using Kind = Statement::Kind;
  switch (statement.kind) {
    case Kind::Axis: execute_axis(context, scope, statement); break;
    case Kind::Data: execute_data(context, scope, statement); break;
    case Kind::Option: execute_option(context, scope, statement); break;
    case Kind::Let: execute_let(context, scope, statement); break;
    case Kind::Target: execute_target(context, scope, statement); break;
    case Kind::Latent: execute_latent(context, scope, statement); break;
    case Kind::Param: execute_param(context, scope, statement); break;
    case Kind::Observe: execute_observe(context, scope, statement); break;
    case Kind::Guide: execute_guide(context, scope, statement); break;
    case Kind::Init: execute_init(context, scope, statement); break;
    case Kind::Each:
    case Kind::Import:
    case Kind::Def:
    case Kind::Distribution:
    case Kind::Return:
    case Kind::Property: break;
  }
}

std::vector<Axis> declared_axes(Context& context, Scope& scope, const Statement& statement) {
  std::vector<Axis> axes;
  Axes named;
  for (const Name& name : statement.axes) {
    std::vector<Axis> added;
    if (name.text == "...") {
      if (!scope.owner_axes)
        fail(context, name.span, "'...' may stand only in a def that follows '~'", "name the axes");
      added = *scope.owner_axes;
    } else if (name.text.starts_with('-')) {
      if (std::erase(axes, resolve_axis(context, scope, {name.text.substr(1), name.span})) == 0) {
        fail(context, name.span,
             fmt::format("'{}' is not among the axes before it, so it cannot be left out",
                         name.text.substr(1)));
      }
    } else {
      added = {resolve_axis(context, scope, name)};
      if (named.has(added[0])) {
        fail(context, name.span, fmt::format("the axis '{}' is listed twice", name.text),
             fmt::format("for a second one, declare a copy: axis {0}2 = {0}", name.text));
      }
      named = named | Axes{added[0]};
    }
    for (const Axis axis : added) {
      if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    }
  }
  if (axes.size() > limits::declared_axes) {
    fail(context, statement.name.span,
         fmt::format("a value may have {} axes at most", limits::declared_axes));
  }
  double entries = 1;
  for (const Axis axis : axes)
    entries *= static_cast<double>(std::max<std::int64_t>(context.graph().size(axis), 1));
  if (entries > limits::declared_entries) {
    fail(context, statement.name.span,
         fmt::format("'{}' would have {:.3g} entries, and the limit is {:g}", statement.name.text, entries,
                     limits::declared_entries));
  }
  return axes;
}

void check_axes(Context& context, const Axes& axes, Span span, const std::string& what, const Symbol& owner,
                const std::string& other_way) {
  const Axes extra = axes - Axes(owner.axes);
  if (extra.empty()) return;
  const Graph& graph = context.graph();
  const std::string& axis = graph.axes[*extra.begin()].name;
  fail(context, span,
       fmt::format("{} varies along '{}', but '{}' has {}", what, axis,
                   owner.path.empty() ? owner.declared.text() : owner.path,
                   owner.axes.empty() ? "no axes" : "only " + bracketed(graph, owner.axes)),
       fmt::format("to add up over it, write sum({}, ...){}", axis.substr(axis.rfind('.') + 1),
                   other_way.empty() ? "" : "; " + other_way));
}

void publish(Context& context, Symbol& symbol, const Masked& value) {
  symbol.value = value;
  if (symbol.path.empty()) return;
  const Node exported = fill_missing(value, std::numeric_limits<double>::quiet_NaN());
  context.model.quantities.push_back({symbol.path, symbol.axes, exported});
}

}  // namespace famc::language
