#pragma once
// Three ways to rank a network's edges that fit nothing, and that a model has to beat.

#include <array>
#include <vector>

#include "runtime/data/problem.hpp"

namespace famc {

/// The TF's number of known targets; the size of the gene's correlation with their signed mean; and the share
/// of known targets among the genes that it correlates with most.
inline constexpr std::array baseline_names = {"degree", "correlation", "vote"};

/// A score of each baseline, in the prior's order, from the network model's `expression` and prior. Only the
/// genes with a number in `wanted` are scored, and the rest are NaN. Empty unless `expression` is a matrix of
/// the genes.
std::vector<std::vector<double>> score_baselines(const Problem& problem, const std::vector<double>& wanted);

}  // namespace famc
