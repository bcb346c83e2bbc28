#pragma once

// A model's inputs after alignment by label: everything is in the order of the model's axes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace famc {

/// Compressed rows, with columns increasing within a row and no stored zeros.
struct SparseRows {
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> columns;
  std::vector<float> values;
};

/// Which entries are missing: whole slices, then the exceptions among the rest.
struct Missing {
  /// For each of the input's axes, 1 where that label has any entry; empty if all have. Or wholly empty.
  std::vector<std::vector<std::uint8_t>> present;
  /// The row-major positions, increasing, of the missing entries that `present` does not cover.
  std::vector<std::int64_t> holes;
};

/// One input. Exactly one of `dense`, `sparse` and `codes` is filled, or none if the input is unused.
/// Entries are finite, and zero where missing.
struct Array {
  std::vector<float> dense;          ///< row-major over the declared axes
  std::optional<SparseRows> sparse;  ///< rows are the first declared axis
  std::vector<std::int32_t> codes;   ///< of a label column: each row's position on the label axis
  Missing missing;
};

/// A matrix is held sparse if it is large and mostly zero, whatever its file's format was.
inline bool prefers_sparse(double entries, double non_zeros) {
  return entries >= 4096 && non_zeros < 0.2 * entries;
}

struct Dataset {
  std::vector<std::vector<std::string>> labels;  ///< for each of the model's axes
  std::vector<Array> arrays;                     ///< for each of the model's inputs
};

}  // namespace famc
