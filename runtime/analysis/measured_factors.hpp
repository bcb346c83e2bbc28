#pragma once

#include <string>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/analysis/factors.hpp"

namespace famc {

/// All that sorting and the notices need to know about one set of factors.
struct MeasuredFactors {
  FactorSet set;
  FactorTable table;
  /// For each factor, the sign of its largest loading in the view where it explains most.
  std::vector<float> signs;
  std::vector<double> correlations;  ///< of the scores, factors by factors
  /// For each of the table's views, the scores' correlations with library size; empty if it has none.
  std::vector<std::vector<double>> size_correlations;
};

/// Of each set that has variables on both sides, at their posterior means.
std::vector<MeasuredFactors> measure_factors(Model& model, const Dataset& data, const Posterior& posterior);

std::vector<std::string> notices_for(const Model& model, const MeasuredFactors& measured);

}  // namespace famc
