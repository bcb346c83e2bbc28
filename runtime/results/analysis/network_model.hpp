#pragma once

// Any model that has the data `network[gene, tf]` and the export `edge` over the same axes.

#include <string>
#include <vector>

#include "runtime/data/problem.hpp"
#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/results/analysis/edges.hpp"

namespace famc {

bool is_network(const Model& model);

/// The prior network as it is bound. A model without these names is a UserError.
EdgeMatrix prior_of(const Problem& problem);
void replace_prior(Problem& problem, const std::vector<double>& values);

/// For the posterior mean or sd of an export, in the prior's order. Its value is null unless the export has
/// the prior's axes.
Request edge_request(const Model& model, Statistic statistic, const std::string& name = "edge");
/// The mean of `edge`, its sd and, if there is one, the mean of `support`. They share most of their work.
std::vector<Request> ranking_requests(const Model& model);
/// Those of `edge` that are asked for, in the prior's order.
std::vector<std::vector<double>> edge_summaries(const Problem& problem, const Posterior& posterior,
                                                const std::vector<Statistic>& statistics);

/// False if `edge` uses no variable that the data inform, so that no step ranks edges better than another.
bool edges_follow_fit(const Model& model);

}  // namespace famc
