#pragma once

#include "compiler/graph/graph.hpp"

namespace famc {

struct Arranged {
  Node value;
  /// A square was multiplied out into Gram matrices. The resulting terms cancel one another, which costs
  /// precision in proportion to their size.
  bool expanded = false;
};

/// Rewrites every sum into the form that is cheapest to compute together with its gradients: sums move
/// inward past the factors that do not vary along them, and a predictor that nothing needs entry by entry
/// is never formed. Lookups become contractions with their labels. The result may hold `Damp` nodes.
Arranged arrange(Node root, bool may_expand_squares = true);

}  // namespace famc
