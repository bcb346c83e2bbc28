#include "runtime/infer/decompose/observed_runs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/batching/samples.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/streams/streams.hpp"
#include "runtime/engine/summaries/evaluate.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

ObservedRuns::ObservedRuns(Model& model, const Dataset& data, const FactorView& view, Axis axis)
    : rows(model.graph->size(axis)),
      columns(static_cast<std::int64_t>(model.graph->volume(Axes(view.columns())))),
      view_(view) {
  const Axis samples = sample_axis(model);
  const double row_bytes = data_bytes_per_sample(model, data, samples) +
                           (stays_sparse(model, data, view) ? 64 : 4 * static_cast<double>(columns));
  const bool can_split = axis == samples && !find_tie(model, samples);
  if (can_split && row_bytes * static_cast<double>(rows) > room_for(Work::Decompose)) {
    excerpts_.emplace(excerpts_of(model, data));
    length_ = 1 + static_cast<std::int64_t>(std::max(static_cast<double>(run_bytes()), 0x1p20) / row_bytes);
  } else if (is_streamed(data)) {
    const MemoryWatch watch("this fit", "its factors are not along its samples, so they cannot be streamed");
    require_memory(row_bytes * static_cast<double>(rows));
    whole_ = observed_matrix(model, in_memory(model, data), view, axis);
  } else {
    whole_ = observed_matrix(model, data, view, axis);
  }
}

void ObservedRuns::for_each(RowList wanted,
                            const std::function<void(std::int64_t, const Observed&, RowList)>& visit) const {
  if (whole_) return visit(0, *whole_, wanted);
  for (std::int64_t first = 0; first < std::ssize(wanted); first += length_) {
    Excerpt excerpt = excerpts_->take(wanted.subspan(first, std::min(length_, std::ssize(wanted) - first)));
    const Observed run = observed_matrix(excerpt.model, excerpt.data, view_, excerpts_->samples());
    visit(first, run, first_rows(run.rows));
  }
}

void ObservedRuns::for_each(const std::function<void(std::int64_t, const Observed&)>& visit) const {
  for_each(first_rows(rows), [&](std::int64_t first, const Observed& run, RowList) { visit(first, run); });
}

std::vector<double> ObservedRuns::row_totals() const {
  std::vector<double> totals;
  for_each([&](std::int64_t, const Observed& run) {
    std::int64_t present = 0;
    for (std::int64_t column = 0; column < columns; ++column) present += run.is_present(1, column) ? 1 : 0;
    const std::optional<SparseRows>& sparse = run.array.sparse;
    const float* values = sparse ? sparse->values.data() : run.array.dense.data();
    const auto start = [&](std::int64_t row) {
      return values + (sparse ? sparse->offsets[row] : row * columns);
    };
    for (std::int64_t row = 0; row < run.rows; ++row) {
      const auto seen = static_cast<double>(std::max<std::int64_t>(present - std::ssize(run.holes(row)), 1));
      totals.push_back(std::accumulate(start(row), start(row + 1), 0.0) * static_cast<double>(present) /
                       seen);
    }
  });
  return totals;
}

std::vector<std::vector<std::int64_t>> ObservedRuns::rows_by_group(const Model& model, const Dataset& data,
                                                                   int groups) const {
  std::vector<std::vector<std::int64_t>> found(
      groups < 0 ? 1 : model.graph->size(model.inputs[groups].label_axis));
  for_each([&](std::int64_t first, const Observed& run) {
    for (std::int64_t row = first; row < first + run.rows; ++row) {
      if (run.is_present(0, row - first))
        found[groups < 0 ? 0 : data.arrays[groups].codes[row]].push_back(row);
    }
  });
  return found;
}

void read_row(const Observed& observed, std::int64_t row, std::span<float> values) {
  const Array& array = observed.array;
  const bool present = observed.is_present(0, row);
  std::ranges::fill(values, present ? 0 : NAN);
  if (!present) return;
  if (array.sparse) {
    for (std::int64_t at = array.sparse->offsets[row]; at < array.sparse->offsets[row + 1]; ++at)
      values[array.sparse->columns[at]] = array.sparse->values[at];
  } else {
    std::copy_n(array.dense.data() + (row * observed.columns), observed.columns, values.begin());
  }
  for (const std::int64_t hole : observed.holes(row)) values[hole - (row * observed.columns)] = NAN;
  if (array.missing.present.empty() || array.missing.present[1].empty()) return;
  for (std::int64_t column = 0; column < observed.columns; ++column) {
    if (array.missing.present[1][column] == 0) values[column] = NAN;
  }
}

}  // namespace famc
