#include "runtime/results/store/saved_rows.hpp"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/data/streams/streams.hpp"

namespace famc {
namespace {

class SavedRows : public RowSource {
 public:
  SavedRows(std::shared_ptr<const OpenFile> file, SavedMatrix matrix)
      : file_(std::move(file)), matrix_(std::move(matrix)) {}

  Array read(std::span<const std::int64_t> rows) const override {
    std::vector<std::int64_t> offsets{0};
    for (const std::int64_t row : rows) offsets.push_back(offsets.back() + offset(row + 1) - offset(row));
    std::vector<float> values = entries<float>(matrix_.values_at, rows, offsets);
    if (matrix_.offsets.empty()) return {.dense = std::move(values)};
    std::vector<std::int32_t> columns = entries<std::int32_t>(matrix_.columns_at, rows, offsets);
    if (const auto fault = find_fault_in_indices(columns, matrix_.columns))
      throw UserError(fmt::format("cannot read {}, which may be damaged: {}", file_->name(), *fault));
    return {.sparse = SparseRows{std::move(offsets), std::move(columns), std::move(values)}};
  }

 private:
  std::int64_t offset(std::int64_t row) const {
    return matrix_.offsets.empty() ? row * matrix_.columns : matrix_.offsets.at(row);
  }

  template <class Value>
  std::vector<Value> entries(std::int64_t start, std::span<const std::int64_t> rows,
                             const std::vector<std::int64_t>& places) const {
    constexpr auto size = static_cast<std::int64_t>(sizeof(Value));
    std::vector<Extent> extents;
    extents.reserve(rows.size());
    for (const std::int64_t row : rows)
      extents.push_back({start + (offset(row) * size), (offset(row + 1) - offset(row)) * size});
    std::vector<Value> values(places.back());
    file_->read(extents, [&](std::size_t i, const std::byte* bytes) {
      std::memcpy(&values[places[i]], bytes, extents[i].bytes);
    });
    return values;
  }

  std::shared_ptr<const OpenFile> file_;
  SavedMatrix matrix_;
};

}  // namespace

Streamed stream_saved(std::shared_ptr<const OpenFile> file, SavedMatrix matrix) {
  const std::int64_t rows = matrix.rows;
  const std::int64_t columns = matrix.columns;
  Streamed streamed{.is_sparse = !matrix.offsets.empty()};
  if (streamed.is_sparse) streamed.non_zeros = matrix.offsets.back();
  streamed.source = std::make_shared<SavedRows>(std::move(file), std::move(matrix));
  Tally tally;
  for_each_run({.streamed = streamed}, rows, columns,
               [&](std::int64_t, const Array& run) { tally.add(run); });
  if (!streamed.is_sparse) streamed.non_zeros = tally.non_zeros;
  streamed.least = tally.facts(rows, columns).least;
  return streamed;
}

}  // namespace famc
