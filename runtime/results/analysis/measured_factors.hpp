#pragma once

#include <string>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/results/analysis/factors.hpp"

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
  std::int64_t measured_samples = 0;  ///< set if they were a random part of the samples
  std::vector<std::string> twins;     ///< named factors of which the inputs say the same as of another
};

/// Keeps one product for each observation: the one in its mean, if there is a choice. Products with data for
/// a side are regressions, not factors.
std::vector<FactorSet> measurable_sets(const Model& model);

/// Of each measurable set, at its posterior means. Very many samples are measured on a random part of them.
std::vector<MeasuredFactors> measure_factors(Model& model, const Dataset& data, const Posterior& posterior);

std::string sampling_notice(std::int64_t measured_samples);
std::vector<std::string> notices_for(const Model& model, const MeasuredFactors& measured);

}  // namespace famc
