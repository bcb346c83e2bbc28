#pragma once

// Fitting any model that has the data `network[gene, tf]` and the export `edge` over the same axes.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/problem.hpp"
#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/infer/fit.hpp"
#include "runtime/results/analysis/edges.hpp"

namespace famc {

/// The prior network as it is bound. A model without these names is a UserError.
EdgeMatrix prior_of(const Problem& problem);
void replace_prior(Problem& problem, const std::vector<double>& values);

/// A request for the export `name` in the prior's order; nothing unless it has the prior's axes.
std::optional<Request> edge_request(const Model& model, const std::string& name, Statistic statistic);

/// The posterior mean or sd of `edge`.
std::vector<double> edge_summary(Problem& problem, const Posterior& posterior, Statistic statistic);

struct Stopping {
  /// Higher is better. If there is one, the best checkpoint is kept, and the fit ends once that is long past.
  std::function<double(const Posterior&)> criterion;
  std::optional<std::int64_t> last_step;  ///< the fit ends at its first checkpoint from here on
};

struct StoppedFit {
  Fit fit;
  bool early = false;  ///< it is a checkpoint, not the end that the optimiser came to
  double criterion = 0;
};

/// A fit that diverges with no checkpoint to fall back on throws a runtime_error.
StoppedFit fit_and_stop(Problem& problem, FitOptions options, const Stopping& stopping);

}  // namespace famc
