#include "compiler/model/observations.hpp"

#include <fmt/format.h>

#include <cmath>

#include "compiler/model/calls.hpp"
#include "compiler/model/distributions.hpp"
#include "compiler/model/expressions.hpp"
#include "compiler/model/statements.hpp"

namespace famc::language {
namespace {

Node read_weight(Context& context, Scope& scope, const Expression& expression, const Symbol& observed) {
  const Node weight = fill_missing(evaluate_number(context, scope, expression), 0);
  check_axes(context, weight->axes, expression.span, "the weight", observed);
  if (!weight->is_fixed())
    fail(context, expression.span, "a weight may depend on data and options, but not on a latent or param");
  if (weight->op == Op::Constant && !(std::isfinite(weight->value) && weight->value >= 0)) {
    fail(context, expression.span, fmt::format("a weight must be 0 or more, but it is {}", weight->value));
  }
  return weight;
}

/// Of `y` or of `seen(y)`.
Symbol observed_symbol(Context& context, Scope& scope, const Statement& statement) {
  const bool is_mask = !statement.parameters.empty();
  if (is_mask && (statement.name.text != "seen" || statement.parameters.size() > 1 ||
                  statement.parameters[0].annotation || statement.parameters[0].fallback))
    fail(context, statement.name.span, "this cannot be observed",
         "write y or seen(y), or name a function of data with 'let'");
  const Name& name = is_mask ? statement.parameters[0].name : statement.name;
  Symbol& named = resolve(context, scope, name);
  const Masked data = as_number(context, value_of(context, named, name.span), name.span);
  if (!data.node->is_fixed() || !data.node->has(Role::Data) || named.home != nullptr) {
    fail(context, name.span, fmt::format("'{}' cannot be observed", name.text),
         "only numeric data can be, or a 'let' of data alone");
  }
  if (!is_mask) return named;
  if (std::ranges::count(context.model.observations, named.path, &Observation::name) == 0)
    fail(context, name.span, fmt::format("'{}' has no missing entries until it is observed", name.text),
         "observe it above this line");
  Symbol mask = named;
  mask.path += seen_suffix;
  mask.value = Masked{presence(data), {}};
  return mask;
}

}  // namespace

void execute_observe(Context& context, Scope& scope, const Statement& statement) {
  const Name& name = statement.name;
  const Symbol symbol = observed_symbol(context, scope, statement);
  Masked data = std::get<Masked>(*symbol.value);
  for (const Observation& earlier : context.model.observations) {
    if (earlier.name != symbol.path) continue;
    fail(context, name.span, fmt::format("'{}' is already observed at {}", name.text, earlier.place));
  }
  const Value likelihood = expand_prior(context, scope, statement.values[0], symbol);
  const Distribution distribution = distribution_after_tilde(context, likelihood, statement);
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
  const Masked density = entry_density(context, distribution, data, symbol, statement.values[0].span);
  observation.is_joint = !joint_axes(distribution, symbol).empty();
  observation.log_conditional = checked_property(context, distribution, "log_conditional", symbol, &data);
  observation.log_density = density.node;
  observation.seen = presence(density);
  observation.mean = checked_property(context, distribution, "mean", symbol, &data);
  if (statement.values.size() > 1)
    observation.weight = read_weight(context, scope, statement.values[1], symbol);
  if (context.generative != nullptr) {
    context.later.emplace_back(context.statement, [=, &context, index = context.model.observations.size()] {
      context.generative->observation_draws.push_back(noisy_draw(context, distribution, symbol));
      context.model.observations[index].variance =
          checked_property(context, distribution, "variance", symbol, &data);
    });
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
