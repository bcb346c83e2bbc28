#pragma once

// The scores and loadings of a fit as labelled matrices, for exports and the report.

#include <span>
#include <string>
#include <vector>

#include "runtime/analysis/factors.hpp"
#include "runtime/decompose/observed.hpp"

namespace famc {

/// One side of a factor product, with a row for each label and a column for each factor.
struct Estimates {
  std::string name;  ///< of the export with this value; empty if there is none
  Axis axis = no_axis;
  std::span<const std::string> labels;
  std::vector<float> mean;
  std::vector<float> sd;
};

struct ViewMatrices {
  std::string name;  ///< as given to --data
  Support support = Support::Real;
  Observed observed;
  Estimates loadings;
};

struct FactorMatrices {
  FactorSet set;
  FactorTable table;
  Estimates scores;
  std::vector<ViewMatrices> views;
  std::vector<std::string> notices;
};

/// The result refers to `data`. It is empty for a model with no factor product.
std::vector<FactorMatrices> factor_matrices(Model& model, const Dataset& data, const Posterior& posterior);

/// One row of the data, with NaN where it is missing.
void read_row(const Observed& observed, std::int64_t row, std::span<float> values);

}  // namespace famc
