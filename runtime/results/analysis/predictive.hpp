#pragma once

// Averages of a density, rather than of its log, over draws from a fitted guide.

#include <cstdint>
#include <vector>

#include "runtime/engine/device/posterior.hpp"
#include "runtime/results/analysis/held_out.hpp"

namespace famc {

/// What tells whether two models were scored on the same thing. None of it depends on the entries' order.
struct Scored {
  std::uint64_t entries = 0;   ///< a hash of their labels
  std::uint64_t measures = 0;  ///< the same, with whether each got a density, a mass or a mixture of both
  double projection = 0;       ///< of their values on a direction that the labels decide
  double squares = 0;          ///< of their values
};

struct Prediction {
  Scored scored;
  /// For each label of the data's first axis, in an order that the labels decide.
  std::vector<double> log_densities;
  std::vector<double> counts;
  double squared_error = 0;  ///< of the predictive mean, summed; NaN if a likelihood declares no mean
};

/// The log of the posterior mean of the density at each hidden entry. `data` is what the fit saw, so means,
/// spreads and size factors are those of training. A model that cannot be scored is a UserError.
Prediction predict_held_out(Model& model, const Dataset& data, const Posterior& posterior,
                            const HeldOut& held);

/// The log of the mean of joint density over guide density, at draws that are the same in every call.
double importance_weighted_bound(Model& model, const Dataset& data, const Posterior& posterior, int draws);

}  // namespace famc
