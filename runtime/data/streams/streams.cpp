#include "runtime/data/streams/streams.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "compiler/batching/samples.hpp"
#include "runtime/data/rows.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

std::optional<std::string> obstacle_to_streaming(const Model& model, const Input& input) {
  const Graph& graph = *model.graph;
  const Axis samples = sample_axis(model);
  if (samples == no_axis) return "the model observes nothing along an axis";
  if (input.axes.size() != 2 || input.axes[0] != samples || graph.original(input.axes[1]) == samples)
    return fmt::format("'{}' is not a matrix with a row for each '{}'", input.name, graph.axes[samples].name);
  Model own = model;
  for (const Node* expression : expressions_of(own, false)) {
    if (pairs_samples(*expression, samples) && !pairs_samples(*expression, samples, true))
      return "the model takes the largest or smallest of its data, which needs them all at once";
  }
  return find_tie(model, samples);
}

bool prefers_streaming(double bytes, double other_bytes) {
  return team::size() > 1 || bytes + (other_bytes / static_cast<int>(Work::Fit)) > room_for(Work::Fit);
}

std::int64_t run_bytes() {
  return static_cast<std::int64_t>(std::clamp(room_for(Work::Pass), 0x1p16, 0x1p24));
}

std::int64_t run_length(const Array& matrix, std::int64_t rows, std::int64_t columns) {
  std::int64_t row_bytes = 4 * columns;
  if (matrix.sparse) row_bytes = 8 * (std::ssize(matrix.sparse->values) / rows);
  if (matrix.streamed && matrix.streamed->is_sparse) row_bytes = 8 * (matrix.streamed->non_zeros / rows);
  return 1 + (run_bytes() / (row_bytes + 64));
}

void for_each_run(const Array& matrix, std::int64_t rows, std::int64_t columns,
                  const std::function<void(std::int64_t, Array&)>& visit) {
  const std::int64_t length = run_length(matrix, rows, columns);
  for (std::int64_t first = 0; first < rows; first += length) {
    std::vector<std::int64_t> list(std::min(length, rows - first));
    std::iota(list.begin(), list.end(), first);
    Array run = matrix.streamed.value().source->read(list);
    visit(first, run);
  }
}

namespace {

float least_of(std::span<const float> entries) {
  float least = 1;
  const float* end = entries.data() + entries.size();
#pragma omp parallel for simd reduction(min : least) if (entries.size() > 65536)
  for (const float* entry = entries.data(); entry < end; ++entry) least = *entry < least ? *entry : least;
  return least;
}

}  // namespace

Streamed facts_of(const Array& array) {
  if (array.streamed) return *array.streamed;
  if (!array.sparse) return {.least = least_of(array.dense)};
  return {.is_sparse = true,
          .non_zeros = std::ssize(array.sparse->values),
          .least = std::min(least_of(array.sparse->values), 0.0F)};
}

Array stream_rows(const Array& matrix, const std::vector<std::int64_t>& shape, RowList rows) {
  struct SomeRows : RowSource {
    Array read(RowList wanted) const override {
      std::vector<std::int64_t> places;
      for (const std::int64_t row : wanted) places.push_back(rows[row]);
      return take_rows(*matrix, shape, 0, places);
    }
    const Array* matrix;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> rows;
  };
  const auto source = std::make_shared<SomeRows>();
  std::tie(source->matrix, source->shape, source->rows) =
      std::tuple(&matrix, shape, std::vector(rows.begin(), rows.end()));
  Array taken = take_rows({.missing = matrix.missing}, shape, 0, rows);
  Streamed& facts = taken.streamed.emplace(facts_of(matrix));
  facts.source = source;
  facts.non_zeros = facts.non_zeros * std::ssize(rows) / shape[0];
  return taken;
}

void Tally::add(const Array& part, std::int64_t copies) {
  const Entries<float>& stored = part.sparse ? part.sparse->values : part.dense;
  const float* values = stored.data();
  const std::size_t size = stored.size();
  std::int64_t count = 0;
  float lowest = least;
#pragma omp simd reduction(+ : count) reduction(min : lowest)
  for (std::size_t i = 0; i < size; ++i) {
    count += static_cast<std::int64_t>(values[i] != 0);
    lowest = values[i] < lowest ? values[i] : lowest;
  }
  non_zeros += copies * count;
  least = lowest;
}

Streamed Tally::facts(std::int64_t rows, std::int64_t columns) const {
  return {.is_sparse = prefers_sparse(static_cast<double>(rows * columns), static_cast<double>(non_zeros)),
          .non_zeros = non_zeros,
          .least = non_zeros < rows * columns ? std::min(least, 0.0F) : least};
}

}  // namespace famc
