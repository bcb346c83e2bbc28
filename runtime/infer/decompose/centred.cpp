#include "runtime/infer/decompose/centred.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace famc {
namespace {

using Holes = std::span<const std::int64_t>;

/// With fewer features a row's total is mostly signal, and dividing by it would remove that.
constexpr std::int64_t fewest_for_size_factors = 20;
constexpr std::int64_t strip_width = 256;

/// Zero stays zero, so missing entries do too.
void apply(const Transform& transform, std::int64_t row, std::span<float> values) {
  if (transform.kind == Transform::Kind::None) return;
  for (float& value : values) {
    if (value <= 0) continue;
    const bool count = transform.kind == Transform::Kind::LogCount;
    value = std::log(count ? 1 + (value * transform.row_factors[row]) : value);
  }
}

/// Fills the columns from `left` on. Both passes over a strip find it in the cache.
void centre_strip(const Observed& observed, const Transform& transform, const std::vector<Holes>& holes,
                  std::int64_t left, Centred& result) {
  const std::int64_t width = std::min(strip_width, result.columns - left);
  const auto strip = [&](std::int64_t i) { return result.dense.get() + (i * result.columns) + left; };
  double* means = result.means.data() + left;
  double* squares = result.squares.data() + left;
  for (std::int64_t i = 0; i < std::ssize(result.rows); ++i) {
    float* values = strip(i);
    std::copy_n(observed.array->dense.data() + (result.rows[i] * result.columns) + left, width, values);
    apply(transform, result.rows[i], {values, values + width});
#pragma omp simd
    for (std::int64_t j = 0; j < width; ++j) means[j] += values[j];
  }
  for (std::int64_t j = 0; j < width; ++j) means[j] /= std::max(result.counts[left + j], 1.0);
  for (std::int64_t i = 0; i < std::ssize(result.rows); ++i) {
    float* values = strip(i);
#pragma omp simd
    for (std::int64_t j = 0; j < width; ++j) values[j] = static_cast<float>(values[j] - means[j]);
    const std::int64_t first = (result.rows[i] * result.columns) + left;
    for (auto at = std::ranges::lower_bound(holes[i], first); at != holes[i].end() && *at < first + width;
         ++at) {
      values[*at - first] = 0;
    }
#pragma omp simd
    for (std::int64_t j = 0; j < width; ++j) squares[j] += static_cast<double>(values[j]) * values[j];
  }
}

/// Each row's holes follow its non-zeros: the products do not need columns in order.
void centre_sparse(const SparseRows& source, const Transform& transform, const std::vector<Holes>& holes,
                   Centred& result) {
  SparseRows& sparse = result.sparse;
  const std::int64_t rows = std::ssize(result.rows);
  const auto stored = [&](std::int64_t i) {
    return source.offsets[result.rows[i] + 1] - source.offsets[result.rows[i]];
  };
  sparse.offsets.assign(rows + 1, 0);
  for (std::int64_t i = 0; i < rows; ++i)
    sparse.offsets[i + 1] = sparse.offsets[i] + stored(i) + std::ssize(holes[i]);
  sparse.columns.own().resize(sparse.offsets.back());
  sparse.values.own().resize(sparse.offsets.back());
#pragma omp parallel for schedule(dynamic, 64)
  for (std::int64_t i = 0; i < rows; ++i) {
    const std::int64_t from = source.offsets[result.rows[i]];
    float* values = sparse.values.own().data() + sparse.offsets[i];
    std::copy_n(source.columns.data() + from, stored(i), sparse.columns.own().data() + sparse.offsets[i]);
    std::copy_n(source.values.data() + from, stored(i), values);
    apply(transform, result.rows[i], {values, values + stored(i)});
  }
  for (std::size_t at = 0; at < sparse.values.size(); ++at) {
    const double value = sparse.values[at];
    result.means[sparse.columns[at]] += value;
    result.squares[sparse.columns[at]] += value * value;
  }
  for (std::int64_t j = 0; j < result.columns; ++j) {
    const double total = result.means[j];
    result.means[j] = total / std::max(result.counts[j], 1.0);
    result.squares[j] = std::max(result.squares[j] - (total * result.means[j]), 0.0);
  }
  for (std::int64_t i = 0; i < rows; ++i) {
    std::int64_t at = sparse.offsets[i] + stored(i);
    for (const std::int64_t hole : holes[i]) {
      sparse.columns.own()[at] = static_cast<std::int32_t>(hole - (result.rows[i] * result.columns));
      sparse.values.own()[at] = static_cast<float>(result.means[sparse.columns[at]]);
      ++at;
    }
  }
}

Strided dense_part(const Centred& a) { return {a.dense.get(), std::ssize(a.rows), a.columns, a.columns, 1}; }

/// The sum of the rows of `a`, each times its weight.
template <class Weight>
std::vector<float> sum_rows(const Matrix& a, const Weight& weight) {
  std::vector<double> sums(a.columns);
  for (std::int64_t i = 0; i < a.rows; ++i) {
    for (std::int64_t k = 0; k < a.columns; ++k) sums[k] += weight(i) * a[i][k];
  }
  return {sums.begin(), sums.end()};
}

template <class Weight>
void subtract_from_rows(Matrix& a, const Weight& weight, const std::vector<float>& row) {
  for (std::int64_t i = 0; i < a.rows; ++i) {
    for (std::int64_t k = 0; k < a.columns; ++k) a[i][k] -= static_cast<float>(weight(i)) * row[k];
  }
}

double unit_weight(std::int64_t /*row*/) { return 1; }

}  // namespace

