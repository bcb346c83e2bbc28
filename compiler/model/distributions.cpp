#include "compiler/model/distributions.hpp"

#include <fmt/format.h>

#include "compiler/model/calls.hpp"
#include "compiler/model/statements.hpp"

namespace famc::language {
namespace {

/// The distribution that declares this one's support: itself, or the argument whose support it takes.
const Call& source_of_support(Distribution distribution) {
  const Call& call = *distribution.call;
  const auto argument = call.arguments.find(call.definition->annotation->text);
  const auto* inner =
      argument == call.arguments.end() ? nullptr : std::get_if<Distribution>(&argument->second.value);
  return inner == nullptr ? call : source_of_support(*inner);
}

bool varies_along(const Value& value, Axis axis) {
  if (const auto* number = std::get_if<Masked>(&value)) return number->node->axes.has(axis);
  const auto* distribution = std::get_if<Distribution>(&value);
  return distribution != nullptr &&
         std::ranges::any_of(distribution->call->arguments,
                             [&](const auto& argument) { return varies_along(argument.second.value, axis); });
}

/// An increasing vector that is made from a distribution has that one's range.
void take_range(Context& context, const Call& call, Shape& shape) {
  for (const auto& [name, argument] : call.arguments) {
    const auto* each = std::get_if<Distribution>(&argument.value);
    if (each == nullptr) continue;
    shape.entries = support_of(*each);
    if (shape.entries > Support::Unit || varies_along(argument.value, shape.axis))
      fail(context, argument.span,
           "values that are put in order need one continuous distribution, the same for all");
  }
}

}  // namespace

Distribution distribution_after_tilde(Context& context, const Value& value, const Statement& statement) {
  if (const auto* distribution = std::get_if<Distribution>(&value)) return *distribution;
  fail(context, statement.values[0].span,
       fmt::format("expected a distribution, but this is {}", describe(value)),
       statement.kind == Statement::Kind::Latent && std::holds_alternative<Masked>(value)
           ? fmt::format("to name a value, write let {} = ...", statement.name.text)
           : "write one such as Normal(signal, noise)");
}

void check_arguments(Context& context, Distribution distribution, const Symbol& owner) {
  const Statement* mean = find_property(*distribution.call->definition, "mean");
  const bool is_own = !distribution.call->definition->name.span.file->library;
  for (const Parameter& parameter : distribution.call->definition->parameters) {
    const std::string& name = parameter.name.text;
    const Argument& argument = distribution.call->arguments.at(name);
    if (const auto* number = std::get_if<Masked>(&argument.value)) {
      const bool is_mean = mean != nullptr && mean->values[0].span.text() == name;
      check_axes(
          context, number->node->axes - axis_arguments(distribution), argument.span,
          "the " + (is_mean ? "mean" : name), owner,
          is_own ? "for a vector of them, give the distribution an argument such as 'over: axis'" : "");
    }
  }
}

Axes axis_arguments(Distribution distribution) {
  Axes axes;
  for (const auto& [name, argument] : distribution.call->arguments) {
    if (const auto* axis = std::get_if<Axis>(&argument.value)) axes = axes | Axes{*axis};
    if (const auto* inner = std::get_if<Distribution>(&argument.value)) axes = axes | axis_arguments(*inner);
  }
  return axes;
}

Axes joint_axes(Distribution distribution, const Symbol& owner) {
  return axis_arguments(distribution) & Axes(owner.axes);
}

Support support_of(Distribution distribution) {
  const std::string& name = source_of_support(distribution).definition->annotation->text;
  return name == "simplex" ? Support::Unit : support_named(name).value_or(Support::Real);
}

std::optional<Shape> shape_of(Context& context, Distribution distribution, const Symbol& owner) {
  const Call& call = source_of_support(distribution);
  const auto* name = std::ranges::find(shape_names, call.definition->annotation->text);
  if (name == shape_names.end()) return std::nullopt;
  Shape shape{static_cast<Shape::Kind>(name - shape_names.begin())};
  const bool is_matrix = shape.kind == Shape::Kind::Correlation;
  for (const Parameter& parameter : call.definition->parameters) {
    if (!parameter.annotation || parameter.annotation->text != "axis") continue;
    const Argument& argument = call.arguments.at(parameter.name.text);
    const Axis axis = as_axis(context, argument.value, argument.span);
    if (!Axes(owner.axes).has(axis)) {
      fail(context, argument.span, fmt::format("'{}' lacks this axis", owner.declared.text()),
           fmt::format("'{}' ties the entries along one of the variable's own axes", call.name));
    }
    (shape.axis == no_axis ? shape.axis : shape.columns) = axis;
    if (!is_matrix || shape.columns != no_axis) break;
  }
  const Graph& graph = context.graph();
  if (is_matrix &&
      (shape.axis == shape.columns || graph.original(shape.axis) != graph.original(shape.columns))) {
    fail(context, call.span, "a correlation matrix needs an axis of rows and a copy of it",
         "declare the copy as in axis columns = rows");
  }
  if (shape.kind == Shape::Kind::Increasing) take_range(context, call, shape);
  return shape;
}

Masked entry_density(Context& context, Distribution distribution, const Masked& x, const Symbol& owner,
                     Span span) {
  Masked density = log_density(context, distribution, x);
  check_axes(context, density.node->axes, span, "the density", owner);
  const Axes whole = joint_axes(distribution, owner) - density.node->axes;
  if (!whole.empty()) density.node = density.node / max(sum(whole, presence(density)), 1);
  return density;
}

Node checked_property(Context& context, Distribution distribution, const std::string& name,
                      const Symbol& owner, const Masked* x) {
  const std::optional<Masked> value = evaluate_property(context, distribution, name, x);
  if (!value) return {};
  check_axes(context, value->node->axes, distribution.call->span, "the " + name, owner);
  return value->node;
}

Node noisy_draw(Context& context, Distribution distribution, const Symbol& owner) {
  context.noisy = Axes(owner.axes);
  const Node draw = checked_property(context, distribution, "draw", owner);
  context.noisy.reset();
  return draw;
}

}  // namespace famc::language
