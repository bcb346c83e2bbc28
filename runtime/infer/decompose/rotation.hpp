#pragma once

// An SVD finds the space that the factors span. Sparse loadings pick out the factors within it.

#include <cstdint>
#include <optional>

#include "runtime/infer/decompose/svd.hpp"

namespace famc {

struct Rotation {
  std::int64_t count = 0;             ///< how many of the leading components to rotate
  std::optional<std::uint64_t> seed;  ///< of a random rotation to begin from
  bool varimax = true;
  bool equal_rows = false;  ///< Kaiser's normalisation: every feature has the same say
};

/// Turns the components towards sparse loadings. Their product and the scores' mean squares stay the same.
void rotate(Components& components, const Rotation& rotation);

}  // namespace famc
