#include "compiler/algebra/arrange.hpp"

#include <optional>
#include <ranges>
#include <set>

#include "compiler/algebra/contract.hpp"
#include "compiler/algebra/cost.hpp"
#include "compiler/algebra/simplify.hpp"
#include "compiler/algebra/sparsity.hpp"
#include "compiler/graph/differentiate.hpp"

namespace famc {
namespace {

/// A sum that would split into more products than this stays as far as it got.
constexpr std::size_t most_monomials = 96;
/// Multiplying a square out costs precision, so it must save at least this much time.
constexpr double least_saving = 2e5;

struct Monomial {
  ProductForm product;
  Axes over;
};

/// The data whose holes a factor lists, or -1. Such data is zero wherever the factor is not.
int holes_of(Node factor) {
  return factor->op == Op::Leaf && factor->pattern >= 0 ? tensor_of(factor).source : -1;
}

bool is_label_column(Node node) { return node->op == Op::Leaf && node->has(Role::Labels); }

/// Its square is exact when multiplied out, and far sparser.
bool is_of_label_columns(Node node) {
  return node->is_fixed() && std::ranges::all_of(linear_form(node).terms | std::views::keys, is_label_column);
}

/// Two label columns meet only in the rows where they agree, so their product needs the non-zeros of one.
void join_label_columns(Graph& graph, ProductForm& product) {
  const auto label_of = [&](Node column) {
    const Axis labels = tensor_of(column).axes[1];
    return sum({labels}, column * (graph.position(labels) + 1));
  };
  std::map<Axes, Node> firsts;
  for (const auto& [base, exponent] : std::map(product.powers)) {
    if (!is_label_column(base) || exponent <= 0) continue;
    const Node first = firsts.try_emplace(base->axes, base).first->second;
    if (first != base && tensor_of(first).axes == tensor_of(base).axes)
      product = product.without(base).times(apply(Op::Equal, {label_of(first), label_of(base)}));
  }
}

/// Splits one sum into monomials.
class Expansion {
 public:
  Expansion(Graph& graph, bool squares, std::set<Node> pinned)
      : graph_(graph), squares_(squares), pinned_(std::move(pinned)) {}

  std::vector<Monomial> expand(const Monomial& whole) {
    std::vector<Monomial> done;
    std::vector<Monomial> pending{whole};
    while (!pending.empty()) {
      Monomial next = std::move(pending.back());
      pending.pop_back();
      if (!drop_absent_data(next.product)) continue;
      join_label_columns(graph_, next.product);
      if (done.size() + pending.size() >= most_monomials || !split(next, pending))
        done.push_back(std::move(next));
    }
    return done;
  }

  /// The wide nodes that these monomials compute at every entry whatever is done with the others.
  std::set<Node> computed_anyway(const std::vector<Monomial>& monomials) {
    std::vector<Node> roots;
    for (const Monomial& monomial : monomials) {
      if (vanishes(monomial.product)) continue;
      for (const auto& [base, exponent] : monomial.product.powers) {
        if (!base->is_fixed() && wide(base) && !opens(base, exponent)) roots.push_back(base);
      }
    }
    const std::vector<Node> nodes = reachable(roots);
    return {nodes.begin(), nodes.end()};
  }

 private:
  bool wide(Node node) {
    const auto [entry, is_new] = wide_.try_emplace(node);
    if (is_new) entry->second = is_wide(node);
    return entry->second;
  }

  static bool vanishes(const ProductForm& product) {
    return std::ranges::any_of(
        product.powers, [](const auto& factor) { return factor.first->vanishes() && factor.second > 0; });
  }

  /// Among the holes of some data, that data is zero. False if the whole product then is.
  bool drop_absent_data(ProductForm& product) {
    for (const auto& [base, exponent] : std::map(product.powers)) {
      const int absent = holes_of(base);
      if (absent < 0 || !graph_.tensors[absent].sparse) continue;
      product = product_form(simplify(at_zero(build(graph_, product), graph_.leaf(absent))));
    }
    return product.coefficient != 0;
  }

