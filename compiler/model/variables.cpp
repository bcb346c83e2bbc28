#include "compiler/model/variables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/model/calls.hpp"
#include "compiler/model/expressions.hpp"
#include "compiler/model/guide_parts.hpp"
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

bool is_spike_slab(Distribution distribution) {
  const Name& name = distribution.call->definition->name;
  return name.span.file->library && name.text == "SpikeSlab";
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
  variable.value = variable.base = add_leaf_of(context.graph(), variable, Role::Latent);
  if (support == Support::Positive) variable.value = exp(variable.base);
  if (support == Support::Unit) variable.value = sigmoid(variable.base);
  return variable;
}

void add_variable(Context& context, Symbol& symbol, Variable variable) {
  publish(context, symbol, {variable.value, {}});
  symbol.variable = static_cast<int>(context.model.variables.size());
  context.model.variables.push_back(std::move(variable));
}

Variable make_spike_slab(Context& context, const Symbol& symbol, const Call& call) {
  Node prob = std::get<Masked>(call.arguments.at("prob").value).node;
  const Node scale = std::get<Masked>(call.arguments.at("scale").value).node;
  Variable variable = make_variable(context, symbol, Support::Real);
  variable.guide = Guide::SpikeSlab;
  variable.gate = add_leaf_of(context.graph(), variable, Role::Gate);
  variable.value = variable.gate * variable.base;
  // A 0/1 network is a natural probability, and the guide's gate cannot reach either end.
  constexpr double lowest = 1e-30;
  constexpr double highest = 1 - 1e-7;
  if (prob->is_fixed()) prob = min(max(prob, lowest), highest);
  const Node slab = -0.5 * pow(variable.base / scale, 2) - log(scale) - 0.5 * std::log(2 * std::numbers::pi);
  variable.log_prior =
      variable.gate * (log(prob) + slab) + (1 - variable.gate) * famc::apply(Op::Log1p, {-prob});
  variable.typical = prob;
  return variable;
}

void check_arguments(Context& context, Distribution distribution, const Symbol& owner) {
  const Statement* mean = find_property(*distribution.call->definition, "mean");
  for (const Parameter& parameter : distribution.call->definition->parameters) {
    const std::string& name = parameter.name.text;
    const Argument& argument = distribution.call->arguments.at(name);
    if (const auto* number = std::get_if<Masked>(&argument.value)) {
      const bool is_mean = mean != nullptr && mean->values[0].span.text() == name;
      check_axes(context, number->node, argument.span, "the " + (is_mean ? "mean" : name), owner);
    }
  }
}

/// Null if the distribution lacks the property.
Node checked_property(Context& context, Distribution distribution, const std::string& name,
                      const Symbol& owner) {
  const std::optional<Masked> value = evaluate_property(context, distribution, name);
  if (!value) return {};
  check_axes(context, value->node, distribution.call->span, "the " + name, owner);
  return value->node;
}

Node noisy_draw(Context& context, Distribution distribution, const Symbol& owner) {
  context.noisy = true;
  const Node draw = checked_property(context, distribution, "draw", owner);
  context.noisy = false;
  return draw;
}

[[noreturn]] void refuse_after_tilde(Context& context, const Value& value, const Statement& statement) {
  fail(context, statement.values[0].span,
       fmt::format("expected a distribution, but this is {}", describe(value)),
       statement.kind == Statement::Kind::Latent && std::holds_alternative<Masked>(value)
           ? fmt::format("to name a value, write let {} = ...", statement.name.text)
           : "write one such as Normal(signal, noise)");
}

void set_start(Context& context, Scope& scope, const Expression& expression, const Symbol& symbol) {
  const Node start = evaluate_number(context, scope, expression).node;
  check_axes(context, start, expression.span, "the start", symbol);
  if (!start->is_fixed())
    fail(context, expression.span, "a start may depend on data and options, but not on a latent or param");
  Variable& variable = context.model.variables[static_cast<std::size_t>(symbol.variable)];
  if (!may_lie_inside(variable.support, start)) {
    fail(context, expression.span,
         fmt::format("'{}' cannot start at {}, as its support is '{}'", symbol.path, start->value,
                     name_of(variable.support)));
  }
  variable.init = start;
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

Node read_weight(Context& context, Scope& scope, const Expression& expression, const Symbol& observed) {
  const Node weight = fill_missing(evaluate_number(context, scope, expression), 0);
  check_axes(context, weight, expression.span, "the weight", observed);
  if (!weight->is_fixed())
    fail(context, expression.span, "a weight may depend on data and options, but not on a latent or param");
  if (weight->op == Op::Constant && !(std::isfinite(weight->value) && weight->value >= 0)) {
    fail(context, expression.span, fmt::format("a weight must be 0 or more, but it is {}", weight->value));
  }
  return weight;
}

}  // namespace

