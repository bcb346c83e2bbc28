#include "runtime/data/streams/scratch_rows.hpp"

#include <algorithm>
#include <cstring>

namespace famc {
namespace {

/// Of a column's index and of a value alike.
constexpr std::int64_t word = 4;

template <class Value>
Value word_at(const std::byte* bytes, std::int64_t index) {
  Value value;
  std::memcpy(&value, bytes + (index * word), word);
  return value;
}

}  // namespace

ScratchRows::ScratchRows(std::int64_t first, std::int64_t beyond, std::int64_t columns)
    : first_(first), columns_(columns), records_(beyond - first) {}

void ScratchRows::add(const Array& part, std::span<const std::int32_t> rows) {
  if (!part.sparse) {
    const std::int64_t start = file_.append(std::as_bytes(std::span(part.dense)));
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      const float* row = &part.dense[i * columns_];
      records_.at(rows[i] - first_) = {
          .start = start + (i * columns_ * word),
          .non_zeros = static_cast<std::int32_t>(columns_ - std::count(row, row + columns_, 0.0F)),
          .is_sparse = false};
    }
    return;
  }
  const SparseRows& matrix = *part.sparse;
  std::vector<std::byte> bytes(2 * word * matrix.values.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::int64_t begin = matrix.offsets[i];
    const std::int64_t count = matrix.offsets[i + 1] - begin;
    if (count == 0) continue;
    std::memcpy(&bytes[2 * word * begin], &matrix.columns[begin], word * count);
    std::memcpy(&bytes[word * ((2 * begin) + count)], &matrix.values[begin], word * count);
  }
  const std::int64_t start = file_.append(bytes);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    records_.at(rows[i] - first_) = {
        .start = start + (2 * word * matrix.offsets[i]),
        .non_zeros = static_cast<std::int32_t>(matrix.offsets[i + 1] - matrix.offsets[i])};
  }
}

Array ScratchRows::read(std::span<const std::int64_t> rows) const {
  std::vector<Extent> extents;
  extents.reserve(rows.size());
  SparseRows sparse{.offsets = {0}};
  for (const std::int64_t row : rows) {
    const Record& record = records_.at(row - first_);
    extents.push_back({record.start, record.is_sparse ? 2 * word * record.non_zeros : word * columns_});
    sparse.offsets.push_back(sparse.offsets.back() + record.non_zeros);
  }
  if (!is_sparse_) {
    std::vector<float> dense(rows.size() * columns_);
    file_.read(extents, [&](std::size_t i, const std::byte* bytes) {
      const Record& record = records_[rows[i] - first_];
      float* row = &dense[i * columns_];
      if (!record.is_sparse) std::memcpy(row, bytes, word * columns_);
      for (std::int64_t at = 0; record.is_sparse && at < record.non_zeros; ++at)
        row[word_at<std::int32_t>(bytes, at)] = word_at<float>(bytes, record.non_zeros + at);
    });
    return {.dense = std::move(dense)};
  }
  sparse.columns.own().resize(sparse.offsets.back());
  sparse.values.own().resize(sparse.offsets.back());
  file_.read(extents, [&](std::size_t i, const std::byte* bytes) {
    const Record& record = records_[rows[i] - first_];
    std::int64_t next = sparse.offsets[i];
    if (record.is_sparse) {
      std::memcpy(&sparse.columns.own()[next], bytes, word * record.non_zeros);
      std::memcpy(&sparse.values.own()[next], bytes + (word * record.non_zeros), word * record.non_zeros);
      return;
    }
    for (std::int32_t column = 0; column < columns_; ++column) {
      const auto value = word_at<float>(bytes, column);
      if (value == 0) continue;
      sparse.columns.own()[next] = column;
      sparse.values.own()[next++] = value;
    }
  });
  return {.sparse = std::move(sparse)};
}

}  // namespace famc
