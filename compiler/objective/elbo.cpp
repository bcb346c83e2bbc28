#include "compiler/objective/elbo.hpp"

#include "compiler/algebra/arrange.hpp"

namespace famc {
namespace {

/// Of the map from the unconstrained scale to the variable's own.
Node log_jacobian(const Variable& variable) {
  if (variable.support == Support::Positive) return variable.base;
  if (variable.support == Support::Unit) return -softplus(variable.base) - softplus(-variable.base);
  return variable.base.graph().constant(0);
}

}  // namespace

std::vector<Term> elbo_terms(const Model& model, const Guides& guides, const std::map<Node, Node>& data,
                             const ElboForm& form) {
  std::vector<Term> terms;
  const Node zero = model.graph->constant(0);
  const auto add = [&](Term term, const std::vector<Axis>& axes, Node log_density, Node entropy,
                       Node weight) {
    Estimate estimate = guides.estimate(substitute(log_density, data), {Moment::Mean}, form.draws);
    const Node entries = (estimate.moments[0] + entropy) * substitute(weight, data);
    const Arranged arranged = arrange(sum(Axes(axes), entries), form.may_expand_squares);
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
        zero + 1);
  }
  for (const Observation& observation : model.observations) {
    add({"the likelihood of " + observation.name, observation.place}, observation.axes,
        observation.log_density, zero,
        form.weighted && observation.weight ? observation.seen * observation.weight : observation.seen);
  }
  for (const Target& target : model.targets) add({"a target", target.place}, {}, target.term, zero, zero + 1);
  return terms;
}

}  // namespace famc
