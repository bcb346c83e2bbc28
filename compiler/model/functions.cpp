#include "compiler/model/functions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numbers>
#include <utility>

#include "compiler/model/kinds.hpp"
#include "compiler/model/site.hpp"

namespace famc::language {
namespace {

using Nodes = std::vector<Node>;

struct Elementwise {
  const char* parameters;
  Node (*build)(const Nodes&);
};

template <Op op>
Node plain(const Nodes& operands) {
  return famc::apply(op, operands);
}

/// Near zero, where the difference would cancel, by its series.
Node error_function(const Nodes& operands) {
  const Node x = operands[0];
  const Node s = min(pow(x, 2), 1);
  return where(less(s, x.graph().constant(0.04)),
               2 * std::numbers::inv_sqrtpi * x * (1 - s * (1.0 / 3 - s * (0.1 - s / 42))),
               2 * famc::apply(Op::NormalCdf, {std::numbers::sqrt2 * x}) - 1);
}

const std::map<std::string, Elementwise>& elementwise() {
  static const std::map<std::string, Elementwise> table = {
      {"exp", {"x", plain<Op::Exp>}},
      {"expm1", {"x", plain<Op::Expm1>}},
      {"log", {"x", plain<Op::Log>}},
      {"log1p", {"x", plain<Op::Log1p>}},
      {"abs", {"x", plain<Op::Abs>}},
      {"sin", {"x", plain<Op::Sin>}},
      {"cos", {"x", plain<Op::Cos>}},
      {"tanh", {"x", plain<Op::Tanh>}},
      {"sigmoid", {"x", plain<Op::Sigmoid>}},
      {"logit", {"x", plain<Op::Logit>}},
      {"softplus", {"x", plain<Op::Softplus>}},
      {"lgamma", {"x", plain<Op::Lgamma>}},
      {"digamma", {"x", plain<Op::Digamma>}},
      {"log_normal_cdf", {"x", plain<Op::LogNormalCdf>}},
      {"erf", {"x", error_function}},
      {"min", {"a, b", plain<Op::Min>}},
      {"max", {"a, b", plain<Op::Max>}},
      {"logaddexp", {"a, b", plain<Op::LogAddExp>}},
      {"log_rising", {"a, b", plain<Op::LogRising>}},
      {"sqrt", {"x", [](const Nodes& x) { return sqrt(x[0]); }}},
      {"relu", {"x", [](const Nodes& x) { return max(x[0], 0); }}},
      {"clip", {"x, low, high", [](const Nodes& x) { return min(max(x[0], x[1]), x[2]); }}},
  };
  return table;
}

Value call_elementwise(const Site& site) {
  const Elementwise& function = elementwise().at(site.name);
  site.expect(function.parameters);
  Masked result;
  Nodes operands;
  for (std::size_t i = 0; i < site.call.operands.size(); ++i) {
    Masked operand = site.number(i);
    operands.push_back(operand.node);
    result.masks.merge(operand.masks);
  }
  result.node = function.build(operands);
  return result;
}

/// A constant condition expands one branch alone, which lets an option choose a prior and a def stop
/// recursing.
Value call_where(const Site& site) {
  site.expect("condition, if_true, if_false");
  Masked result = site.number(0);
  if (result.node->op == Op::Constant) return site.value(result.node->is(0) ? 2 : 1);
  Masked a = site.number(1);
  Masked b = site.number(2);
  result.node = where(result.node, a.node, b.node);
  result.masks.merge(a.masks);
  result.masks.merge(b.masks);
  return result;
}

Value call_seen(const Site& site) {
  site.expect("data");
  return Masked{presence(site.number(0)), {}};
}

/// In a model, a node that passes no gradient stands for its operand's posterior mean.
Value call_posterior_mean(const Site& site) {
  site.expect("x");
  Masked result = site.number(0);
  if (result.node->is_fixed()) return result;
  result.node = damp(result.node, 0);
  site.context.steps.emplace(
      result.node, diagnose(site.context, site.call.span, "the fit cannot depend on its own posterior",
                            "use posterior_mean in a 'let' that is only exported"));
  return result;
}

Value call_given(const Site& site) {
  site.expect("data");
  const std::vector<Node> nodes = reachable({site.number(0).node});
  const bool lacking = std::ranges::any_of(site.context.model.inputs, [&](const Input& input) {
    return site.context.unbound.contains(input.name) && std::ranges::count(nodes, input.values) > 0;
  });
  return Masked{site.context.graph().constant(lacking ? 0 : 1), {}};
}

/// `holds_counts` and its like. The answer is listed among the options, which shows that it was asked for.
Value call_holds(const Site& site) {
  site.expect("data");
  Context& context = site.context;
  const auto input = std::ranges::find(context.model.inputs, site.number(0).node, &Input::values);
  if (input == context.model.inputs.end() || input->label_axis != no_axis)
    fail(context, site.call.operands[0].span, fmt::format("'{}' needs the name of numeric data", site.name));
  const std::string name = kinds::setting_for(input->name);
  std::string_view kind = kinds::continuous;
  for (const Setting& setting : *context.settings) {
    if (setting.name.text != name) continue;
    kind = setting.value.span.text();
    if (std::ranges::count(kinds::all, kind) == 0) {
      fail(context, setting.value.span, "this is no kind of data",
           fmt::format("the kinds are {}", fmt::join(kinds::all, ", ")));
    }
  }
  context.settable.insert(name);
  context.model.options[name] = kind;
  ++context.kinds_asked;
  return Masked{context.graph().constant(site.name.ends_with(kind) ? 1 : 0), {}};
}

const Handlers& handlers() {
  static const Handlers table = [] {
    Handlers all = {{"where", call_where}, {"seen", call_seen}, {"given", call_given}};
    all.merge(axis_functions());
    all.merge(distribution_functions());
    all["posterior_mean"] = call_posterior_mean;
    for (const std::string_view kind : {kinds::binary, kinds::counts, kinds::intensities})
      all[fmt::format("holds_{}", kind)] = call_holds;
    for (const auto& entry : elementwise()) all[entry.first] = call_elementwise;
    return all;
  }();
  return table;
}

}  // namespace

std::vector<std::string> builtin_function_names() {
  std::vector<std::string> names;
  for (const auto& entry : handlers()) names.push_back(entry.first);
  return names;
}

bool is_builtin_function(const std::string& name) { return handlers().contains(name); }

Value call_builtin(Context& context, Scope& scope, const std::string& name, const Expression& call) {
  for (const Name& label : call.labels) {
    if (!label.text.empty() && !takes_a_route(name))
      fail(context, label.span, fmt::format("'{}' takes its arguments in order, without names", name));
  }
  return handlers().at(name)({context, scope, name, call});
}

}  // namespace famc::language
