#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace famc {

/// The largest difference, over the largest of `exact` or 1.
template <class Ours, class Exact>
double worst_error(const std::vector<Ours>& ours, const std::vector<Exact>& exact) {
  if (ours.size() != exact.size()) return INFINITY;
  double scale = 1;
  double worst = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double wanted = exact[i];
    scale = std::max(scale, std::abs(wanted));
    worst = std::isfinite(ours[i]) ? std::max(worst, std::abs(ours[i] - wanted)) : INFINITY;
  }
  return worst / scale;
}

}  // namespace famc