void execute_latent(Context& context, Scope& scope, const Statement& statement) {
  Symbol& symbol = declare(context, scope, statement.name);
  symbol.axes = declared_axes(context, scope, statement);
  const Span span = statement.values[0].span;
  const std::size_t variables_before = context.model.variables.size();
  symbol.evaluating = true;
  Value prior;
  try {
    prior = expand_prior(context, scope, statement.values[0], symbol);
  } catch (const Abandoned&) {
    symbol.evaluating = false;
    throw;
  }
  symbol.evaluating = false;
  const auto* value = std::get_if<Masked>(&prior);
  // A def may switch a term off by returning 0. There is then nothing to export.
  if (value != nullptr && value->node->is(0) && statement.values[0].kind == Expression::Kind::Call) {
    symbol.value = *value;
    return;
  }
  if (value != nullptr && context.model.variables.size() > variables_before) {
    check_axes(context, value->node, span, "the prior's value", symbol);
    publish(context, symbol, *value);
    return;
  }
  if (!std::holds_alternative<Distribution>(prior)) refuse_after_tilde(context, prior, statement);
  const auto distribution = std::get<Distribution>(prior);
  check_arguments(context, distribution, symbol);
  const auto add = [&](Variable variable) {
    if (context.generative != nullptr)
      context.generative->variable_draws[variable.base] = noisy_draw(context, distribution, symbol);
    add_variable(context, symbol, std::move(variable));
  };
  if (is_spike_slab(distribution)) {
    add(make_spike_slab(context, symbol, *distribution.call));
    return;
  }
  const Support support = support_of(distribution);
  if (!is_continuous(support)) {
    fail(context, span,
         fmt::format("a latent must be continuous, but the support of '{}' is '{}'", distribution.call->name,
                     name_of(support)),
         "for a latent that is on or off, use SpikeSlab or RelaxedBernoulli");
  }
  Variable variable = make_variable(context, symbol, support);
  variable.log_prior = log_density(context, distribution, {variable.value, {}}).node;
  check_axes(context, variable.log_prior, span, "the density", symbol);
  for (const char* property : {"mean", "draw"}) {
    const Node typical = checked_property(context, distribution, property, symbol);
    if (typical && may_lie_inside(support, typical)) variable.typical = typical;
  }
  add(std::move(variable));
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
  add_variable(context, symbol, std::move(variable));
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

void execute_observe(Context& context, Scope& scope, const Statement& statement) {
  const Name& name = statement.name;
  Symbol& symbol = resolve(context, scope, name);
  Masked data = as_number(context, value_of(context, symbol, name.span), name.span);
  if (!data.node->is_fixed() || !data.node->has(Role::Data) || symbol.home != nullptr) {
    fail(context, name.span, fmt::format("'{}' cannot be observed", name.text),
         "only numeric data can be, or a 'let' of data alone");
  }
  for (const Observation& earlier : context.model.observations) {
    if (earlier.name != symbol.path) continue;
    fail(context, name.span, fmt::format("'{}' is already observed at {}", name.text, earlier.place));
  }
  const Value likelihood = expand_prior(context, scope, statement.values[0], symbol);
  if (!std::holds_alternative<Distribution>(likelihood)) refuse_after_tilde(context, likelihood, statement);
  const auto distribution = std::get<Distribution>(likelihood);
  check_arguments(context, distribution, symbol);

  Observation observation;
  observation.name = symbol.path;
  observation.axes = symbol.axes;
  observation.support = support_of(distribution);
  observation.place = place_of(context.statement);
  for (Input& input : context.model.inputs) {
    if (input.values == data.node && observation.support != Support::Real)
      input.support = observation.support;
  }
  double filler = observation.support == Support::Positive ? 1 : 0;
  if (observation.support == Support::Unit) filler = 0.5;
  observation.value = data.node = fill_missing(data, filler);
  // The density's masks include those of any other observed data that it reads.
  const Masked density = log_density(context, distribution, data);
  check_axes(context, density.node, statement.values[0].span, "the density", symbol);
  observation.log_density = density.node;
  observation.seen = presence(density);
  observation.mean = checked_property(context, distribution, "mean", symbol);
  if (statement.values.size() > 1)
    observation.weight = read_weight(context, scope, statement.values[1], symbol);
  if (context.generative != nullptr) {
    context.generative->observation_draws.push_back(noisy_draw(context, distribution, symbol));
    observation.variance = checked_property(context, distribution, "variance", symbol);
  }
  context.model.observations.push_back(std::move(observation));
}

std::set<std::string> observed_inputs(const Model& model, const Observation& observation) {
  const std::vector<Node> nodes = reachable({observation.value});
  std::map<int, std::set<std::string>> by_rank;
  for (const Input& input : model.inputs) {
    if (input.label_axis != no_axis || !std::binary_search(nodes.begin(), nodes.end(), input.values))
      continue;
    const bool covers = input.values->axes.covers(observation.value->axes);
    by_rank[(covers ? 0 : 2) + (input.fallback ? 1 : 0)].insert(input.name);
  }
  return by_rank.empty() ? std::set<std::string>() : by_rank.begin()->second;
}

}  // namespace famc::language
