#pragma once

// The scores and loadings of a fit as labelled matrices, for exports and the report.

#include <span>
#include <string>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/engine/summaries/summarise.hpp"
#include "runtime/results/analysis/factors.hpp"

namespace famc {

/// One side of a factor product, with a row for each label and a column for each factor.
struct NamedSide {
  std::string name;  ///< of the export with this value; empty if there is none
  Axis axis = no_axis;
  std::span<const std::string> labels;
  Request mean;
  Request sd;
};

struct ViewMatrices {
  std::string name;  ///< as given to --data
  Support support = Support::Real;
  NamedSide loadings;
  std::vector<float> means;  ///< of the loadings
  std::vector<float> sds;
};

/// The scores may be too many to hold, so their user summarises them.
struct FactorMatrices {
  FactorSet set;
  FactorTable table;
  NamedSide scores;
  std::vector<ViewMatrices> views;
  std::vector<std::string> notices;
  std::int64_t measured_samples = 0;  ///< set if the table is of a random part of the samples
};

/// The result refers to `data`. It is empty for a model with no factor product. Sds that are shown need the
/// `response`.
std::vector<FactorMatrices> factor_matrices(
    Model& model, const Dataset& data, const Posterior& posterior,
    const std::function<std::shared_ptr<const Response>()>& response = {});

/// Some rows, which increase, of summaries that have the same two axes.
std::vector<std::vector<float>> summarise_rows(Model& model, const Dataset& data, const Posterior& posterior,
                                               const std::vector<Request>& requests,
                                               const std::vector<std::size_t>& rows);

}  // namespace famc
