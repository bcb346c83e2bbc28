#pragma once

// A model's inputs after alignment by label: everything is in the order of the model's axes.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/entries.hpp"

namespace famc {

/// Compressed rows, with columns increasing within a row and no stored zeros.
struct SparseRows {
  std::vector<std::int64_t> offsets;
  Entries<std::int32_t> columns;
  Entries<float> values;
};

/// Which entries are missing: whole slices, then the exceptions among the rest.
struct Missing {
  /// For each of the input's axes, 1 where that label has any entry; empty if all have. Or wholly empty.
  std::vector<std::vector<std::uint8_t>> present;
  /// The row-major positions, increasing, of the missing entries that `present` does not cover.
  std::vector<std::int64_t> holes;
};

struct Array;

/// A matrix whose entries stay on disk. Its rows are the samples.
class RowSource {
 public:
  virtual ~RowSource() = default;
  /// The `dense` or `sparse` entries of some rows, which never decrease but may repeat. Any thread may read.
  /// Of a team, only the leader reads beyond its own rows, and only while it works alone.
  virtual Array read(std::span<const std::int64_t> rows) const = 0;
};

struct Streamed {
  std::shared_ptr<const RowSource> source;
  bool is_sparse = false;
  std::int64_t non_zeros = 0;
  float least = 0;  ///< of all the entries, zeros included
};

/// One input. Exactly one of `dense`, `sparse`, `codes` and `streamed` is filled, or none if the input is
/// unused. Entries are finite, and zero where missing.
struct Array {
  Entries<float> dense;              ///< row-major over the declared axes
  std::optional<SparseRows> sparse;  ///< rows are the first declared axis
  std::vector<std::int32_t> codes;   ///< of a label column: each row's position on the label axis
  Missing missing;
  std::optional<Streamed> streamed;
};

/// Makes copies of an array, or of one that has been read, cost next to nothing.
template <class AnyArray>
void share(AnyArray& array) {
  array.dense.share();
  if (!array.sparse) return;
  array.sparse->columns.share();
  array.sparse->values.share();
}

/// A matrix is held sparse if it is large and mostly zero, whatever its file's format was.
inline bool prefers_sparse(double entries, double non_zeros) {
  return entries >= 4096 && non_zeros < 0.2 * entries;
}

struct Dataset {
  std::vector<std::vector<std::string>> labels;  ///< for each of the model's axes
  std::vector<Array> arrays;                     ///< for each of the model's inputs
};

}  // namespace famc
