#pragma once
// Positions along an axis.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace famc {

using Places = std::vector<std::size_t>;

inline Places all_places(std::size_t count) {
  Places places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

/// The places with the largest keys, largest first.
template <class Key>
Places largest(std::size_t count, std::size_t kept, Key key) {
  Places places = all_places(count);
  const auto end = places.begin() + static_cast<std::ptrdiff_t>(std::min(count, kept));
  std::ranges::partial_sort(places, end, {}, [&](std::size_t place) {
    const double value = key(place);
    return std::pair(std::isnan(value) ? HUGE_VAL : -value, place);
  });
  places.erase(end, places.end());
  return places;
}

}  // namespace famc
