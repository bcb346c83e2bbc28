#pragma once

// The network that `network` arrives at, and the files that show it.

#include <vector>

#include "runtime/results/analysis/network_model.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/results/tables/table.hpp"

namespace famc {

/// All in the order of `means`.
struct InferredNetwork {
  EdgeMatrix means;
  std::vector<double> sds;
  std::vector<double> effects;  ///< NaN if the model exports no `effect`
  std::vector<double> prior;
  std::vector<double> supports;  ///< NaN if the model exports no `support`
};

InferredNetwork summarise_network(const Result& result);

/// Over the union of the genes and TFs, each edge's mean over the networks that have it. Its sd is that of
/// the mixture of their posteriors, so it grows where they disagree.
InferredNetwork consensus(const std::vector<InferredNetwork>& networks);

/// The best `top` edges, and the scores of all.
Table edge_table(const InferredNetwork& network, std::int64_t top);
std::string scores_tsv(const InferredNetwork& network);

}  // namespace famc
