#include "compiler/algebra/simplify.hpp"

#include <cmath>

#include "compiler/algebra/forms.hpp"

namespace famc {
namespace {

Node simplify_node(Node node);

Node collected(Node node) { return build(node.graph(), linear_form(node)); }

/// The x of `constant + weight * op(x)`, or null if the form is anything else.
Node match(const LinearForm& form, double constant, double weight, Op op) {
  if (form.constant != constant || form.terms.size() != 1) return {};
  const auto& [term, coefficient] = *form.terms.begin();
  return coefficient == weight && term->op == op ? term[0] : Node();
}

/// Turns lgamma(a + b) - lgamma(a), which cancels in float32, into one operation.
void pair_lgammas(LinearForm& form) {
  for (const auto& [upper, weight] : std::map(form.terms)) {
    if (upper->op != Op::Lgamma || upper[0]->op != Op::Add || upper->is_fixed()) continue;
    for (const auto& [lower, other] : std::map(form.terms)) {
      if (lower->op != Op::Lgamma || lower->is_fixed() || other != -weight || !form.terms.contains(upper))
        continue;
      const Node rise = collected(upper[0] - lower[0]);
      if (!rise->is_fixed() || rise->sign == Sign::Any) continue;
      form.terms.erase(upper);
      form.terms.erase(lower);
      form.terms[apply(Op::LogRising, {lower[0], rise})] += weight;
    }
  }
}

Node simplify_sum_of_terms(Node node) {
  LinearForm form = linear_form(node);
  if (const Node x = match(form, 1, -1, Op::Sigmoid)) return sigmoid(-x);
  if (const Node x = match(form, -1, 1, Op::Sigmoid)) return -sigmoid(-x);
  pair_lgammas(form);
  return build(node.graph(), form);
}

/// The log of a sum of exponentials, weighted by data, in a form that cannot overflow. Null for any other
/// sum, a matrix product included, and for one that has that form already.
Node stable_log_of_sum(Node total) {
  const ProductForm body = product_form(total[0]);
  const auto varying = [](const auto& factor) { return !factor.first->is_fixed(); };
  const auto top = std::ranges::find_if(body.powers, [&](const auto& factor) {
    return factor.first->op == Op::Exp && factor.first->axes == total[0]->axes;
  });
  if (top == body.powers.end() || std::ranges::any_of(body.without(top->first).powers, varying)) return {};
  const Node exponent = top->second * top->first[0];
  for (const auto& [term, weight] : linear_form(exponent).terms) {
    if (term->op == Op::Largest && term->value == 0 && weight == -1) return {};
  }
  return log_sum_exp(summed_axes(total), exponent, build(total.graph(), body.without(top->first)));
}

Node log_of_factor(Node base) {
  if (const Node stable = base->op == Op::Sum ? stable_log_of_sum(base) : Node()) return stable;
  if (base->op == Op::Exp) return base[0];
  if (base->op == Op::Sigmoid) return -softplus(-base[0]);
  if (is_view(base)) return view_like(base, simplify_node(log(base[0])));
  if (const Node x = match(linear_form(base), 1, 1, Op::Exp)) return softplus(x);
  return log(base);
}

Node simplify_log(Node x) {
  const ProductForm form = product_form(x);
  ProductForm rest;
  Node total = x.graph().constant(0);
  if (form.coefficient > 0) {
    total = total + std::log(form.coefficient);
  } else {
    rest.coefficient = form.coefficient;
  }
  for (const auto& [base, exponent] : form.powers) {
    if (base->sign == Sign::Any) {
      rest.powers[base] = exponent;
    } else {
      total = total + exponent * log_of_factor(base);
    }
  }
  return collected(total + log(build(x.graph(), rest)));
}

Node simplify_log1p(Node node) {
  if (const Node x = match(linear_form(node[0]), 0, -1, Op::Sigmoid)) return -softplus(x);
  const ProductForm form = product_form(node[0]);
  const bool exponential = std::ranges::all_of(form.powers, [](const auto& factor) {
    return factor.first->op == Op::Exp || (factor.first->is_fixed() && factor.first->sign == Sign::Positive);
  });
  return exponential && form.coefficient > 0 && !node->is_fixed() ? softplus(simplify_log(node[0])) : node;
}

Node simplify_abs(Node x) {
  ProductForm outside = product_form(x);
  outside.coefficient = std::abs(outside.coefficient);
  ProductForm inside;
  std::erase_if(outside.powers, [&](const auto& factor) {
    if (factor.first->sign == Sign::Any) inside.powers.insert(factor);
    return factor.first->sign == Sign::Any;
  });
  return build(x.graph(), outside.times(abs(build(x.graph(), inside))));
}

/// `where(x == 0, 0, x * e)` guards against an infinite e. The terms of e that are finite need no guard.
Node simplify_where(Node node) {
  Graph& graph = node.graph();
  if (node[0]->op != Op::Equal || !node[0][0]->is(0) || !node[1]->is(0)) return node;
  const Node x = node[0][1];
  const Node rest = build(graph, product_form(node[2]).times(x, -1));
  if (!rest->partial) return node[2];
  LinearForm guarded = linear_form(rest);
  LinearForm finite;
  std::erase_if(guarded.terms, [&](const auto& term) {
    if (!term.first->partial) finite.terms.insert(term);
    return !term.first->partial;
  });
  if (finite.terms.empty()) return node;
  return x * build(graph, finite) + where(node[0], node[1], x * build(graph, guarded));
}

Node simplify_node(Node node) {
  if (is_elementwise(node->op) && node->operands.size() == 1 && is_view(node[0]) && node->op != Op::Pow) {
    return view_like(node[0], simplify_node(rebuild(node, {node[0][0]})));
  }
  switch (node->op) {
    case Op::Add: return simplify_sum_of_terms(node);
    case Op::Mul:
    case Op::Pow: return build(node.graph(), product_form(node));
    case Op::Log: return simplify_log(node[0]);
    case Op::Log1p: return simplify_log1p(node);
    case Op::LogRising: return node[1]->is(0) ? node[1] : node;
    case Op::Abs: return simplify_abs(node[0]);
    case Op::Where: return simplify_where(node);
    case Op::Exp: return node[0]->op == Op::Log ? node[0][0] : node;
    case Op::Logit: return node[0]->op == Op::Sigmoid ? node[0][0] : node;
    case Op::Sigmoid: return node[0]->op == Op::Logit ? node[0][0] : node;
    default: return node;
  }
}

}  // namespace

Node simplify(Node root) { return rewrite(root, simplify_node); }

}  // namespace famc
