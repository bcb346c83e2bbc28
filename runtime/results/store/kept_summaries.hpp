#pragma once
// A summary that took long is kept beside its saved fit. One that is of another fit, or damaged, is made
// again, and where none can be written, it is made each time.

#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/results/store/saved_fit.hpp"

namespace famc {

std::optional<std::vector<float>> find_kept(const Query& query, const Request& request);

/// As `summarise_by_rows`, and reports its progress. A single request for one of the model's quantities is
/// kept, unless it is too large to be held whole. A network's `ranking_requests` are made and kept together.
void summarise_and_keep(Query& query, const std::vector<Request>& requests, const RowsSink& sink);

/// A network's `ranking_requests`, in the prior's order.
struct Ranking {
  std::vector<double> means;
  std::vector<double> sds;
  std::vector<double> supports;  ///< NaN if the model exports no `support`
};

Ranking rank_edges(const Result& result);

/// The mean of a network's `effect`, in the prior's order; NaN if it has none over the prior's axes.
std::vector<double> edge_effects(const Result& result);

}  // namespace famc
