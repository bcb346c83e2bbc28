#pragma once

// Which samples go together. Every run of `groups` neighbours gives one sample to each group, at random, so a
// group is a stratified sample of the data and does not depend on the ranks. A rank's samples of one group
// are cut into blocks, which kernels take one at a time.

#include <cstdint>
#include <vector>

#include "runtime/data/rows.hpp"

namespace famc {

struct Window {
  std::int64_t group = 0;
  std::int64_t position = 0;       ///< of the block, which its draws depend on
  std::int64_t skipped = 0;        ///< places before the first sample
  std::vector<std::int64_t> rows;  ///< increasing, and at least one

  /// A row for each of a block's places: the first and the last fill it up.
  std::vector<std::int64_t> filled(std::int64_t length) const;
};

struct Partition {
  std::int64_t rows = 0;
  std::int64_t groups = 1;
  std::int64_t length = 0;  ///< of a block
  std::uint64_t seed = 0;

  /// Sets `length` to the least that needs no more blocks than `longest` would, on each of the team's ranks.
  void fit_blocks(std::int64_t longest);

  std::int64_t group_size() const { return (rows + groups - 1) / groups; }
  /// One more than the last position.
  std::int64_t positions() const;
  /// The samples of the first so many groups, increasing.
  std::vector<std::int64_t> rows_in(std::int64_t first_groups) const;
  /// In the order of their groups.
  std::vector<Window> windows_of(int rank) const;
};

}  // namespace famc
