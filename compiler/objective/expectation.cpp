#include "compiler/objective/expectation.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/algebra/forms.hpp"
#include "compiler/algebra/simplify.hpp"
#include "compiler/objective/dependence.hpp"
#include "compiler/structure/structure.hpp"

namespace famc {
namespace {

/// Multiplying out sums that share latents can grow exponentially; past this, drawing is better.
constexpr int most_expansions = 64;
constexpr int highest_moment = 8;
/// Keeps mean / sd finite for a quantity with no spread.
constexpr double least_variance = 1e-30;

Node normal_density(Node x) { return exp(-0.5 * pow(x, 2)) / std::sqrt(2 * std::numbers::pi); }

/// Each rule returns its closed form or throws an `Obstacle`.
class Integrator {
 public:
  Integrator(Graph& graph, const LeafMoments& leaves, const Quadrature& quadrature)
      : graph_(graph), leaves_(leaves), quadrature_(quadrature) {}

  Node mean(Node node) {
    if (!node->is_random()) return node;
    if (!means_.contains(node)) means_.emplace(node, new_mean(node));
    return means_.at(node);
  }

  Node variance(Node node) {
    if (!node->is_random()) return graph_.constant(0);
    if (!variances_.contains(node)) variances_.emplace(node, new_variance(node));
    return variances_.at(node);
  }

 private:
  static bool chooses_by_data(Node node) { return node->op == Op::Where && !node[0]->is_random(); }

  Node new_mean(Node node) {
    if (is_view(node)) return view_like(node, mean(node[0]));
    if (chooses_by_data(node)) return where(node[0], mean(node[1]), mean(node[2]));
    switch (node->op) {
      case Op::Leaf: return leaves_.at(node).mean;
      case Op::Add: return mean(node[0]) + mean(node[1]);
      case Op::Sum: return sum(summed_axes(node), mean(node[0]));
      case Op::Cumsum:
      case Op::Lag: return rebuild(node, {mean(node[0]), node[1], node[2]});
      case Op::Mul:
      case Op::Pow:
      case Op::Exp: return mean_of_product(product_form(node));
      case Op::Expm1: return mean(exp(node[0])) - 1;
      case Op::Abs: return 2 * mean_of_relu(node[0], node) - mean(node[0]);
      case Op::Max: return mean(node[1]) + mean_of_relu(node[0] - node[1], node);
      case Op::Min: return mean(node[0]) - mean_of_relu(node[0] - node[1], node);
      case Op::Less:
      case Op::LessEqual: {
        const Moments gap = gaussian(node[1] - node[0], node);
        return apply(Op::NormalCdf, {gap.mean / sqrt(gap.variance + least_variance)});
      }
      case Op::Sin:
      case Op::Cos: {
        const Moments x = gaussian(node[0], node);
        return apply(node->op, {x.mean}) * exp(-0.5 * x.variance);
      }
      default: return integrate(node, Moment::Mean);
    }
  }

  Node new_variance(Node node) {
    if (is_view(node)) return view_like(node, variance(node[0]));
    if (chooses_by_data(node)) return where(node[0], variance(node[1]), variance(node[2]));
    switch (node->op) {
      case Op::Leaf: return leaves_.at(node).variance;
      case Op::Add: return variance_of_terms(linear_form(node));
      case Op::Sum: return variance_of_sum(node);
      case Op::Cumsum: require_independence(node); [[fallthrough]];
      case Op::Lag: return rebuild(node, {variance(node[0]), node[1], node[2]});
      case Op::Mul:
      case Op::Pow:
      case Op::Exp: return variance_of_product(product_form(node));
      case Op::Less:
      case Op::LessEqual: return mean(node) * (1 - mean(node));
      default: return integrate(node, Moment::Variance);
    }
  }

  Moments gaussian(Node node, Node cause) {
    if (auto leaves = non_gaussian_leaves(node); !leaves.empty()) throw Obstacle{std::move(leaves), cause};
    const Node collected = build(graph_, linear_form(node));
    return {mean(collected), variance(collected)};
  }

