#pragma once

#include "compiler/model/guide_parts.hpp"

namespace famc {

/// One variable's guide, each part row-major over its axes.
using GuideValues = ByPart<std::vector<float>>;

/// For each of the model's variables.
using Posterior = std::vector<GuideValues>;

/// Calls `visit(leaf, entries)` for each part of each guide.
template <class Leaves, class Visit>
void for_each_part(const Leaves& guides, const Posterior& posterior, Visit visit) {
  for (std::size_t i = 0; i < posterior.size(); ++i) {
    for (std::size_t part = 0; part < part_names.size(); ++part) {
      if (guides[i][part]) visit(guides[i][part], posterior[i][part]);
    }
  }
}

}  // namespace famc
