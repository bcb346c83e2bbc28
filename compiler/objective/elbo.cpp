#include "compiler/objective/elbo.hpp"

#include "compiler/algebra/arrange.hpp"
#include "compiler/batching/totals.hpp"

namespace famc {
namespace {

/// A mask multiplies, so that sums still factorise, and 0 times infinity is NaN. This zeroes the functions of
/// data that may be infinite, such as log(x), wherever no entry that they reach is present.
Node finite_where_absent(Node node, Node seen, const Axes& axes, std::map<Node, Node>& done) {
  if (!node->partial || node->vanishes() || seen->op == Op::Constant) return node;
  if (const auto found = done.find(node); found != done.end()) return found->second;
  if (node->is_fixed()) {
    if (!(node->axes & axes).empty())
      return done[node] = where(non_zero(sum(seen->axes - node->axes, seen)), node, 0);
    return node;
  }
  if (!is_elementwise(node->op) && (node->op != Op::Sum || !(summed_axes(node) & axes).empty())) return node;
  std::vector<Node> operands = node->operands;
  for (Node& operand : operands) operand = finite_where_absent(operand, seen, axes, done);
  return done[node] = rebuild(node, operands);
}

}  // namespace

std::vector<Term> elbo_terms(const Model& model, const Guides& guides, const std::map<Node, Node>& data,
                             const ElboForm& form) {
  std::vector<Term> terms;
  const Node zero = model.graph->constant(0);
  const auto add = [&](Term term, const std::vector<Axis>& axes, Node log_density, Node entropy,
                       Node weight) {
    log_density = substitute(log_density, data);
    Estimate estimate = guides.estimate(log_density, {Moment::Mean}, form.draws, form.quadrature);
    if (!estimate.drawn.empty()) estimate = guides.estimate(log_density, {Moment::Mean}, form.draws);
    std::map<Node, Node> cleaned;
    weight = substitute(weight, data);
    const Node entries =
        (finite_where_absent(estimate.moments[0], weight, Axes(axes), cleaned) + entropy) * weight;
    // Even entries that are the same for all samples are weighted, so that no sum becomes a block's length.
    const bool is_weighted = form.sample_weights && Axes(axes).covers(form.sample_weights->axes);
    const Arranged arranged = arrange(sum(Axes(axes), is_weighted ? form.sample_weights * entries : entries),
                                      form.may_expand_squares);
    term.value = arranged.value;
    term.expanded = arranged.expanded;
    term.drawn = std::move(estimate.drawn);
    term.causes = std::move(estimate.causes);
    terms.push_back(std::move(term));
  };
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const Variable& variable = model.variables[i];
    if (!variable.log_prior) continue;
    // A point estimate is the mode on the variable's own scale.
    const bool spread = variable.guide != Guide::Point;
    add({"the prior of " + variable.name, variable.place, true}, variable.axes,
        variable.log_prior + (spread ? log_jacobian(variable) : zero), spread ? guides.entropy(i) : zero,
        form.prior_weights.contains(i) ? form.prior_weights.at(i) : zero + 1);
  }
  for (const Observation& observation : model.observations) {
    add({"the likelihood of " + observation.name, observation.place}, observation.axes,
        observation.log_density, zero,
        form.weighted && observation.weight ? observation.seen * observation.weight : observation.seen);
  }
  for (const Target& target : model.targets) {
    add({"a target", target.place}, {},
        form.sample_weights ? weigh_sums(target.term, form.sample_weights) : target.term, zero, zero + 1);
  }
  return terms;
}

}  // namespace famc