  Node mean_of_relu(Node node, Node cause) {
    const Moments x = gaussian(node, cause);
    const Node sd = x.variance->op == Op::Exp ? build(graph_, ProductForm().times(x.variance, 0.5))
                                              : sqrt(x.variance + least_variance);
    return x.mean * apply(Op::NormalCdf, {x.mean / sd}) + sd * normal_density(x.mean / sd);
  }

  /// The one Normal quantity that `node` is a function of; null if there is none, or the function jumps or
  /// oscillates.
  Node quadrature_argument(Node node) {
    const auto is_rough = [&](Node below) {
      const bool has_corner = below->op == Op::Min || below->op == Op::Max || below->op == Op::Abs;
      return below->is_random() &&
             ((below->op >= Op::Less && below->op <= Op::NotEqual) || below->op == Op::Sin ||
              below->op == Op::Cos || (has_corner && quadrature_.allows));
    };
    if (quadrature_.points == 0 || std::ranges::any_of(reachable({node}), is_rough)) return {};
    Node argument = node;
    while (!non_gaussian_leaves(argument).empty() && is_elementwise(argument->op)) {
      argument = *std::ranges::find_if(argument->operands, [](Node operand) { return operand->is_random(); });
    }
    const bool alone = non_gaussian_leaves(argument).empty() &&
                       !substitute(node, {{argument, graph_.constant(1)}})->is_random();
    return alone && (!quadrature_.allows || quadrature_.allows(node)) ? argument : Node();
  }

  Node integrate(Node node, Moment moment) {
    const Node argument = quadrature_argument(node);
    if (!argument) throw Obstacle{random_leaves(node), node};
    const Moments x = gaussian(argument, node);
    if (grid_ == no_axis) grid_ = graph_.add_axis("point", quadrature_.points);
    const Node point = (graph_.position(grid_) - 0.5 * (quadrature_.points - 1)) * quadrature_.step;
    const Node weight = normal_density(point) * quadrature_.step;
    const Node values = substitute(node, {{argument, x.mean + sqrt(x.variance) * point}});
    const Node average = sum({grid_}, weight * values);
    return moment == Moment::Mean ? average : sum({grid_}, weight * pow(values - average, 2));
  }

  /// The factors that are not random, and the independent groups of those that are.
  static std::pair<ProductForm, std::vector<ProductForm>> separate(const ProductForm& product) {
    ProductForm certain{.coefficient = product.coefficient};
    std::vector<Node> random;
    for (const auto& factor : product.powers) {
      if (factor.first->is_random()) {
        random.push_back(factor.first);
      } else {
        certain.powers.insert(factor);
      }
    }
    std::vector<ProductForm> groups;
    for (const std::vector<Node>& bases : independent_groups(random)) {
      ProductForm& group = groups.emplace_back();
      for (const Node base : bases) group.powers[base] = product.powers.at(base);
    }
    return {certain, groups};
  }

  Node mean_of_product(const ProductForm& product) {
    auto [result, groups] = separate(product);
    for (const ProductForm& group : groups) {
      const auto& [base, exponent] = *group.powers.begin();
      result.times(group.powers.size() == 1 ? mean_of_power(base, exponent) : mean_of_entangled(group));
    }
    return build(graph_, result);
  }

  Node mean_of_power(Node base, double exponent) {
    const auto raised = [&](Node node) { return mean_of_product(ProductForm().times(node, exponent)); };
    if (base->op == Op::Exp) {
      const Moments x = gaussian(base[0], base);
      return exp(exponent * x.mean + 0.5 * exponent * exponent * x.variance);
    }
    if (is_view(base)) return view_like(base, raised(base[0]));
    if (chooses_by_data(base)) return where(base[0], raised(base[1]), raised(base[2]));
    const bool unsplit = base->op == Op::Mul || base->op == Op::Pow;
    if (exponent == 1 && !unsplit) return mean(base);
    if (exponent == 2 && base->op == Op::Abs) return raised(base[0]);
    if (exponent == 2 && !unsplit) return pow(mean(base), 2) + variance(base);
    if (exponent < 2 || exponent > highest_moment || exponent != std::floor(exponent))
      return integrate(pow(base, exponent), Moment::Mean);
    const Moments x = gaussian(base, pow(base, exponent));
    Node lower = graph_.constant(1);
    Node moment = x.mean;
    for (int order = 1; order < static_cast<int>(exponent); ++order) {
      lower = std::exchange(moment, x.mean * moment + order * x.variance * lower);
    }
    return moment;
  }

