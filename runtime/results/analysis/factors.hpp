#pragma once

// What a user reads about the factors of a fit.

#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

/// Shares of the variance about each feature's mean in each group, as fractions. A poor fit can be negative.
struct VarianceExplained {
  double total = 0;
  std::vector<double> per_factor;  ///< each factor alone, so they need not add up to the total
};

struct ViewSummary {
  std::string name;  ///< of the observation
  /// The data are counts, or the factors act through a link, so the shares are those of the transformed data,
  /// with a fitted slope for each feature in place of the link.
  bool approximate = false;
  VarianceExplained overall;
  std::vector<std::string> groups;           ///< empty if the likelihood groups no rows
  std::vector<VarianceExplained> per_group;  ///< for each of `groups`
};

/// The factors of one matrix of scores.
struct FactorTable {
  std::string axis;                  ///< the name of the factor axis
  std::vector<std::string> factors;  ///< its labels
  bool labelled = false;             ///< the labels come from the data, so the factors stay as they are
  std::vector<bool> active;          ///< for each factor; all may be false
  std::vector<ViewSummary> views;
};

struct FactorSummary {
  std::vector<FactorTable> tables;   ///< empty for a model with no factor product
  std::vector<std::string> notices;  ///< one sentence each
};

/// Describes the factors as they stand.
FactorSummary summarise_factors(Model& model, const Dataset& data, const Posterior& posterior);

/// Sorts free factors by variance explained and fixes their signs, where the model is symmetric under that,
/// and describes the result. The optimiser's state does not follow: resume from the posterior as it was.
FactorSummary arrange_factors(Model& model, const Dataset& data, Posterior& posterior);

/// A few lines for a terminal, notices included, each ending in a newline; empty if there are no tables.
std::string describe(const FactorSummary& summary);

}  // namespace famc
