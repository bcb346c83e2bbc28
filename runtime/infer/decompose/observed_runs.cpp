#include "runtime/infer/decompose/observed_runs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/batching/samples.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/engine/blocks/block_model.hpp"
#include "runtime/system/memory.hpp"

namespace famc {
namespace {

/// The work on a run makes several copies of it.
constexpr double fewest_run_bytes = 1 << 20;
constexpr double most_run_bytes = 1 << 26;
constexpr double copies = 16;
/// A row's label, its offset and the like.
constexpr double row_overhead = 64;

}  // namespace

ObservedRuns::ObservedRuns(Model& model, const Dataset& data, const FactorSet& set)
    : model_(model), data_(data), set_(set) {
  const Axis samples = sample_axis(model);
  const std::int64_t rows = model.graph->size(samples);
  const double data_bytes = data_bytes_per_sample(model, data, samples);
  if (set.scores.axis != samples || find_tie(model, samples)) {
    if (!is_streamed(data)) return;
    require_room(Work::Fit, data_bytes * static_cast<double>(rows), "this fit",
                 "its factors are not along its samples, so they cannot be streamed");
    held_ = in_memory(model, data);
    return;
  }
  std::int64_t widest = 0;
  for (const FactorView& view : set.views) widest = std::max(widest, model.graph->size(view.loadings.axis));
  const double bytes =
      std::clamp(static_cast<double>(available_memory().bytes) / copies, fewest_run_bytes, most_run_bytes);
  const auto length_for = [&](double row_bytes) { return 1 + static_cast<std::int64_t>(bytes / row_bytes); };
  dense_length_ = length_for(data_bytes + static_cast<double>(widest * sizeof(float)));
  sparse_length_ = length_for(data_bytes + row_overhead);
  if (dense_length_ < rows || is_streamed(data)) excerpts_.emplace(model, data);
}

void ObservedRuns::for_each(std::size_t view,
                            const std::function<void(std::int64_t, const Observed&)>& visit) const {
  if (!excerpts_) {
    visit(0, observed_matrix(model_, held_ ? *held_ : data_, set_.views[view], set_.scores.axis));
    return;
  }
  // A function of sparse data may be dense, which the first run shows.
  std::int64_t length = dense_length_;
  for (std::int64_t first = 0; first < excerpts_->rows();) {
    std::vector<std::int64_t> rows(std::min(length, excerpts_->rows() - first));
    std::iota(rows.begin(), rows.end(), first);
    Excerpt excerpt = excerpts_->take(rows);
    const Observed run = observed_matrix(excerpt.model, excerpt.data, set_.views[view], set_.scores.axis);
    visit(first, run);
    first += run.rows;
    if (run.array->sparse) length = sparse_length_;
  }
}

void read_row(const Observed& observed, std::int64_t row, std::span<float> values) {
  const Array& array = *observed.array;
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
