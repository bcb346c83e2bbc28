#pragma once

// Numbers that remember where the observed data in them is missing, and reductions that skip those entries.

#include <set>

#include "compiler/graph/graph.hpp"

namespace famc::language {

struct Masked {
  Node node;
  /// Each is 0 or 1. The value means something only where all are 1.
  std::set<Node> masks;
};

/// 1 where the value is present.
Node presence(const Masked& value);

/// The value where it is present and `filler` elsewhere, in the form that best keeps sparse data sparse.
Node fill_missing(const Masked& value, double filler);

Masked masked_sum(const Axes& over, const Masked& value);
/// 0 where no entry is present.
Masked masked_mean(const Axes& over, const Masked& value);
/// Divides by the number of entries present.
Masked masked_sd(const Axes& over, const Masked& value);

Masked masked_largest(const Axes& over, const Masked& value);
Masked masked_log_sum_exp(const Axes& over, const Masked& value);

Masked masked_cumsum(const Route& route, const Masked& value);
Masked masked_cumprod(const Route& route, const Masked& value);
/// It is missing after a missing entry.
Masked masked_lag(const Route& route, const Masked& value);

}  // namespace famc::language
