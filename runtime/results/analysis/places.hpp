#pragma once
// Positions along an axis.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <unordered_map>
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

/// Each label's place among the known ones, or -1.
inline std::vector<std::int32_t> places_among(std::span<const std::string> labels,
                                              std::span<const std::string> known) {
  std::unordered_map<std::string_view, std::int32_t> index;
  for (std::int32_t place = 0; const std::string& label : known) index.emplace(label, place++);
  std::vector<std::int32_t> places;
  for (const std::string& label : labels) places.push_back(index.contains(label) ? index[label] : -1);
  return places;
}

}  // namespace famc