  /// Sets `data` to zero entry by entry, leaving its sums (a mean, say) as they are.
  Node at_zero(Node node, Node data) {
    if (node->pattern == data->tensor) return graph_.constant(node->background);
    if (!is_elementwise(node->op) || !node->axes.covers(data->axes)) return node;
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = at_zero(operand, data);
    return rebuild(node, operands);
  }

  bool opens(Node base, double exponent) {
    if (base->op == Op::Add && exponent == 2 && is_of_label_columns(base)) return wide(base);
    const bool linear = base->op == Op::Add || base->op == Op::Sum;
    return linear && (exponent == 1 || (exponent == 2 && squares_)) && !pinned_.contains(base) &&
           !base->vanishes() && wide(base);
  }

  /// Opens one factor: sums of terms first, then masks, then squares, then inner sums.
  bool split(const Monomial& monomial, std::vector<Monomial>& out) {
    const auto& powers = monomial.product.powers;
    const bool sparse = vanishes(monomial.product);
    const bool entrywise = std::ranges::any_of(powers, [&](const auto& factor) {
      return !factor.first->is_fixed() && !opens(factor.first, factor.second) && wide(factor.first);
    });
    std::optional<std::tuple<int, Node, double>> choice;
    for (const auto& [base, exponent] : powers) {
      if (!opens(base, exponent)) continue;
      const bool terms = base->op == Op::Add && exponent == 1;
      const bool mask = terms && base->is_fixed();
      // A product that is computed entry by entry anyway gains nothing, unless it frees a sparse kernel of a
      // mask.
      if (entrywise && (mask ? !sparse : !terms)) continue;
      // A sparse kernel squares at its non-zeros, but only what has no further axis.
      if (sparse && exponent == 2 && base->axes.size() <= 2) continue;
      const int rank = terms ? static_cast<int>(mask) : 4 - static_cast<int>(exponent);
      if (!choice || rank < std::get<0>(*choice)) choice = {rank, base, exponent};
    }
    if (!choice) return false;
    const auto [rank, base, exponent] = *choice;
    const Monomial rest{monomial.product.without(base), monomial.over};
    if (base->op == Op::Sum) {
      out.push_back(exponent == 1 ? absorb(rest, base, 1) : absorb(absorb(rest, base, 2), base, 0));
      return true;
    }
    const std::vector<Node> parts = pieces(base);
    if (parts.size() < 2) return false;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (exponent == 1) out.push_back({ProductForm(rest.product).times(parts[i]), rest.over});
      for (std::size_t j = i; exponent == 2 && j < parts.size(); ++j) {
        out.push_back(
            {ProductForm(rest.product).times(parts[i] * (i == j ? 1 : 2)).times(parts[j]), rest.over});
      }
    }
    return true;
  }

  /// Moves an inner sum's axes to the outside. The two copies of a square are symmetric, so the first
  /// carries the gradient of both, which halves the contractions of the backward pass.
  Monomial absorb(Monomial outer, Node inner, double gradient) {
    Axes taken = outer.over | inner->axes;
    for (const auto& [base, exponent] : outer.product.powers) taken = taken | base->axes;
    const ProductForm body = product_form(inner[0]);
    std::vector<std::pair<Node, double>> factors(body.powers.begin(), body.powers.end());
    if (gradient != 1) {
      factors.clear();
      for (const Node group : grouped_factors(body)) factors.emplace_back(damp(group, gradient), 1);
    }
    for (const Axis bound : summed_axes(inner)) {
      // Two lookups through one label column pick the same label, so they share one sum.
      const auto picks_label = [&](const auto& factor) {
        const Node base = factor.first;
        return is_label_column(base) && tensor_of(base).axes[1] == bound &&
               outer.product.powers.contains(base) && summed_axes(inner).size() == 1;
      };
      if (std::ranges::any_of(factors, picks_label)) continue;
      const Axis name = taken.has(bound) ? graph_.spare_axis(bound, taken | inner[0]->axes) : bound;
      for (auto& [base, exponent] : factors) base = rename(base, bound, name);
      taken = taken | Axes{name};
      outer.over = outer.over | Axes{name};
    }
    outer.product.coefficient *= body.coefficient;
    for (const auto& [base, exponent] : factors) outer.product.times(base, exponent);
    return outer;
  }

