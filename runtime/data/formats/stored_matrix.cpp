#include "runtime/data/formats/stored_matrix.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/data/allocate.hpp"
#include "runtime/data/formats/hdf5_arrays.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/system/memory.hpp"

namespace famc {
namespace {

using Offsets = std::vector<std::int64_t>;

constexpr std::int64_t sparse_entry_bytes = 8;
/// A row's label, its place and the like.
constexpr std::int64_t row_overhead = 128;

/// Cuts the rows of `within` into runs that start and end with a wanted row and, if they have several rows,
/// take at most `budget`. `bytes_before(row)` is what all earlier rows take. A run that is cut short by the
/// budget ends at a multiple of `grain` if it can.
template <class Bytes>
std::vector<Slab> plan_runs(const std::vector<bool>& wanted, Slab within, std::int64_t budget,
                            Bytes bytes_before, std::int64_t grain = 1) {
  std::vector<Slab> runs;
  for (std::int64_t first = within.first; first < within.beyond; ++first) {
    if (!wanted[first]) continue;
    std::int64_t beyond = first + 1;
    while (beyond < within.beyond && bytes_before(beyond + 1) - bytes_before(first) <= budget) ++beyond;
    if (beyond < within.beyond && beyond - (beyond % grain) > first) beyond -= beyond % grain;
    while (!wanted[beyond - 1]) --beyond;
    runs.push_back({first, beyond});
    first = beyond - 1;
  }
  return runs;
}

std::vector<Slab> plan_sparse_runs(const Reading& pass, const Offsets& offsets, Slab within) {
  return plan_runs(pass.wanted, within, run_bytes(), [&](std::int64_t row) {
    return (offsets[row] * sparse_entry_bytes) + (row * (row_overhead + pass.extra_row_bytes));
  });
}

/// Of the rows of `run`, counted from its first entry.
Offsets offsets_within(const Offsets& offsets, Slab run) {
  Offsets part(offsets.begin() + run.first, offsets.begin() + run.beyond + 1);
  for (std::int64_t& offset : part) offset -= offsets[run.first];
  return part;
}

void report(const Reading& pass, std::int64_t row) {
  ProgressSpan{.meter = pass.progress}.update(static_cast<double>(row) /
                                              static_cast<double>(pass.wanted.size()));
}

void read_dense(const StoredMatrix& matrix, const Reading& pass, const RunSink& sink) {
  const std::int64_t row_bytes = (4 * matrix.columns) + row_overhead + pass.extra_row_bytes;
  // A compressed chunk is undone again for each run that has a part of it, so take whole ones if they fit.
  const std::int64_t grain = matrix.node.chunk_height();
  const std::int64_t budget = std::max(
      run_bytes(), std::min(grain * row_bytes, static_cast<std::int64_t>(room_for(Work::Decompose))));
  const auto bytes_before = [&](std::int64_t row) { return row * row_bytes; };
  for (const Slab run : plan_runs(pass.wanted, {0, matrix.rows}, budget, bytes_before, grain)) {
    sink(run.first, run.beyond, {.dense = matrix.node.numbers<float>({}, run)});
    report(pass, run.beyond);
  }
}

void read_csr(const StoredMatrix& matrix, const Reading& pass, const RunSink& sink) {
  const Offsets offsets = read_offsets(matrix.node, matrix.rows);
  for (const Slab run : plan_sparse_runs(pass, offsets, {0, matrix.rows})) {
    const Slab entries{offsets[run.first], offsets[run.beyond]};
    SparseRows part{offsets_within(offsets, run), read_indices(matrix.node, matrix.columns, {}, entries),
                    matrix.node["data"].numbers<float>({}, entries)};
    tidy(part);
    sink(run.first, run.beyond, {.sparse = std::move(part)});
    report(pass, run.beyond);
  }
}

template <class Visit>
void sweep(const StoredMatrix& matrix, std::int64_t entries, Visit visit) {
  const std::int64_t length = run_bytes() / sparse_entry_bytes;
  for (std::int64_t first = 0; first < entries; first += length) {
    const Slab slab{first, std::min(entries, first + length)};
    visit(slab, read_indices(matrix.node, matrix.rows, {}, slab));
  }
}

/// Collects some rows from all the columns. `starts` are the columns' offsets, and `offsets` the rows'.
SparseRows read_band(const StoredMatrix& matrix, const Offsets& starts, const Offsets& offsets, Slab band) {
  const auto count = static_cast<double>(offsets[band.beyond] - offsets[band.first]);
  SparseRows rows{offsets_within(offsets, band), allocate<std::int32_t>(count), allocate<float>(count)};
  Offsets next = rows.offsets;
  std::int32_t column = 0;
  sweep(matrix, starts.back(), [&](Slab slab, const std::vector<std::int32_t>& indices) {
    const std::vector<float> values = matrix.node["data"].numbers<float>({}, slab);
    for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] < band.first || indices[i] >= band.beyond) continue;
      while (starts[column + 1] <= slab.first + i) ++column;
      const std::int64_t place = next[indices[i] - band.first]++;
      rows.columns.own().at(place) = column;
      rows.values.own()[place] = values[i];
    }
  });
  return rows;
}

