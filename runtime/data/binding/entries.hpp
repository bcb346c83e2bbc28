#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/data/binding/bound.hpp"
#include "runtime/data/sparse_rows.hpp"

namespace famc {

inline std::span<const float> stored_values(const LabelledArray& array) {
  return array.sparse ? array.sparse->values : array.dense;
}

/// No logarithm of a measurement is larger.
inline constexpr float largest_log = 40;

inline constexpr auto has_fraction = [](float value) {
  // Adding 2^23 rounds to a whole number, and from there on every float is one. It is faster than floor.
  constexpr float shift = 8388608;
  return value < shift && (value + shift) - shift != value;
};

template <class Predicate>
std::int64_t count_values(std::span<const float> values, Predicate holds) {
  // In blocks of a fixed length, which compilers vectorise without being pressed.
  constexpr std::size_t block = 256;
  const std::size_t blocks = values.size() / block;
  std::int64_t count =
      std::count_if(values.begin() + static_cast<std::ptrdiff_t>(blocks * block), values.end(), holds);
#pragma omp parallel for reduction(+ : count) if (values.size() > parallel_threshold)
  for (std::size_t i = 0; i < blocks; ++i) {
    int in_block = 0;
    for (std::size_t j = 0; j < block; ++j) in_block += static_cast<int>(holds(values[(i * block) + j]));
    count += in_block;
  }
  return count;
}

/// Calls `visit(position, value)` for each stored entry that satisfies `wanted` and has a place on every
/// axis. `position` is in the file's dimensions.
template <class Predicate, class Visitor>
void visit_kept_entries(const BoundInput& bound, Predicate wanted, Visitor visit) {
  const LabelledArray& array = bound.array;
  const std::span<const float> values = stored_values(array);
  if (count_values(values, wanted) == 0) return;
  std::vector<std::size_t> position(bound.places.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!wanted(values[i])) continue;
    if (array.sparse) {
      while (array.sparse->offsets[position[0] + 1] <= static_cast<std::int64_t>(i)) ++position[0];
      position[1] = array.sparse->columns[i];
    } else {
      for (std::size_t rest = i, side = position.size(); side-- > 0; rest /= bound.places[side].size()) {
        position[side] = rest % bound.places[side].size();
      }
    }
    bool kept = true;
    for (std::size_t side = 0; side < position.size(); ++side)
      kept = kept && bound.places[side][position[side]] >= 0;
    if (kept) visit(std::span<const std::size_t>(position), values[i]);
  }
}

/// As in `row 's1' (line 2), column 'TP53'`.
std::string describe_position(const LabelledArray& array, std::span<const std::size_t> position);

}  // namespace famc
