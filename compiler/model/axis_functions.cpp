#include <utility>

#include "compiler/model/site.hpp"

namespace famc::language {
namespace {

Masked negated(Masked value) {
  value.node = -value.node;
  return value;
}

Masked softmax(const Axes& over, const Masked& value) {
  return {exp(value.node - masked_log_sum_exp(over, value).node), value.masks};
}

const std::map<std::string, Masked (*)(const Axes&, const Masked&)>& reductions() {
  static const std::map<std::string, Masked (*)(const Axes&, const Masked&)> table = {
      {"sum", masked_sum},
      {"mean", masked_mean},
      {"sd", masked_sd},
      {"logsumexp", masked_log_sum_exp},
      {"softmax", softmax},
      {"largest", masked_largest},
      {"smallest",
       [](const Axes& over, const Masked& x) { return negated(masked_largest(over, negated(x))); }}};
  return table;
}

const std::map<std::string, Masked (*)(const Route&, const Masked&)>& walks() {
  static const std::map<std::string, Masked (*)(const Route&, const Masked&)> table = {
      {"cumsum", masked_cumsum}, {"cumprod", masked_cumprod}, {"lag", masked_lag}};
  return table;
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
  return reductions().at(site.name)(over, operand);
}

/// A constant leaves the route as it is, which lets a def pass on an argument that it was not given.
void add_to_route(const Site& site, std::size_t operand, Route& route) {
  Context& context = site.context;
  const Name& label = site.call.labels[operand];
  const Span span = site.call.operands[operand].span;
  const bool is_order = label.text == "by";
  if (!is_order && label.text != "within") {
    fail(context, span, fmt::format("'{}' has no such argument", site.name),
         fmt::format("write {}(axis, value, by = time, within = subject)", site.name));
  }
  const Node given = site.number(operand).node;
  if (given->op == Op::Constant) return;
  const std::string& axis = context.graph().axes[route.axis].name;
  const auto input = std::ranges::find(context.model.inputs, given, &Input::values);
  if (input == context.model.inputs.end() || input->axes != std::vector{route.axis} ||
      (input->label_axis == no_axis) != is_order || input->seen) {
    fail(context, span,
         fmt::format("'{}' needs the name of {} along '{}' alone, that is not observed", label.text,
                     is_order ? "numeric data" : "a label column", axis),
         fmt::format("declare it as in data {}",
                     is_order ? "time[" + axis + "]" : "subject[" + axis + "] : person"));
  }
  if (is_order && !input->order)
    input->order = context.graph().add_tensor({"order(" + input->name + ")", Role::Order, input->axes});
  (is_order ? route.order : route.labels) = is_order ? input->order : given;
}

Value call_walk(const Site& site) {
  const std::vector<Name>& labels = site.call.labels;
  if (labels.size() < 2 || !labels[0].text.empty() || !labels[1].text.empty()) {
    fail(site.context, site.call.span, fmt::format("'{}' takes an axis and a value first", site.name),
         fmt::format("write {}(axis, value)", site.name));
  }
  Route route{site.axis(0)};
  const Masked value = site.number(1);
  for (std::size_t operand = 2; operand < labels.size(); ++operand) add_to_route(site, operand, route);
  return walks().at(site.name)(route, value);
}

/// Calls within calls get other copies, so that none captures an axis of its arguments.
Value call_copy(const Site& site) {
  site.expect("axis");
  const Axis axis = site.axis(0);
  Axes taken{axis};
  Axis copy = no_axis;
  for (std::size_t depth = 0; depth <= site.context.call_stack.size(); ++depth) {
    copy = site.context.graph().spare_axis(axis, taken);
    taken = taken | Axes{copy};
  }
  return copy;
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

}  // namespace

bool takes_a_route(const std::string& name) { return walks().contains(name); }

Handlers axis_functions() {
  Handlers all = {{"position", call_position},
                  {"stack", call_stack},
                  {"other_axis", call_other_axis},
                  {"copy", call_copy},
                  {"inverse_cholesky", call_inverse_cholesky}};
  for (const auto& entry : reductions()) all[entry.first] = call_reduction;
  for (const auto& entry : walks()) all[entry.first] = call_walk;
  return all;
}

}  // namespace famc::language