/// One sweep counts each row's entries, and each further one gathers as many rows as there is room for.
void read_csc(const StoredMatrix& matrix, const Reading& pass, const RunSink& sink) {
  const Offsets starts = read_offsets(matrix.node, matrix.columns);
  Offsets offsets(matrix.rows + 1);
  sweep(matrix, starts.back(), [&](Slab, const std::vector<std::int32_t>& indices) {
    for (const std::int32_t row : indices) ++offsets[row + 1];
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const auto bytes_before = [&](std::int64_t row) { return (offsets[row] + (2 * row)) * sparse_entry_bytes; };
  const std::int64_t budget = std::max(run_bytes(), static_cast<std::int64_t>(room_for(Work::Fit)));
  for (const Slab band : plan_runs(pass.wanted, {0, matrix.rows}, budget, bytes_before)) {
    const SparseRows rows = read_band(matrix, starts, offsets, band);
    for (const Slab run : plan_sparse_runs(pass, offsets, band)) {
      const std::int64_t begin = offsets[run.first] - offsets[band.first];
      const std::int64_t end = offsets[run.beyond] - offsets[band.first];
      SparseRows part{offsets_within(offsets, run),
                      std::vector(rows.columns.begin() + begin, rows.columns.begin() + end),
                      std::vector(rows.values.begin() + begin, rows.values.begin() + end)};
      tidy(part);
      sink(run.first, run.beyond, {.sparse = std::move(part)});
      report(pass, run.beyond);
    }
  }
}

}  // namespace

double bytes_in_memory(const LabelledArray& array) {
  if (array.sparse) return sparse_entry_bytes * static_cast<double>(array.sparse->values.size());
  if (!array.unread) return 4 * static_cast<double>(array.dense.size());
  const Hdf5Node& node = array.unread->node;
  return array.unread->encoding == Encoding::Dense ? 4 * node.entry_count()
                                                   : sparse_entry_bytes * node["data"].entry_count();
}

void read_whole(LabelledArray& matrix, ProgressMeter* progress) {
  require_memory(bytes_in_memory(matrix));
  const std::shared_ptr<const StoredMatrix> stored = std::exchange(matrix.unread, nullptr);
  if (stored->encoding == Encoding::Dense) {
    matrix.dense = stored->node.numbers<float>({.meter = progress});
    return;
  }
  if (stored->encoding == Encoding::Csc) {
    std::swap(matrix.dimensions[0], matrix.dimensions[1]);
    matrix.reversed = !matrix.reversed;
  }
  matrix.sparse = read_compressed(stored->node, matrix.dimensions[0].labels.size(),
                                  matrix.dimensions[1].labels.size(), progress);
}

void read_in_runs(const StoredMatrix& matrix, const Reading& pass, const RunSink& sink) {
  switch (matrix.encoding) {
    case Encoding::Dense: return read_dense(matrix, pass, sink);
    case Encoding::Csr: return read_csr(matrix, pass, sink);
    case Encoding::Csc: return read_csc(matrix, pass, sink);
  }
}

}  // namespace famc
