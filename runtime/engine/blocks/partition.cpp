#include "runtime/engine/blocks/partition.hpp"

#include <algorithm>

#include "compiler/kernel/ir.hpp"
#include "compiler/kernel/layout.hpp"
#include "runtime/system/keys.hpp"
#include "runtime/system/team.hpp"

namespace famc {
namespace {

using kernel::ceil_div;
using kernel::draw_group;

std::int64_t aligned(std::int64_t count) { return ceil_div(count, draw_group) * draw_group; }

/// A rank's samples, and the runs that they are in.
struct Share {
  Share(const Partition& partition, int rank)
      : first_row(first_row_of(rank, team::size(), partition.rows)),
        end_row(first_row_of(rank + 1, team::size(), partition.rows)),
        first_run(first_row / partition.groups / draw_group * draw_group),
        end_run(ceil_div(end_row, partition.groups)) {}

  std::int64_t first_row;
  std::int64_t end_row;
  std::int64_t first_run;
  std::int64_t end_run;
};

/// It may lie beyond the last sample.
std::int64_t row_of(const Partition& partition, std::int64_t run, std::int64_t group) {
  const auto turn = static_cast<std::int64_t>(mix_keys(partition.seed, run) % partition.groups);
  return (run * partition.groups) + ((group + turn) % partition.groups);
}

}  // namespace

std::vector<std::int64_t> Window::filled(std::int64_t length) const {
  std::vector<std::int64_t> places(skipped, rows.front());
  places.insert(places.end(), rows.begin(), rows.end());
  places.resize(length, rows.back());
  return places;
}

void Partition::fit_blocks(std::int64_t longest) {
  std::int64_t runs = 1;
  for (int rank = 0; rank < team::size(); ++rank) {
    const Share share(*this, rank);
    runs = std::max(runs, share.end_run - share.first_run);
  }
  length = aligned(ceil_div(runs, ceil_div(runs, aligned(longest))));
}

std::int64_t Partition::positions() const { return groups == 1 ? rows : groups * aligned(group_size()); }

std::vector<std::int64_t> Partition::rows_in(std::int64_t first_groups) const {
  std::vector<std::int64_t> found;
  for (std::int64_t run = 0; run < group_size(); ++run) {
    for (std::int64_t group = 0; group < first_groups; ++group) {
      if (const std::int64_t row = row_of(*this, run, group); row < rows) found.push_back(row);
    }
  }
  std::ranges::sort(found);
  return found;
}

std::vector<Window> Partition::windows_of(int rank) const {
  const Share share(*this, rank);
  std::vector<Window> windows;
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t first = share.first_run; first < share.end_run; first += length) {
      Window window{group, (group * aligned(group_size())) + first};
      for (std::int64_t run = first; run < std::min(first + length, share.end_run); ++run) {
        const std::int64_t row = row_of(*this, run, group);
        if (row < share.first_row) ++window.skipped;
        if (row >= share.first_row && row < share.end_row) window.rows.push_back(row);
      }
      if (!window.rows.empty()) windows.push_back(std::move(window));
    }
  }
  return windows;
}

}  // namespace famc
