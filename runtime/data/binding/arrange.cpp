#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/data/sparse_rows.hpp"

namespace famc {
namespace {

using Sizes = std::vector<std::size_t>;

constexpr auto is_nan = [](float value) { return std::isnan(value); };

double volume(const Sizes& sizes) {
  double product = 1;
  for (const std::size_t size : sizes) product *= static_cast<double>(size);
  return product;
}

std::size_t count_kept(const Places& places) {
  return std::ranges::count_if(places, [](std::int32_t place) { return place >= 0; });
}

bool stays_put(const Places& places, std::size_t size) {
  return places.size() == size && count_kept(places) == size && std::ranges::is_sorted(places);
}

void scatter(const float* from, float* to, std::span<const Places> places,
             std::span<const std::size_t> sizes) {
  std::size_t from_stride = 1;
  std::size_t to_stride = 1;
  for (std::size_t side = 1; side < sizes.size(); ++side) {
    from_stride *= places[side].size();
    to_stride *= sizes[side];
  }
  for (std::size_t i = 0; i < places[0].size(); ++i) {
    const std::int32_t place = places[0][i];
    if (place < 0) continue;
    if (sizes.size() == 1) {
      to[place] = from[i];
    } else {
      scatter(from + (i * from_stride), to + (place * to_stride), places.subspan(1), sizes.subspan(1));
    }
  }
}

Entries<float> place_dense(Entries<float> values, const std::vector<Places>& places, const Sizes& sizes,
                           float lacking) {
  if (std::ranges::equal(places, sizes, stays_put)) return values;
  std::vector<float> placed = allocate(volume(sizes), lacking);
  scatter(values.data(), placed.data(), places, sizes);
  return placed;
}

SparseRows place_sparse(SparseRows matrix, const std::vector<Places>& places, const Sizes& sizes) {
  if (!stays_put(places[1], sizes[1])) move_columns(matrix, places[1]);
  if (stays_put(places[0], sizes[0])) return matrix;
  std::vector<std::int64_t> row_at(sizes[0], -1);
  for (std::size_t row = 0; row < places[0].size(); ++row) {
    if (places[0][row] >= 0) row_at[places[0][row]] = static_cast<std::int64_t>(row);
  }
  return pick_rows(matrix, row_at);
}

/// A label is present if the file has it and not all of its entries there are missing.
Missing find_missing(const BoundInput& bound, const Sizes& sizes, bool has_nan) {
  // A default fills what observed data do not list, but their NAs stay missing.
  const bool lacking_is_missing = !bound.fallback();
  const std::size_t rank = sizes.size();
  Sizes known = sizes;
  std::vector<std::vector<std::int64_t>> gaps;
  for (std::size_t side = 0; side < rank; ++side) {
    gaps.emplace_back(sizes[side]);
    if (lacking_is_missing) known[side] = count_kept(bound.places[side]);
  }
  if (has_nan)
    visit_kept_entries(bound, is_nan, [&](auto position, float) {
      for (std::size_t side = 0; side < rank; ++side) ++gaps[side][bound.places[side][position[side]]];
    });

  Missing missing;
  for (std::size_t side = 0; side < rank; ++side) {
    const double slice = volume(known) / static_cast<double>(known[side]);
    auto& present = missing.present.emplace_back(sizes[side], lacking_is_missing ? 0 : 1);
    for (const std::int32_t place : bound.places[side]) {
      if (place >= 0) present[place] = static_cast<double>(gaps[side][place]) < slice ? 1 : 0;
    }
  }
  if (has_nan)
    visit_kept_entries(bound, is_nan, [&](auto position, float) {
      std::size_t hole = 0;
      for (std::size_t side = 0; side < rank; ++side) {
        const std::int32_t place = bound.places[side][position[side]];
        if (missing.present[side][place] == 0) return;
        hole = (hole * sizes[side]) + place;
      }
      missing.holes.push_back(static_cast<std::int64_t>(hole));
    });
  if (!std::ranges::is_sorted(missing.holes)) std::ranges::sort(missing.holes);
  drop_whole_axes(missing);
  return missing;
}

void choose_storage(Array& array, const Sizes& sizes) {
  if (sizes.size() != 2) return;
  const auto non_zeros =
      static_cast<double>(array.sparse ? std::ssize(array.sparse->values)
                                       : count_values(array.dense, [](float x) { return x != 0; }));
  if (prefers_sparse(volume(sizes), non_zeros) == array.sparse.has_value()) return;
  if (array.sparse) {
    array.dense = to_dense(*array.sparse, sizes[1]);
    array.sparse.reset();
    return;
  }
  SparseRows& sparse = array.sparse.emplace();
  reserve_large(sparse.columns.own(), non_zeros);
  reserve_large(sparse.values.own(), non_zeros);
  append_rows(sparse, std::exchange(array.dense, {}), sizes[1]);
}

}  // namespace

void drop_whole_axes(Missing& missing) {
  for (auto& present : missing.present) {
    if (std::ranges::count(present, 0) == 0) present.clear();
  }
  if (std::ranges::all_of(missing.present, &std::vector<std::uint8_t>::empty)) missing.present.clear();
}

Array arrange(BoundInput& bound, const AxisLabels& labels) {
  if (bound.is_label_column()) return {.codes = arrange_codes(bound, labels)};
  Sizes sizes;
  for (const Axis axis : bound.axes) sizes.push_back(labels[axis].size());
  return arrange_entries(bound, sizes);
}

Array arrange_entries(BoundInput& bound, const Sizes& sizes) {
  Array array;
  const auto fallback = static_cast<float>(bound.fallback().value_or(0));
  LabelledArray& file = bound.array;

  const bool has_nan = count_values(stored_values(file), is_nan) > 0;
  if (bound.is_observed()) array.missing = find_missing(bound, sizes, has_nan);
  if (has_nan) {
    std::ranges::replace_if((file.sparse ? file.sparse->values : file.dense).own(), is_nan,
                            bound.is_observed() ? 0 : fallback);
    if (file.sparse) tidy(*file.sparse);
  }
  if (file.sparse && fallback != 0 &&
      !std::ranges::equal(bound.places, sizes, std::ranges::equal_to{}, count_kept)) {
    file.dense = to_dense(*std::exchange(file.sparse, std::nullopt), bound.places[1].size());
  }
  if (file.sparse) {
    array.sparse = place_sparse(*std::exchange(file.sparse, std::nullopt), bound.places, sizes);
  } else {
    array.dense = place_dense(std::move(file.dense), bound.places, sizes, fallback);
  }
  choose_storage(array, sizes);
  return array;
}

}  // namespace famc
