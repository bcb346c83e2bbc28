#pragma once
// Draws that correct a guide's variances by linear response (Giordano, Broderick and Jordan, 2018).

#include <memory>
#include <vector>

#include "runtime/data/rows.hpp"
#include "runtime/system/open_file.hpp"

namespace famc {

/// A draw is a vector of random signs times the inverse square root of the objective's curvature, in units of
/// the guides' own sds; for a point estimate, in its own units. The signs themselves are the same draw as the
/// guides would have it, so the difference between the two has little noise.
struct Response {
  /// One part of one guide.
  struct Entry {
    std::int64_t variable = 0;
    std::int64_t part = 0;
    std::int64_t start = 0;  ///< within a draw
    std::int64_t count = 0;
  };

  /// A sign is kept in the last bit of its entry of the draw.
  static float with_sign(float entry, float sign);
  static float sign_of(float entry);

  std::int64_t floats() const { return entries.empty() ? 0 : entries.back().start + entries.back().count; }
  std::vector<float> read(std::int64_t draw, const Entry& entry) const;
  /// Only `rows` of an axis that is `length` long, and whose neighbours lie `step` apart.
  std::vector<float> read(std::int64_t draw, const Entry& entry, RowList rows, std::int64_t length,
                          std::int64_t step) const;

  std::vector<Entry> entries;
  std::int64_t draws = 0;
  std::int64_t flat_draws = 0;  ///< follow those, and lie in directions that have no curvature
  std::shared_ptr<const OpenFile> file;
  std::int64_t first_byte = 0;
};

}  // namespace famc
