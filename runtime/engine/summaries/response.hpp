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

  std::vector<float> read(std::int64_t draw, const Entry& entry) const;
  /// Only `rows` of an axis that is `length` long, and whose neighbours lie `step` apart.
  std::vector<float> read(std::int64_t draw, const Entry& entry, RowList rows, std::int64_t length,
                          std::int64_t step) const;

  enum class Quality : std::uint8_t {
    Exact,
    Drawn,
    Saddle,  ///< the objective bends the wrong way in some direction
    Absent,  ///< its curvature is not finite, so there are no draws
  };

  std::vector<Entry> entries;
  std::int64_t floats = 0;  ///< in a draw
  std::int64_t draws = 0;
  std::int64_t flat_draws = 0;  ///< follow those, and lie in directions that have no curvature
  Quality quality = Quality::Exact;
  std::shared_ptr<const OpenFile> file;
  std::int64_t first_byte = 0;
  /// For new samples, the response of the fit that placed them, with the entries of the variables that were
  /// held.
  std::shared_ptr<const Response> held;
};

}  // namespace famc
