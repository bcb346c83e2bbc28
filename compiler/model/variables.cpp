#include "compiler/model/variables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/model/calls.hpp"
#include "compiler/model/distributions.hpp"
#include "compiler/model/expressions.hpp"
#include "compiler/model/guide_parts.hpp"
#include "compiler/model/shapes.hpp"
#include "compiler/model/statements.hpp"

namespace famc::language {
namespace {

bool is_continuous(Support support) {
  return support == Support::Real || support == Support::Positive || support == Support::Unit;
}

/// Whether a variable could sit at `node`, as far as can be told before the data are known.
bool may_lie_inside(Support support, Node node) {
  if (node->op != Op::Constant) return true;
  return allows(support, node->value) && !(support == Support::Unit && (node->is(0) || node->is(1)));
}

Node add_leaf_of(Graph& graph, const Variable& variable, Role role) {
  Tensor tensor;
  tensor.name = role == Role::Gate ? "gate(" + variable.name + ")" : variable.name;
  tensor.role = role;
  tensor.axes = variable.axes;
  return graph.add_tensor(std::move(tensor));
}

Variable make_variable(Context& context, const Symbol& symbol, Support support) {
  Variable variable;
  variable.name = symbol.path;
  variable.axes = symbol.axes;
  variable.support = support;
  variable.place = place_of(context.statement);
  variable.base = add_leaf_of(context.graph(), variable, Role::Latent);
  variable.value = constrained(support, variable.base);
  return variable;
}

void add_variable(Context& context, Symbol& symbol, Variable variable, Node value) {
  publish(context, symbol, {value, {}});
  symbol.variable = static_cast<int>(context.model.variables.size());
  context.model.variables.push_back(std::move(variable));
}

/// The slab of a spike, if this is the library's distribution of one.
std::optional<Distribution> slab_of(Context& context, Distribution distribution) {
  const Call& call = *distribution.call;
  if (!call.definition->name.span.file->library) return std::nullopt;
  if (call.definition->name.text == "SpikeAnd") {
    const Argument& slab = call.arguments.at("slab");
    if (const auto* found = std::get_if<Distribution>(&slab.value)) return *found;
    fail(context, slab.span, fmt::format("expected a distribution, but this is {}", describe(slab.value)));
  }
  if (call.definition->name.text != "SpikeSlab") return std::nullopt;
  const Argument centre{Masked{context.graph().constant(0), {}}, call.span};
  return Distribution{
      &context.calls.emplace_back(Call{"Normal",
                                       context.program->library.at("Normal"),
                                       {{"loc", centre}, {"scale", call.arguments.at("scale")}},
                                       call.span})};
}

void add_gate(Context& context, const Call& spike, Variable& variable) {
  const Argument& argument = spike.arguments.at("prob");
  Node prob = as_number(context, argument.value, argument.span).node;
  variable.guide = Guide::SpikeSlab;
  variable.gate = add_leaf_of(context.graph(), variable, Role::Gate);
  variable.value = variable.gate * variable.value;
  // A 0/1 network is a natural probability, and the guide's gate cannot reach either end.
  constexpr double lowest = 1e-30;
  constexpr double highest = 1 - 1e-7;
  if (prob->is_fixed()) prob = min(max(prob, lowest), highest);
  variable.log_prior = variable.gate * (log(prob) + variable.log_prior) +
                       (1 - variable.gate) * famc::apply(Op::Log1p, {-prob});
  variable.typical = prob;
}

/// Puts the latent's value where its prior reads its past. Any other use of it is left, and so reported.
void close_past(Context& context, const Symbol& symbol, Node value, Variable& variable) {
  const std::map<Node, Node> own{{symbol.past, value}};
  variable.log_prior = rewrite(variable.log_prior,
                               [&](Node node) { return node->op == Op::Lag ? substitute(node, own) : node; });
  if (variable.typical)
    variable.typical = substitute(
        variable.typical, {{symbol.past, substitute(value, {{variable.base, context.graph().constant(0)}})}});
  for (Quantity& quantity : context.model.quantities) quantity.value = substitute(quantity.value, own);
  if (context.generative != nullptr) context.generative->pasts[variable.base] = symbol.past;
}

void add_latent(Context& context, Symbol& symbol, Distribution distribution, Span span) {
  check_arguments(context, distribution, symbol);
  const std::optional<Distribution> slab = slab_of(context, distribution);
  const Distribution smooth = slab.value_or(distribution);
  const Support support = support_of(smooth);
  if (!is_continuous(support)) {
    fail(context, span,
         fmt::format("a latent must be continuous, but the support of '{}' is '{}'", smooth.call->name,
                     name_of(support)),
         "for a latent that is on or off, use SpikeSlab or RelaxedBernoulli");
  }
  symbol.shape = shape_of(context, smooth, symbol);
  if (slab && !joint_axes(smooth, symbol).empty())
    fail(context, span, "a spike is for each entry alone, so its slab cannot be a distribution over an axis");
  if (symbol.past && (slab || symbol.shape))
    fail(context, span, "a prior of this kind cannot read its own past");

  Variable variable = make_variable(context, symbol, symbol.shape ? Support::Real : support);
  const Shaped shaped =
      symbol.shape ? from_coordinates(*symbol.shape, variable.base) : Shaped{variable.value, {}};
  variable.log_prior = entry_density(context, smooth, {shaped.value, {}}, symbol, span).node;
  if (symbol.shape) {
    variable.log_prior = variable.log_prior + shaped.log_jacobian;
    variable.name = context.graph().tensors[variable.base->tensor].name += free_suffix;
    context.model.quantities.push_back({variable.name, variable.axes, variable.base});
  } else if (slab) {
    add_gate(context, *distribution.call, variable);
  } else {
    for (const char* property : {"mean", "draw"}) {
      const Node typical = checked_property(context, distribution, property, symbol);
      if (typical && may_lie_inside(support, typical)) variable.typical = typical;
    }
  }
  if (context.generative != nullptr) {
    context.later.emplace_back(context.statement, [&context, &symbol, distribution, base = variable.base] {
      const Node draw = noisy_draw(context, distribution, symbol);
      context.generative->variable_draws[base] =
          draw && symbol.shape ? to_coordinates(*symbol.shape, draw) : draw;
    });
  }
  if (symbol.past) close_past(context, symbol, variable.value, variable);
  const Node value = symbol.shape ? shaped.value : variable.value;
  add_variable(context, symbol, std::move(variable), value);
}

void set_start(Context& context, Scope& scope, const Expression& expression, const Symbol& symbol) {
  const Node start = evaluate_number(context, scope, expression).node;
  check_axes(context, start->axes, expression.span, "the start", symbol);
  if (!start->is_fixed())
    fail(context, expression.span, "a start may depend on data and options, but not on a latent or param");
  Variable& variable = context.model.variables[static_cast<std::size_t>(symbol.variable)];
  if (!may_lie_inside(variable.support, start)) {
    fail(context, expression.span,
         fmt::format("'{}' cannot start at {}, as its support is '{}'", symbol.path, start->value,
                     name_of(variable.support)));
  }
  variable.init = symbol.shape ? to_coordinates(*symbol.shape, start) : start;
}

const Symbol& resolve_variable(Context& context, Scope& scope, const Name& name) {
  Symbol& symbol = resolve(context, scope, name);
  value_of(context, symbol, name.span);
  if (symbol.variable >= 0) return symbol;
  const auto inner = std::ranges::find_if(context.model.variables, [&](const Variable& variable) {
    return variable.name.starts_with(symbol.path + ".");
  });
  fail(context, name.span,
       fmt::format("'{}' is not a latent with a distribution of its own, nor a param", name.text),
       inner == context.model.variables.end()
           ? ""
           : fmt::format("name one of its variables, such as '{}{}'", name.text,
                         inner->name.substr(symbol.path.size())));
}

}  // namespace

void execute_latent(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  symbol.axes = declared_axes(context, scope, statement);
  const Span span = statement.values[0].span;
  const std::size_t variables_before = context.model.variables.size();
  const auto end_prior = [&] {
    symbol.evaluating = false;
    symbol.value.reset();
  };
  symbol.is_latent = symbol.evaluating = true;
  Value prior;
  try {
    prior = expand_prior(context, scope, statement.values[0], symbol);
  } catch (const Abandoned&) {
    end_prior();
    throw;
  }
  end_prior();
  const auto* value = std::get_if<Masked>(&prior);
  // A def may switch a term off by returning 0. There is then nothing to export.
  if (value != nullptr && value->node->is(0) && statement.values[0].kind == Expression::Kind::Call) {
    symbol.value = *value;
  } else if (value != nullptr && context.model.variables.size() > variables_before) {
    if (symbol.past) fail(context, span, "a prior that returns a value cannot read that value");
    check_axes(context, value->node->axes, span, "the prior's value", symbol);
    publish(context, symbol, *value);
  } else {
    add_latent(context, symbol, distribution_after_tilde(context, prior, statement), span);
  }
}

void execute_param(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  symbol.axes = declared_axes(context, scope, statement);
  Support support = Support::Real;
  if (statement.annotation) {
    support = support_named(statement.annotation->text).value_or(Support::Mixed);
    if (!is_continuous(support)) {
      fail(context, statement.annotation->span,
           fmt::format("a param cannot have the support '{}'", statement.annotation->text),
           "write real, positive or unit");
    }
  }
  Variable variable = make_variable(context, symbol, support);
  variable.guide = Guide::Point;
  add_variable(context, symbol, variable, variable.value);
  if (!statement.values.empty()) set_start(context, scope, statement.values[0], symbol);
}

namespace {

Axis joint_axis(Context& context, Scope& scope, const Variable& variable, const Expression& choice) {
  if (!can_be_joint(variable))
    fail(context, choice.span, fmt::format("'{}' cannot have a joint guide", variable.name),
         "that needs a latent with no bounds and no spike");
  const Axis axis =
      choice.operands.size() == 1
          ? as_axis(context, evaluate(context, scope, choice.operands[0]), choice.operands[0].span)
          : no_axis;
  if (std::ranges::count(variable.axes, axis) == 0)
    fail(context, choice.span, fmt::format("a joint guide takes one of the axes of '{}'", variable.name),
         "the one along which its entries are correlated, as in Joint(factor)");
  return axis;
}

}  // namespace

void execute_guide(Context& context, Scope& scope, const Statement& statement) {
  const Symbol& symbol = resolve_variable(context, scope, statement.name);
  Variable& variable = context.model.variables[static_cast<std::size_t>(symbol.variable)];
  std::string automatic = variable.support == Support::Positive ? "LogNormal" : "Normal";
  if (variable.support == Support::Unit) automatic = "LogitNormal";
  if (variable.gate) automatic = "SpikeSlab";
  if (!variable.log_prior) automatic = "Point";
  const bool has_a_choice = !variable.gate && variable.log_prior;
  const Expression& choice = statement.values[0];
  variable.joint = no_axis;
  variable.is_independent = has_a_choice && choice.span.text() == "Independent";
  if (variable.is_independent || (choice.kind == Expression::Kind::Call && choice.name.text == "Joint")) {
    if (has_a_choice) variable.guide = Guide::Normal;
    if (!variable.is_independent) variable.joint = joint_axis(context, scope, variable, choice);
    return;
  }
  const bool has_a_cap =
      has_a_choice && choice.kind == Expression::Kind::Call && choice.name.text == automatic;
  if (has_a_cap) {
    const Node cap =
        choice.operands.size() == 1 ? evaluate_number(context, scope, choice.operands[0]).node : Node();
    if (!cap || cap->op != Op::Constant || !(cap->value > 0))
      fail(context, choice.span, "a guide takes one positive number",
           fmt::format("its largest sd, as in {}(2)", automatic));
    variable.widest = cap->value;
  }
  const std::string_view asked = has_a_cap ? automatic : choice.span.text();
  if (asked != automatic && !(has_a_choice && asked == "Point")) {
    fail(context, statement.values[0].span, fmt::format("'{}' cannot have this guide", statement.name.text),
         fmt::format("it may be {}{}", automatic, has_a_choice ? " or Point" : " alone"));
  }
  if (has_a_choice) variable.guide = asked == "Point" ? Guide::Point : Guide::Normal;
}

void execute_init(Context& context, Scope& scope, const Statement& statement) {
  set_start(context, scope, statement.values[0], resolve_variable(context, scope, statement.name));
}

}  // namespace famc::language