Transform transform_for(const Observed& observed, Support support) {
  if (support == Support::Positive) return {Transform::Kind::Log, {}};
  if (support != Support::Count) return {};
  Transform transform{Transform::Kind::LogCount, std::vector<float>(observed.rows, 1)};
  if (observed.columns < fewest_for_size_factors) return transform;
  const std::vector<double> totals = observed.row_totals();
  const auto filled =
      static_cast<double>(std::ranges::count_if(totals, [](double total) { return total > 0; }));
  const double usual = std::accumulate(totals.begin(), totals.end(), 0.0) / std::max(filled, 1.0);
  for (std::int64_t row = 0; row < observed.rows; ++row) {
    if (totals[row] > 0) transform.row_factors[row] = static_cast<float>(usual / totals[row]);
  }
  return transform;
}

Centred centre(const Observed& observed, const Transform& transform, std::vector<std::int64_t> rows) {
  Centred result;
  result.rows = std::move(rows);
  result.columns = observed.columns;
  result.means.resize(observed.columns);
  result.squares.resize(observed.columns);
  for (std::int64_t column = 0; column < observed.columns; ++column) {
    result.counts.push_back(observed.is_present(1, column) ? static_cast<double>(result.rows.size()) : 0);
  }
  std::vector<Holes> holes;
  for (const std::int64_t row : result.rows) {
    holes.push_back(observed.holes(row));
    for (const std::int64_t at : holes.back()) --result.counts[at - (row * observed.columns)];
  }
  if (const auto& sparse = observed.array->sparse) {
    centre_sparse(*sparse, transform, holes, result);
    return result;
  }
  result.dense = std::make_shared_for_overwrite<float[]>(result.rows.size() * observed.columns);
#pragma omp parallel for if (observed.columns > strip_width)
  for (std::int64_t left = 0; left < observed.columns; left += strip_width) {
    centre_strip(observed, transform, holes, left, result);
  }
  return result;
}

Matrix multiply(const Centred& a, const Matrix& b) {
  if (a.dense) return multiply(dense_part(a), b);
  Matrix result = multiply(a.sparse, b);
  subtract_from_rows(result, unit_weight, sum_rows(b, [&](std::int64_t column) { return a.means[column]; }));
  return result;
}

Matrix multiply_transposed(const Centred& a, const Matrix& b) {
  if (a.dense) return multiply(transposed(dense_part(a)), b);
  Matrix result = multiply_transposed(a.sparse, a.columns, b);
  subtract_from_rows(result, [&](std::int64_t column) { return a.means[column]; }, sum_rows(b, unit_weight));
  return result;
}

}  // namespace famc
