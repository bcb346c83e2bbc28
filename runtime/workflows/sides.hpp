#pragma once
// What an export to h5ad holds about the samples and the features, for a caller whose AnnData is in memory.

#include "runtime/workflows/famc.hpp"

namespace famc {

/// It has a row for each label of its side.
struct SideArray {
  std::string name;
  std::size_t width = 0;             ///< 0 for a column of `obs` or `var`
  std::vector<std::string> columns;  ///< if they have names
  std::vector<float> values;
};

struct FittedSide {
  std::string view;  ///< empty for the samples
  std::vector<std::string> labels;
  std::vector<std::string> former_labels;  ///< if the fit renamed them
  std::vector<SideArray> arrays;

  /// For each name its row, or -1. Empty if they are names of another kind. A UserError if repeats leave it
  /// open.
  std::vector<std::int32_t> rows_for(const std::vector<std::string>& names) const;
};

/// Of the first set of factors: the samples, then each view's features.
std::vector<FittedSide> fitted_sides(const Result& result, const Context& context = {});

/// The posterior means of those factors, whatever the model calls them.
Labelled factor_values(const Result& result, const Context& context = {});

}  // namespace famc
