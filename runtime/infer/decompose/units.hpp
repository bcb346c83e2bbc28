#pragma once

#include "compiler/structure/structure.hpp"

namespace famc {

/// What the model, from the data alone, multiplies each feature's factors by; else 1. Features are compared
/// in these units, so that one which the model has brought to scale does not outweigh the others.
inline Node feature_units(const Model& model, const FactorSet& set, const FactorView& view) {
  Node units = model.graph->constant(1);
  const std::optional<Separated> multiplier = multiplier_of(set, view);
  if (!multiplier || model.observations[view.observation].support != Support::Real) return units;
  for (const Node part : multiplicands(multiplier->along_columns)) {
    if (part->is_fixed() && !(part->axes & Axes(view.columns())).empty()) units = units * part;
  }
  return units;
}

}  // namespace famc