  /// Factors that share a latent may come apart once a sum among them is multiplied out.
  Node mean_of_entangled(const ProductForm& product) {
    for (const auto& [base, exponent] : product.powers) {
      if (base->op != Op::Add || (exponent != 1 && exponent != 2) || ++expansions_ > most_expansions)
        continue;
      const ProductForm rest = ProductForm(product).times(base, -1);
      const LinearForm form = linear_form(base);
      Node total = form.constant == 0 ? graph_.constant(0) : form.constant * mean_of_product(rest);
      for (const auto& [term, weight] : form.terms)
        total = total + weight * mean_of_product(ProductForm(rest).times(term));
      return total;
    }
    std::set<Node> seen;
    Obstacle obstacle{.cause = build(graph_, product)};
    if (quadrature_.points > 0) return integrate(obstacle.cause, Moment::Mean);
    for (const auto& [base, exponent] : product.powers) {
      for (const Node leaf : random_leaves(base)) {
        if (!seen.insert(leaf).second) obstacle.leaves.insert(leaf);
      }
    }
    throw obstacle;
  }

  Node variance_of_terms(const LinearForm& form) {
    std::vector<Node> terms;
    for (const auto& [term, weight] : form.terms) {
      if (term->is_random()) terms.push_back(weight * term);
    }
    Node total = graph_.constant(0);
    for (const std::vector<Node>& group : independent_groups(terms)) {
      for (std::size_t i = 0; i < group.size(); ++i) {
        total = total + variance(group[i]);
        for (std::size_t j = 0; j < i; ++j) {
          if (independent_groups({group[i], group[j]}).size() == 2) continue;
          total = total + 2 * covariance(group[i], group[j]);
        }
      }
    }
    return total;
  }

  Node covariance(Node a, Node b) {
    if (is_scaled(a)) return a[0] * covariance(a[1], b);
    if (is_scaled(b)) return b[0] * covariance(a, b[1]);
    if (a->op != Op::Lookup || b->op != Op::Lookup || a[0] != b[0] || a->from != b->from)
      return mean(a * b) - mean(a) * mean(b);
    // Two lookups of independent entries vary together only where they pick the same one.
    require_independence(a);
    return sum({a->from}, a[1] * b[1] * variance(a[0]));
  }

  static Moments product_of(const Moments& a, const Moments& b) {
    return {a.mean * b.mean, (pow(a.mean, 2) + a.variance) * b.variance + a.variance * pow(b.mean, 2)};
  }

  Node variance_of_product(const ProductForm& product) {
    const auto [certain, groups] = separate(product);
    // Factors with the same axes are joined first, so that each term is a product of few narrow parts.
    std::map<Axes, Moments> sides;
    for (const ProductForm& group : groups) {
      const Node factor = build(graph_, group);
      const Moments moments{mean_of_product(group), variance_of_group(group)};
      const auto [side, is_new] = sides.try_emplace(factor->axes, moments);
      if (!is_new) side->second = product_of(side->second, moments);
    }
    if (sides.empty()) return graph_.constant(0);
    Moments total = sides.begin()->second;
    for (auto side = std::next(sides.begin()); side != sides.end(); ++side)
      total = product_of(total, side->second);
    return build(graph_, ProductForm(certain).times(certain).times(total.variance));
  }

  Node variance_of_group(const ProductForm& group) {
    const auto& [base, exponent] = *group.powers.begin();
    if (group.powers.size() == 1 && base->op == Op::Exp) {
      return pow(mean_of_power(base, exponent), 2) *
             apply(Op::Expm1, {exponent * exponent * variance(base[0])});
    }
    if (group.powers.size() == 1 && exponent == 1 && base->op != Op::Mul && base->op != Op::Pow)
      return variance(base);
    // The difference of moments cancels where the spread is small, so it is the last resort.
    if (group.powers.size() == 1 && exponent == 2 && non_gaussian_leaves(base).empty()) {
      return (4 * pow(mean(base), 2) + 2 * variance(base)) * variance(base);
    }
    if (quadrature_argument(build(graph_, group))) return integrate(build(graph_, group), Moment::Variance);
    return mean_of_product(ProductForm(group).times(group)) - pow(mean_of_product(group), 2);
  }

