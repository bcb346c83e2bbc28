#pragma once

// Which matrices stay on disk, and passes over them.

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

/// Why a matrix must be held in memory to serve as this input, if it must.
std::optional<std::string> obstacle_to_streaming(const Model& model, const Input& input);

/// Whether matrices that take so many bytes together are better left on disk, given what else is to come.
bool prefers_streaming(double bytes, double other_bytes = 0);

/// The size of one run of rows in a pass. The work on a run may take a few times as much.
std::int64_t run_bytes();

/// How many rows of a matrix make a run. It may be in memory.
std::int64_t run_length(const Array& matrix, std::int64_t rows, std::int64_t columns);

/// Hands over all the entries of a streamed matrix, a run of rows at a time and in order.
void for_each_run(const Array& matrix, std::int64_t rows, std::int64_t columns,
                  const std::function<void(std::int64_t first, Array& run)>& visit);

/// What a streamed array says of itself, of any array.
Streamed facts_of(const Array& array);

/// Some rows of a matrix, as one that is streamed from it. The matrix outlives the result.
Array stream_rows(const Array& matrix, const std::vector<std::int64_t>& shape,
                  std::span<const std::int64_t> rows);

/// What a `Streamed` says of its entries, gathered from its parts.
struct Tally {
  std::int64_t non_zeros = 0;
  float least = std::numeric_limits<float>::max();  ///< of the entries that were stored

  void add(const Array& part, std::int64_t copies = 1);
  /// Without its source.
  Streamed facts(std::int64_t rows, std::int64_t columns) const;
};

}  // namespace famc
