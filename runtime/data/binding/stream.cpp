// Binding a matrix that stays on disk. Each run of its rows is checked and arranged as a small input of its
// own, and what the runs lack is then put together.

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/binding/entries.hpp"
#include "runtime/data/formats/stored_matrix.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/data/streams/scratch_rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/data/streams/team_rows.hpp"
#include "runtime/system/memory.hpp"

namespace famc {
namespace {

Slab own_rows(std::int64_t rows) {
  return {first_row_of(team::rank(), team::size(), rows), first_row_of(team::rank() + 1, team::size(), rows)};
}

/// Hands over the wanted rows of the file, and maybe some between them, as inputs whose rows have no places.
void for_each_part(const BoundInput& bound, Reading pass,
                   const std::function<void(std::int64_t first, BoundInput& part)>& visit) {
  const Dimension& rows = bound.array.dimensions[0];
  BoundInput part{.input = bound.input,
                  .name = bound.name,
                  .source = bound.source,
                  .axes = bound.axes,
                  .zero_is_missing = bound.zero_is_missing};
  part.array.dimensions = {labelled_dimension(rows.item, {}), bound.array.dimensions[1]};
  part.places = {{}, bound.places[1]};
  ProgressMeter meter(bound.array.path);
  pass.progress = &meter;
  check_together([&] {
    read_in_runs(*bound.array.unread, pass, [&](std::int64_t first, std::int64_t beyond, Array entries) {
      part.array.dimensions[0].labels.assign(rows.labels.begin() + first, rows.labels.begin() + beyond);
      part.array.dense = std::move(entries.dense);
      part.array.sparse = std::move(entries.sparse);
      part.places[0].assign(beyond - first, -1);
      visit(first, part);
    });
  });
}

bool is_present(const Missing& missing, std::size_t side, std::size_t index) {
  return missing.present.empty() || missing.present[side].empty() || missing.present[side][index] != 0;
}

/// What is missing from this rank's rows.
class Gaps {
 public:
  Gaps(Slab rows, std::int64_t columns)
      : first_(rows.first), columns_(columns), has_row_(rows.beyond - rows.first), has_column_(columns) {}

  /// Row i of the part is `rows[i]`.
  void add(const Missing& missing, const Places& rows) {
    Block block;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      has_row_[rows[i] - first_] = is_present(missing, 0, i) ? 1 : 0;
      if (is_present(missing, 0, i)) block.rows.push_back(rows[i]);
    }
    for (std::int32_t column = 0; column < columns_; ++column) {
      if (is_present(missing, 1, column)) {
        has_column_[column] = 1;
      } else {
        block.columns.push_back(column);
      }
    }
    if (!block.columns.empty()) blocks_.push_back(std::move(block));
    for (const std::int64_t hole : missing.holes)
      holes_.push_back((rows[hole / columns_] * columns_) + (hole % columns_));
  }

  void repeat(std::int64_t added, std::int64_t row) { has_row_[row - first_] = has_row_[added - first_]; }

  /// Of all the ranks' rows.
  Missing join() && {
    team::sum(has_column_);
    for (Block& block : blocks_) {
      std::erase_if(block.columns, [&](std::int32_t column) { return has_column_[column] == 0; });
      for (const std::int32_t row : block.rows) {
        for (const std::int32_t column : block.columns) holes_.push_back((row * columns_) + column);
      }
    }
    if (!std::ranges::is_sorted(holes_)) std::ranges::sort(holes_);
    Missing missing{.present = {from_all_ranks(std::move(has_row_)), {}}};
    missing.holes = from_all_ranks(std::move(holes_));
    for (const double count : has_column_) missing.present[1].push_back(count > 0 ? 1 : 0);
    drop_whole_axes(missing);
    return missing;
  }

 private:
  /// Columns that one part lacks altogether. They are holes if another part has them.
  struct Block {
    Places rows;
    Places columns;
  };

  std::int64_t first_;
  std::int64_t columns_;
  std::vector<std::uint8_t> has_row_;
  std::vector<double> has_column_;
  std::vector<Block> blocks_;
  std::vector<std::int64_t> holes_;
};

Tally tally_of_team(const Tally& own) {
  Tally all;
  for (const Tally& one : from_all_ranks(std::vector{own})) {
    all.non_zeros += one.non_zeros;
    all.least = std::min(all.least, one.least);
  }
  return all;
}

/// A row that the file does not have.
Array lacking_row(const BoundInput& bound, std::size_t columns) {
  BoundInput nothing{.input = bound.input, .places = {{}, bound.places[1]}};
  return arrange_entries(nothing, {1, columns});
}

/// Leaves the NAs alone in `sparse`, which is all that `complete` looks at.
void read_gaps(BoundInput& bound) {
  const StoredMatrix& stored = *bound.array.unread;
  std::vector<Places> places = std::exchange(bound.places, {{}, Places(stored.columns)});
  const Slab own = own_rows(stored.rows);
  Reading pass{.wanted = std::vector<bool>(stored.rows)};
  std::fill(pass.wanted.begin() + own.first, pass.wanted.begin() + own.beyond, true);
  Places rows;
  Places columns;
  for_each_part(bound, std::move(pass), [&](std::int64_t first, BoundInput& part) {
    std::ranges::fill(part.places[0], 0);
    visit_kept_entries(
        part, [](float value) { return std::isnan(value); },
        [&](auto position, float) {
          rows.push_back(static_cast<std::int32_t>(first + position[0]));
          columns.push_back(static_cast<std::int32_t>(position[1]));
        });
  });
  bound.places = std::move(places);
  rows = from_all_ranks(std::move(rows));
  bound.array.sparse = from_entries(stored.rows, rows, from_all_ranks(std::move(columns)),
                                    std::vector(rows.size(), not_available));
}

void hold(BoundInput& bound, const std::string& advice) {
  const MemoryWatch watch(bound.array.path, advice);
  ProgressMeter meter(bound.array.path);
  read_whole(bound.array, &meter);
}

/// Roughly what the guides and the optimiser's state will take.
double state_bytes(const Model& model, const AxisLabels& labels) {
  constexpr double entry_bytes = 32;
  double bytes = 0;
  for (const Variable& variable : model.variables) {
    double entries = 1;
    for (const Axis axis : variable.axes) {
      const Axis original = model.graph->original(axis);
      entries *= static_cast<double>(original < std::ssize(labels) ? std::ssize(labels[original])
                                                                   : model.graph->size(original));
    }
    bytes += entry_bytes * entries;
  }
  return bytes;
}

}  // namespace

