#pragma once

// The network that `famc network` arrives at, and the files that show it.

#include <filesystem>
#include <vector>

#include "runtime/results/analysis/network_fit.hpp"

namespace famc {

/// All in the order of `means`.
struct InferredNetwork {
  EdgeMatrix means;
  std::vector<double> sds;
  std::vector<double> effects;  ///< NaN if the model exports no `effect`
  std::vector<double> prior;
};

InferredNetwork summarise_network(Problem& problem, const Posterior& posterior);

/// Over the union of the genes and TFs, each edge's mean over the networks that have it. Its sd is that of
/// the mixture of their posteriors, so it grows where they disagree.
InferredNetwork consensus(const std::vector<InferredNetwork>& networks);

/// `edges.tsv` with the best `top` edges, and `scores.tsv` with all of them.
void write_edges(const std::filesystem::path& folder, const InferredNetwork& network, std::int64_t top);

/// `activity.tsv`, if the model exports a matrix of that name.
void write_activity(const std::filesystem::path& folder, Problem& problem, const Posterior& posterior);

}  // namespace famc
