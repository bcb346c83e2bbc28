#include "compiler/model/functions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/model/calls.hpp"
#include "compiler/model/expressions.hpp"
#include "compiler/model/kinds.hpp"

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

  Masked property(const Value& first) const {
    const Distribution of = distribution(first);
    if (const auto result = evaluate_property(context, of, name)) return *result;
    fail(context, call.operands[0].span, fmt::format("'{}' has no {}", of.call->name, name),
         fmt::format("add {} = ... to its definition", name));
  }

  void expect_draw() const {
    if (!scope.drawing)
      fail(context, call.span, fmt::format("'{}' may be called only in a distribution's draw", name));
  }
};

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

Value call_reduction(const Site& site) {
  const std::vector<Expression>& operands = site.call.operands;
  if (site.name == "mean" && operands.size() == 1) {
    if (const Value only = site.value(0); std::holds_alternative<Distribution>(only))
      return site.property(only);
  }
  if (operands.size() < 2) site.expect("axis, value");
  Axes over;
  for (std::size_t i = 0; i + 1 < operands.size(); ++i) {
    const Value axis = site.value(i);
    if (!std::holds_alternative<Axis>(axis)) {
      fail(site.context, operands[i].span, fmt::format("expected an axis, but this is {}", describe(axis)),
           fmt::format("the axis comes first: {}(axis, value)", site.name));
    }
    if (std::get<Axis>(axis) != no_axis) over = over | Axes{std::get<Axis>(axis)};
  }
  const Masked operand = site.number(operands.size() - 1);
  if (site.name == "sum") return masked_sum(over, operand);
  return site.name == "mean" ? masked_mean(over, operand) : masked_sd(over, operand);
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

Value call_log_density(const Site& site) {
  site.expect("distribution, x");
  const Distribution distribution = site.distribution(site.value(0));
  return log_density(site.context, distribution, site.number(1));
}

Value call_variance(const Site& site) {
  site.expect("distribution");
  return site.property(site.value(0));
}

Value call_draw(const Site& site) {
  site.expect_draw();
  site.expect("distribution");
  return site.property(site.value(0));
}

/// A draw gives a latent its typical value, and for that each noise stands at its centre. For gamma that is
/// the mean, which is the mode on the log scale: the median of a vague shape is 1e-30.
Value call_noise(const Site& site) {
  static const std::map<std::string, std::pair<Noise::Kind, const char*>> kinds = {
      {"uniform", {Noise::Kind::Uniform, ""}},
      {"normal", {Noise::Kind::Normal, ""}},
      {"gamma", {Noise::Kind::Gamma, "shape"}},
      {"poisson", {Noise::Kind::Poisson, "rate"}},
      {"binomial", {Noise::Kind::Binomial, "trials, prob"}}};
  site.expect_draw();
  const auto [kind, parameters] = kinds.at(site.name);
  site.expect(parameters);
  Graph& graph = site.context.graph();
  Noise noise{kind, {}};
  Node centre = graph.constant(kind == Noise::Kind::Uniform ? 0.5 : 0);
  for (std::size_t i = 0; i < site.call.operands.size(); ++i) {
    const Node argument = noise.arguments.emplace_back(site.number(i).node);
    centre = i == 0 ? argument : centre * argument;
  }
  if (!site.context.noisy) return Masked{centre, {}};
  const Node leaf = graph.add_tensor({.name = site.name, .role = Role::Noise, .axes = centre->axes.list()});
  site.context.generative->noises[leaf] = std::move(noise);
  return Masked{leaf, {}};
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

Value call_position(const Site& site) {
  site.expect("axis");
  const Value axis = site.value(0);
  Graph& graph = site.context.graph();
  if (const auto* found = std::get_if<Axis>(&axis); found != nullptr && *found == no_axis)
    return Masked{graph.constant(0), {}};
  return Masked{graph.position(site.axis(0)), {}};
}

Value call_other_axis(const Site& site) {
  site.expect("axis, value");
  const Axis axis = site.axis(0);
  const Axes axes = site.number(1).node->axes;
  if (!axes.has(axis) || axes.size() > 2) {
    const Graph& graph = site.context.graph();
    fail(site.context, site.call.operands[1].span,
         fmt::format("expected a value along '{}' and at most one other axis, but this has {}",
                     graph.axes[axis].name, bracketed(graph, axes.list())));
  }
  return axes.size() == 1 ? no_axis : *(axes - Axes{axis}).begin();
}

Value call_inverse_cholesky(const Site& site) {
  site.expect("rows, columns, matrix");
  const Axis rows = site.axis(0);
  const Axis columns = site.axis(1);
  const Masked matrix = site.number(2);
  const Graph& graph = site.context.graph();
  if (rows == columns || graph.original(rows) != graph.original(columns) ||
      !matrix.node->axes.covers({rows, columns})) {
    fail(site.context, site.call.span, "the matrix must vary along an axis of rows and a copy of it",
         "declare the copy as in axis columns = rows");
  }
  return Masked{inverse_cholesky(fill_missing(matrix, 0), rows, columns), {}};
}

Value call_stack(const Site& site) {
  const std::size_t count = site.call.operands.size();
  if (count < 2) site.expect("axis, first, second");
  const Axis axis = site.axis(0);
  Graph& graph = site.context.graph();
  if (std::cmp_not_equal(graph.size(axis), count - 1)) {
    fail(site.context, site.call.span, "'stack' takes one value for each position of its axis",
         fmt::format("declare it as axis {} = {}", graph.axes[axis].name, count - 1));
  }
  Masked result = site.number(count - 1);
  for (std::size_t i = count - 2; i > 0; --i) {
    Masked value = site.number(i);
    result.node =
        where(less(graph.position(axis), graph.constant(static_cast<double>(i))), value.node, result.node);
    result.masks.merge(value.masks);
  }
  return result;
}

using Handler = Value (*)(const Site&);

const std::map<std::string, Handler>& handlers() {
  static const std::map<std::string, Handler> table = [] {
    std::map<std::string, Handler> all = {{"where", call_where},
                                          {"sum", call_reduction},
                                          {"mean", call_reduction},
                                          {"sd", call_reduction},
                                          {"seen", call_seen},
                                          {"log_density", call_log_density},
                                          {"draw", call_draw},
                                          {"uniform", call_noise},
                                          {"normal", call_noise},
                                          {"gamma", call_noise},
                                          {"poisson", call_noise},
                                          {"binomial", call_noise},
                                          {"variance", call_variance},
                                          {"given", call_given},
                                          {"position", call_position},
                                          {"stack", call_stack},
                                          {"other_axis", call_other_axis},
                                          {"inverse_cholesky", call_inverse_cholesky}};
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
    if (!label.text.empty())
      fail(context, label.span, fmt::format("'{}' takes its arguments in order, without names", name));
  }
  return handlers().at(name)({context, scope, name, call});
}

}  // namespace famc::language
