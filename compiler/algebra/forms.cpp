#include "compiler/algebra/forms.hpp"

#include <cmath>

namespace famc {
namespace {

constexpr double cancelled = 1e-13;

bool is_indicator(Node node) {
  if (node->op >= Op::Less && node->op <= Op::NotEqual) return true;
  return node->op == Op::Leaf && (node->has(Role::Gate) || node->has(Role::Seen) || node->has(Role::Labels));
}

void accumulate(std::map<Node, double>& weights, Node node, double weight) {
  double& total = weights[node];
  total += weight;
  if (std::abs(total) <= cancelled * std::abs(weight)) weights.erase(node);
}

/// Taking the newest node first visits a shared operand once, however many paths lead to it.
std::pair<Node, double> take_newest(std::map<Node, double>& pending) {
  const auto entry = pending.extract(std::prev(pending.end()));
  return {entry.key(), entry.mapped()};
}

Node power(Node base, double exponent) {
  if (exponent == 1) return base;
  if (base->op == Op::Exp) return exp(exponent * base[0]);
  if (is_view(base)) return view_like(base, build(base.graph(), ProductForm().times(base[0], exponent)));
  return pow(base, exponent);
}

/// Joins nodes with the same axes, then folds each group into the smallest other that covers it.
std::vector<Node> join_by_axes(std::vector<Node> nodes, Op op) {
  std::ranges::stable_sort(nodes, {}, [](Node node) {
    return std::tuple(node->axes.size(), node.graph().volume(node->axes), node->axes, !node->is_fixed());
  });
  std::vector<Node> groups;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const auto host = std::find_if(nodes.begin() + static_cast<std::ptrdiff_t>(i) + 1, nodes.end(),
                                   [&](Node other) { return other->axes.covers(nodes[i]->axes); });
    if (host == nodes.end()) {
      groups.push_back(nodes[i]);
      continue;
    }
    // A run of data alone stays whole, so that it can be computed once.
    auto last = host;
    while (!nodes[i]->is_fixed() && (*last)->is_fixed() && last + 1 != nodes.end() &&
           last[1]->axes == (*host)->axes)
      ++last;
    *last = apply(op, {nodes[i], *last});
  }
  return groups;
}

Node join(Node start, const std::vector<Node>& nodes, Op op) {
  for (const Node node : nodes) start = apply(op, {start, node});
  return start;
}

}  // namespace

ProductForm& ProductForm::times(Node node, double exponent) {
  std::map<Node, double> pending{{node, exponent}};
  while (!pending.empty()) {
    const auto [base, p] = take_newest(pending);
    const bool whole = p == std::floor(p);
    const bool splits = base->op == Op::Mul && (whole || base->sign != Sign::Any ||
                                                std::max(base[0]->sign, base[1]->sign) == Sign::Positive);
    if (base->op == Op::Constant) {
      coefficient *= std::pow(base->value, p);
    } else if (splits) {
      accumulate(pending, base[0], p);
      accumulate(pending, base[1], p);
    } else if (base->op == Op::Pow && (whole || base[0]->sign != Sign::Any)) {
      accumulate(pending, base[0], p * base->value);
    } else if (base->op == Op::Exp && is_scaled(base[0])) {
      accumulate(powers, exp(base[0][1]), p * base[0][0]->value);
    } else if (p > 0 && is_indicator(base)) {
      powers[base] = 1;
    } else {
      accumulate(powers, base, p);
    }
  }
  return *this;
}

ProductForm& ProductForm::times(const ProductForm& other) {
  coefficient *= other.coefficient;
  for (const auto& [base, exponent] : other.powers) times(base, exponent);
  return *this;
}

ProductForm ProductForm::without(Node factor) const {
  ProductForm rest = *this;
  rest.powers.erase(factor);
  return rest;
}

LinearForm linear_form(Node node) {
  LinearForm form;
  std::map<Node, double> pending{{node, 1}};
  while (!pending.empty()) {
    const auto [term, weight] = take_newest(pending);
    if (term->op == Op::Constant) {
      form.constant += weight * term->value;
    } else if (term->op == Op::Add) {
      accumulate(pending, term[0], weight);
      accumulate(pending, term[1], weight);
    } else if (is_scaled(term)) {
      accumulate(pending, term[1], weight * term[0]->value);
    } else {
      accumulate(form.terms, term, weight);
    }
  }
  return form;
}

Node build(Graph& graph, const LinearForm& form) {
  // x and -x then share one node, as softplus(x) and softplus(-x) should.
  const double sign = !form.terms.empty() && form.terms.rbegin()->second < 0 ? -1 : 1;
  std::vector<Node> fixed{graph.constant(sign * form.constant)};
  std::vector<Node> varying;
  for (const auto& [term, weight] : form.terms)
    (term->is_fixed() ? fixed : varying).push_back(sign * weight * term);
  varying.push_back(join(graph.constant(0), join_by_axes(fixed, Op::Add), Op::Add));
  return sign * join(graph.constant(0), join_by_axes(varying, Op::Add), Op::Add);
}

std::vector<Node> grouped_factors(const ProductForm& form) {
  std::vector<Node> factors;
  factors.reserve(form.powers.size());
  for (const auto& [base, exponent] : form.powers) factors.push_back(power(base, exponent));
  return join_by_axes(factors, Op::Mul);
}

Node build(Graph& graph, const ProductForm& form) {
  const bool finite = std::ranges::none_of(
      form.powers, [](const auto& factor) { return factor.first->partial || factor.second < 0; });
  if (form.coefficient == 0 && finite) return graph.constant(0);
  return join(graph.constant(form.coefficient), grouped_factors(form), Op::Mul);
}

Node view_like(Node view, Node operand) {
  return view->op == Op::Lookup ? lookup(operand, view[1]) : rename(operand, view->from, view->to);
}

}  // namespace famc