void hold_unstreamable(std::vector<BoundInput>& inputs, const Model& model) {
  for (BoundInput& bound : inputs) {
    if (!bound.array.unread) continue;
    const auto obstacle =
        bound.array.reversed ? "it is transposed" : obstacle_to_streaming(model, *bound.input);
    if (obstacle) hold(bound, "it cannot be streamed from disk: " + *obstacle);
  }
}

void choose_streams(std::vector<BoundInput>& inputs, const Model& model, const AxisLabels& labels) {
  double bytes = 0;
  for (const BoundInput& bound : inputs) bytes += bound.array.unread ? bytes_in_memory(bound.array) : 0;
  const bool streams = prefers_streaming(bytes, state_bytes(model, labels));
  for (BoundInput& bound : inputs) {
    if (!bound.array.unread) continue;
    if (streams) {
      bound.array.notes.emplace_back("it is streamed from disk, and not held in memory");
      if (bound.must_be_complete()) read_gaps(bound);
      continue;
    }
    hold(bound, "");
    if (bound.array.reversed) transpose(bound.array);
  }
}

void for_each_own_part(const BoundInput& bound, std::int64_t size, std::int64_t extra_row_bytes,
                       const std::function<void(BoundInput&, const Places&)>& visit) {
  const Slab own = own_rows(size);
  const auto is_own = [&](std::int32_t place) { return place >= own.first && place < own.beyond; };
  Reading pass{.extra_row_bytes = extra_row_bytes};
  for (const std::int32_t place : bound.places[0]) pass.wanted.push_back(is_own(place));
  for_each_part(bound, std::move(pass), [&](std::int64_t first, BoundInput& part) {
    Places places;
    for (std::size_t i = 0; i < part.places[0].size(); ++i) {
      if (!is_own(bound.places[0][first + i])) continue;
      part.places[0][i] = static_cast<std::int32_t>(places.size());
      places.push_back(bound.places[0][first + i]);
    }
    visit(part, places);
  });
}

Array stream(const BoundInput& bound, const AxisLabels& labels) {
  const std::int64_t rows = std::ssize(labels[bound.axes[0]]);
  const std::size_t width = labels[bound.axes[1]].size();
  const auto columns = static_cast<std::int64_t>(width);
  const Slab own = own_rows(rows);
  const auto scratch = std::make_shared<ScratchRows>(own.first, own.beyond, columns);
  Gaps gaps(own, columns);
  Tally tally;

  const bool turns_dense =
      bound.array.unread->encoding == Encoding::Dense || bound.input->fallback.value_or(0) != 0;
  std::vector<bool> in_file(own.beyond - own.first);
  const std::int64_t extra_row_bytes =
      (turns_dense && columns != bound.array.unread->columns ? 4 * columns : 0) +
      (bound.zero_is_missing ? 4 * bound.array.unread->columns : 0);
  for_each_own_part(bound, rows, extra_row_bytes, [&](BoundInput& part, const Places& places) {
    for (const std::int32_t place : places) in_file[place - own.first] = true;
    screen_entries(part);
    const Array entries = arrange_entries(part, {places.size(), width});
    scratch->add(entries, places);
    gaps.add(entries.missing, places);
    tally.add(entries);
  });

  Places lacking;
  for (std::int64_t row = own.first; row < own.beyond; ++row) {
    if (!in_file[row - own.first]) lacking.push_back(static_cast<std::int32_t>(row));
  }
  if (!lacking.empty()) {
    const Array entries = lacking_row(bound, width);
    scratch->add(entries, Places{lacking[0]});
    gaps.add(entries.missing, {lacking[0]});
    tally.add(entries, std::ssize(lacking));
    for (const std::int32_t row : lacking) {
      scratch->repeat(lacking[0], row);
      gaps.repeat(lacking[0], row);
    }
  }

  Streamed streamed = tally_of_team(tally).facts(rows, columns);
  scratch->set_sparse(streamed.is_sparse);
  streamed.source = rows_of_team(scratch, rows);
  // The allocator would keep the runs' memory, and it would count against the fit.
  trim_heap();
  return {.missing = std::move(gaps).join(), .streamed = std::move(streamed)};
}

}  // namespace famc
