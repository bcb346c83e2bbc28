#include "runtime/infer/decompose/centred.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

namespace famc {
namespace {

/// With fewer features a row's total is mostly signal, and dividing by it would remove that.
constexpr std::int64_t fewest_for_size_factors = 20;
constexpr std::int64_t strip_width = 256;

/// Zero stays zero, so missing entries do too.
void apply(const Transform& transform, std::int64_t row, std::span<float> values) {
  if (transform.kind == Transform::Kind::None) return;
  for (float& value : values) {
    if (value == 0) continue;
    const bool count = transform.kind == Transform::Kind::LogCount;
    value = std::log(count ? 1 + (value * transform.row_factors[row]) : std::abs(value));
  }
}

/// The transformed rows, with zeros in the holes of a dense run, and room after each sparse row for its
/// holes.
CentredRun transform_run(const Observed& observed, RowList own, const Transform& transform, RowList rows) {
  CentredRun run;
  for (const std::int64_t row : own) run.holes.push_back(observed.holes(row));
  const std::optional<SparseRows>& source = observed.array.sparse;
  std::vector<std::int64_t>& offsets = run.sparse.offsets = {0};
  const auto start = [&](std::int64_t row) { return source ? source->offsets[row] : row * observed.columns; };
  for (std::size_t i = 0; i < own.size(); ++i)
    offsets.push_back(offsets.back() + start(own[i] + 1) - start(own[i]) +
                      (source ? std::ssize(run.holes[i]) : 0));
  if (!source) run.dense = std::make_shared_for_overwrite<float[]>(offsets.back());
  run.sparse.columns.own().resize(source ? offsets.back() : 0);
  run.sparse.values.own().resize(source ? offsets.back() : 0);
#pragma omp parallel for schedule(dynamic, 16)
  for (std::size_t i = 0; i < own.size(); ++i) {
    const std::int64_t stored = start(own[i] + 1) - start(own[i]);
    float* values = (source ? run.sparse.values.own().data() : run.dense.get()) + offsets[i];
    if (source)
      std::copy_n(source->columns.data() + start(own[i]), stored,
                  run.sparse.columns.own().data() + offsets[i]);
    std::copy_n((source ? source->values : observed.array.dense).data() + start(own[i]), stored, values);
    apply(transform, rows[i], {values, values + stored});
  }
  return run;
}

/// Calls `visit(column, entry)` on each entry that is stored, in the order of the rows for each column.
template <class Visit>
void for_each_entry(CentredRun& run, std::int64_t columns, Visit visit) {
  std::vector<float>& values = run.sparse.values.own();
  for (std::size_t at = 0; at < values.size(); ++at) visit(run.sparse.columns[at], values[at]);
#pragma omp parallel for if (columns > strip_width)
  for (std::int64_t left = 0; left < (run.dense ? columns : 0); left += strip_width) {
    for (std::int64_t i = 0; i < std::ssize(run.holes); ++i) {
      float* row = run.dense.get() + (i * columns);
#pragma omp simd
      for (std::int64_t j = left; j < std::min(left + strip_width, columns); ++j) visit(j, row[j]);
    }
  }
}

/// Each sparse row's holes follow its non-zeros: the products do not need columns in order.
void subtract_means(CentredRun& run, const std::vector<double>& means) {
  const std::int64_t columns = std::ssize(means);
  if (run.dense)
    for_each_entry(run, columns, [&](std::int64_t j, float& x) { x = static_cast<float>(x - means[j]); });
  for (std::int64_t i = 0; i < std::ssize(run.holes); ++i) {
    std::int64_t at = run.sparse.offsets[i + 1] - std::ssize(run.holes[i]);
    for (const std::int64_t hole : run.holes[i]) {
      if (run.dense) {
        run.dense[(i * columns) + (hole % columns)] = 0;
      } else {
        run.sparse.columns.own()[at] = static_cast<std::int32_t>(hole % columns);
        run.sparse.values.own()[at++] = static_cast<float>(means[hole % columns]);
      }
    }
  }
}

Strided dense_part(const CentredRun& run, std::int64_t columns) {
  return {run.dense.get(), std::ssize(run.holes), columns, columns, 1};
}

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

Transform transform_for(const ObservedRuns& observed, Support support) {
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

Centred::Centred(std::shared_ptr<const ObservedRuns> observed, std::shared_ptr<const Transform> transform,
                 std::vector<std::int64_t> own_rows)
    : rows(std::move(own_rows)),
      columns(observed->columns),
      counts(columns),
      means(columns),
      squares(columns),
      observed_(std::move(observed)),
      transform_(std::move(transform)) {
  bool is_sparse = false;
  observed_->for_each(rows, [&](std::int64_t first, const Observed& part, RowList own) {
    CentredRun run = transform_run(part, own, *transform_, RowList(rows).subspan(first));
    for (std::int64_t j = 0; j < columns; ++j)
      counts[j] += part.is_present(1, j) ? static_cast<double>(own.size()) : 0;
    for (const std::int64_t hole : run.holes | std::views::join) --counts[hole % columns];
    for_each_entry(run, columns, [&](std::int64_t j, double x) { means[j] += x; });
    is_sparse = !run.dense;
    if (is_sparse) for_each_entry(run, columns, [&](std::int64_t j, double x) { squares[j] += x * x; });
    if (observed_->is_one_run()) whole_ = std::move(run);
  });
  for (std::int64_t j = 0; j < columns; ++j) {
    const double total = std::exchange(means[j], means[j] / std::max(counts[j], 1.0));
    if (is_sparse) squares[j] = std::max(squares[j] - (total * means[j]), 0.0);
  }
  if (whole_) subtract_means(*whole_, means);
  if (is_sparse) return;
  for_each([&](CentredRun run) {
    for_each_entry(run, columns, [&](std::int64_t j, double x) { squares[j] += x * x; });
  });
}

void Centred::for_each(const std::function<void(const CentredRun&)>& visit) const {
  if (whole_) return visit(*whole_);
  observed_->for_each(rows, [&](std::int64_t first, const Observed& part, RowList own) {
    CentredRun run = transform_run(part, own, *transform_, RowList(rows).subspan(first));
    run.first = first;
    subtract_means(run, means);
    visit(run);
  });
}

Matrix multiply(const Centred& a, const Matrix& b) {
  Matrix result(0, b.columns);
  a.for_each([&](const CentredRun& run) {
    Matrix part = run.dense ? multiply(dense_part(run, a.columns), b) : multiply(run.sparse, b);
    if (!run.dense)
      subtract_from_rows(part, unit_weight,
                         sum_rows(b, [&](std::int64_t column) { return a.means[column]; }));
    result.rows += part.rows;
    result.values.insert(result.values.end(), part.values.begin(), part.values.end());
  });
  return result;
}

Matrix multiply_transposed(const Centred& a, const Matrix& b) {
  Matrix result(a.columns, b.columns);
  a.for_each([&](const CentredRun& run) {
    const Matrix own = select_rows(b, run.first, std::ssize(run.holes));
    Matrix part = run.dense ? multiply(transposed(dense_part(run, a.columns)), own)
                            : multiply_transposed(run.sparse, a.columns, own);
    if (!run.dense)
      subtract_from_rows(
          part, [&](std::int64_t column) { return a.means[column]; }, sum_rows(own, unit_weight));
    std::ranges::transform(result.values, part.values, result.values.begin(), std::plus());
  });
  return result;
}

}  // namespace famc
