#pragma once

// What a fit has to say about each sample and each feature, in the places where AnnData keeps such things.

#include "runtime/results/export/export.hpp"

namespace famc {

/// An entry of `obsm` or `varm`. One with names for its columns becomes a data frame.
struct MarginArray {
  std::string name;
  std::size_t width = 0;
  std::vector<float> values;
  std::vector<std::string> columns;
  Request request;  ///< for the values, if there are none: they are then summarised as they are written
  std::vector<float> scales;  ///< if there are any, each column is multiplied by its own
};

/// The samples or the features, with all that lies along them.
struct Margin {
  std::vector<std::string> labels;
  std::vector<Column> columns;
  std::vector<MarginArray> blocks;
  std::vector<Column> carried;  ///< of the features: those columns that the input had
};

/// The samples, then each view's features. Each also gets the inputs' columns, and the posterior means of the
/// other latents along it: all the vectors, and the matrices that the model itself declares, unless they are
/// as large as the data.
std::vector<Margin> gather_margins(const Exported& exported);

}  // namespace famc