  /// The terms of a sum of terms, with those that need not be told apart left together.
  std::vector<Node> pieces(Node node) {
    std::vector<Node> flat;
    flatten(graph_.constant(1), node, flat);
    std::ranges::stable_sort(flat, {}, [](Node term) {
      return std::pair(-static_cast<int>(term->axes.size()), !term->is_fixed());
    });
    std::vector<Node> parts;
    for (const Node term : flat) {
      const auto host = std::ranges::find_if(parts, [&](Node part) {
        // Functions of the same sparse data take one pass over its non-zeros, if they stay together.
        if (term->is_fixed() && part->is_fixed() && term->vanishes() && part->vanishes())
          return term->pattern == part->pattern;
        const bool stays_cheap = term->is_fixed() || !part->is_fixed();
        return stays_cheap && part->axes.covers(term->axes) && !wide(part) && !wide(term);
      });
      if (host == parts.end()) {
        parts.push_back(term);
      } else {
        *host = *host + term;
      }
    }
    return parts;
  }

  void flatten(Node scale, Node node, std::vector<Node>& out) {
    const LinearForm form = linear_form(node);
    if (form.constant != 0) out.push_back(scale * form.constant);
    for (const auto& [term, weight] : form.terms) {
      const ProductForm product = product_form(weight * term).times(scale);
      const auto inner = std::ranges::find_if(product.powers, [&](const auto& factor) {
        return factor.first->op == Op::Add && factor.second == 1 && !factor.first->is_fixed() &&
               opens(factor.first, 1);
      });
      if (inner == product.powers.end() || out.size() >= most_monomials) {
        out.push_back(build(graph_, product));
      } else {
        flatten(build(graph_, product.without(inner->first)), inner->first, out);
      }
    }
  }

  Graph& graph_;
  bool squares_;
  std::set<Node> pinned_;
  std::map<Node, bool> wide_;
};

double cost_with_gradients(Node value) {
  std::vector<Node> leaves = reachable({value});
  std::erase_if(leaves, [](Node node) { return node->op != Op::Leaf || !node->has(Role::State); });
  std::vector<Node> roots = differentiate(sum(value->axes, value), leaves);
  roots.push_back(undamped(value));
  return cost_of(roots).time;
}

class Arranger {
 public:
  explicit Arranger(bool may_expand) : may_expand_(may_expand) {}

  Node arrange(Node node) {
    if (const auto found = done_.find(node); found != done_.end()) return found->second;
    if (node->op == Op::Sum) return done_[node] = cheapest_form(node);
    std::vector<Node> operands = node->operands;
    for (Node& operand : operands) operand = arrange(operand);
    return done_[node] = rebuild(node, operands);
  }

  bool expanded = false;

 private:
  Node cheapest_form(Node node) {
    const Node direct = form(node, false);
    if (!may_expand_ && !node->is_fixed()) return direct;
    const Node gram = form(node, true);
    const double saving = least_saving * (node->is_fixed() ? price::once : 1);
    if (gram == direct || cost_with_gradients(gram) + saving > cost_with_gradients(direct)) return direct;
    expanded = expanded || !node->is_fixed();
    return gram;
  }

  Node form(Node node, bool squares) {
    Graph& graph = node.graph();
    const Monomial whole{product_form(node[0]), summed_axes(node)};
    Expansion trial(graph, squares, {});
    Node total = graph.constant(0);
    for (const Monomial& monomial :
         Expansion(graph, squares, trial.computed_anyway(trial.expand(whole))).expand(whole)) {
      ProductForm product{.coefficient = monomial.product.coefficient};
      for (const auto& [base, exponent] : monomial.product.powers) product.times(arrange(base), exponent);
      total = total + contract(graph, monomial.over, product);
    }
    return total;
  }

  bool may_expand_;
  std::map<Node, Node> done_;
};

}  // namespace

Arranged arrange(Node root, bool may_expand_squares) {
  Arranger arranger(may_expand_squares);
  const Node value = arranger.arrange(rewrite(
      root, [](Node node) { return node->op == Op::Lookup ? sum({node->from}, node[0] * node[1]) : node; }));
  return {value, arranger.expanded};
}

}  // namespace famc