  /// Of the entries that a running sum adds up, or a lookup picks from.
  void require_independence(Node node) const {
    std::set<Node> tied = leaves_shared_along(node[0], node->from);
    for (const Node leaf : random_leaves(node[0])) {
      const Axis joint = leaves_.at(leaf).joint;
      if (joint != no_axis && graph_.original(joint) == graph_.original(node->from)) tied.insert(leaf);
    }
    if (!tied.empty()) throw Obstacle{std::move(tied), node};
  }

  /// Variances add along an axis only if no entry of a latent occurs at two positions on it.
  Node variance_of_sum(Node node) {
    const Axes over = summed_axes(node);
    ProductForm inside = product_form(node[0]);
    ProductForm outside;
    std::erase_if(inside.powers, [&](const auto& factor) {
      const bool invariant = factor.first->is_random() && (factor.first->axes & over).empty();
      if (invariant) outside.powers.insert(factor);
      return invariant;
    });
    if (!outside.powers.empty()) return variance_of_product(outside.times(sum(over, build(graph_, inside))));
    for (const Axis axis : over) {
      if (auto leaves = leaves_shared_along(node[0], axis); !leaves.empty())
        throw Obstacle{std::move(leaves), node};
    }
    for (const Node leaf : random_leaves(node[0])) {
      const Axis joint = leaves_.at(leaf).joint;
      if (joint != no_axis && graph_.originals(over).contains(graph_.original(joint)))
        return variance_along_joint(node, leaf);
    }
    return sum(over, variance(node[0]));
  }

  /// The leaf is its mean plus independent parts of mean zero, each of which adds a variance of its own.
  Node variance_along_joint(Node node, Node leaf) {
    const Moments& x = leaves_.at(leaf);
    const Node coefficient = linear_coefficient(node[0], leaf);
    if (!coefficient || !summed_axes(node).has(x.joint)) throw Obstacle{{leaf}, node};
    const Node at_mean = variance(simplify(sum(summed_axes(node), substitute(node[0], {{leaf, x.mean}}))));
    const Node reach = mean(simplify(pow(sum({x.joint}, x.mixing * coefficient), 2)));
    return at_mean + sum((summed_axes(node) | x.mixing->axes) - Axes{x.joint}, x.mixed_variance * reach);
  }

  Graph& graph_;
  const LeafMoments& leaves_;
  const Quadrature& quadrature_;
  Axis grid_ = no_axis;
  int expansions_ = 0;
  std::map<Node, Node> means_;
  std::map<Node, Node> variances_;
};

}  // namespace

std::variant<Node, Obstacle> expectation(Node value, Moment moment, const LeafMoments& leaves,
                                         const Quadrature& quadrature) {
  // An entry of a latent is independent of the one before it, so that one can stand as a latent of its own.
  Graph& graph = value.graph();
  LeafMoments moments = leaves;
  std::map<Node, Node> stand_ins;
  for (const Node node : reachable({value})) {
    if (node->op != Op::Lag ||
        !lag_is_independent(moment == Moment::Mean ? addends(value) : std::vector{value}, node) ||
        leaves.at(node[0]).joint != no_axis)
      continue;
    const Moments& x = leaves.at(node[0]);
    stand_ins[node] =
        graph.add_tensor({"lag(" + tensor_of(node[0]).name + ")", Role::Latent, node->axes.list()});
    moments[stand_ins[node]] = {rebuild(node, {x.mean, node[1], node[2]}),
                                rebuild(node, {x.variance, node[1], node[2]})};
  }
  if (!stand_ins.empty()) value = substitute(value, stand_ins);
  Integrator integrator(graph, moments, quadrature);
  try {
    return moment == Moment::Mean ? integrator.mean(value) : integrator.variance(value);
  } catch (Obstacle& obstacle) {
    for (const auto& [lagged, leaf] : stand_ins) {
      if (obstacle.leaves.erase(leaf) > 0) obstacle.leaves.insert(lagged[0]);
    }
    return obstacle;
  }
}

}  // namespace famc
