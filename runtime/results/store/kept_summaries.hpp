#pragma once
// A summary that took long is kept beside its saved fit. One that is of another fit, or damaged, is made
// again, and where none can be written, it is made each time.

#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/results/store/saved_fit.hpp"

namespace famc {

std::optional<std::vector<float>> find_kept(const Query& query, const Request& request);

/// As `summarise_by_rows`, and reports its progress. A single request for one of the model's quantities is
/// kept, unless it is too large to be held whole.
void summarise_and_keep(Query& query, const std::vector<Request>& requests, const RowsSink& sink);

/// The same of a network's export, in the prior's order; NaN unless it has the prior's axes.
std::vector<double> edge_summary(const Result& result, Statistic statistic, const std::string& name = "edge");

}  // namespace famc
