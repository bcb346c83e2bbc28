#pragma once
// Which features a factor is made of.

#include "runtime/results/analysis/factor_matrices.hpp"
#include "runtime/results/tables/table.hpp"

namespace famc {

/// A view's features by its factors.
struct Weights {
  std::vector<float> means;
  std::vector<float> sds;
  /// Empty for plain loadings. If scores and loadings are both non-negative, the largest loadings of every
  /// factor are merely the most abundant features. A weight is then the share of its feature that the factor
  /// makes, drawn towards these, the factors' shares of the whole view, as far as the feature is rare.
  std::vector<double> overall_shares;
};

/// For each view.
std::vector<Weights> weights_of(Model& model, const Dataset& data, const Posterior& posterior,
                                const FactorMatrices& factors);

/// The places of the `count` features that weigh most in one of `width` factors, the heaviest first.
std::vector<std::size_t> heaviest(const Weights& weights, std::size_t factor, std::size_t width,
                                  std::size_t count);

struct TopFeature {
  std::string factor;
  std::string view;
  std::string feature;
  float weight = 0;
  float sd = 0;  ///< NaN if it has none
};

struct TopFeatures {
  std::vector<TopFeature> features;  ///< by factor and view, the heaviest first
  Table table() const;
};

}  // namespace famc
