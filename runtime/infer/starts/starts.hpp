#pragma once

#include <cstdint>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

struct Start {
  Posterior posterior;
  /// The indices in `Model::variables` of those set from the scores of a decomposition of the data.
  std::vector<int> informed;
  /// The objective may have several optima, and other attempts start elsewhere.
  bool is_one_of_many = false;
  /// Some free factors start from what may be noise, in which more samples might show something.
  bool has_doubtful_factors = false;
  int clear_factors = 0;  ///< the leading ones of the last set, which stand clear of the noise
};

/// Each variable at its `init`, or at a typical value under its prior.
Posterior start_from_priors(Model& model, const Dataset& data);

/// Where a fit begins: free factors from an SVD and varimax of the data, all else from `init` or the prior.
/// Attempt 0 is the plain start, and later ones rotate the factors otherwise.
Start make_start(Model& model, const Dataset& data, std::uint64_t seed, int attempt);

/// Factors of one set for what those of `fitted` leave unexplained. Nothing else in the result is of use.
Start start_from_residual(Model& model, const Dataset& data, std::uint64_t seed, const FactorSet& set,
                          const Posterior& fitted);

}  // namespace famc
