#include "runtime/infer/decompose/svd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "runtime/infer/decompose/eigen.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

constexpr std::int64_t oversampling = 8;

void scale_rows(Matrix& a, const std::vector<float>& weights) {
  for (std::int64_t row = 0; row < a.rows; ++row) {
    float* values = a[row];
    const float weight = weights[row];
#pragma omp simd
    for (std::int64_t k = 0; k < a.stride; ++k) values[k] *= weight;
  }
}

/// The transposed view times `basis`.
Matrix project(const WeightedView& view, const Matrix& basis) {
  Matrix sum;
  for (const Centred& group : view.groups) {
    Matrix part = multiply_transposed(group, select_rows(basis, group.rows));
    if (!sum.values.empty())
      std::ranges::transform(part.values, sum.values, part.values.begin(), std::plus());
    sum = std::move(part);
  }
  scale_rows(sum, view.weights);
  return sum;
}

/// The whole matrix times its transpose times `basis`.
Matrix power_step(const std::vector<WeightedView>& views, const Matrix& basis) {
  Matrix result(basis.rows, basis.columns);
  for (const WeightedView& view : views) {
    Matrix projected = project(view, basis);
    scale_rows(projected, view.weights);
    for (const Centred& group : view.groups) {
      const Matrix part = multiply(group, projected);
      for (std::int64_t i = 0; i < part.rows; ++i) {
        float* sums = result[group.rows[i]];
        std::transform(sums, sums + part.columns, part[i], sums, std::plus());
      }
    }
  }
  return result;
}

/// How many of the falling `values` are more than `share` of the first.
std::int64_t count_above(const Eigen::VectorXd& values, double share) {
  return (values.array() > std::max(share * values[0], 0.0)).count();
}

/// Enough for a component half as large again as the noise to outgrow all the directions that the basis
/// lacks, and more where they are cheap. It depends on the shape alone, so sparse and dense storage agree.
int iterations_for(double rows, double columns, double width) {
  const double needed = 1 + (std::log(std::min(rows, columns) / width) / std::log(1.5 * 1.5));
  return static_cast<int>(std::clamp(std::max(needed, 6e8 / (rows * columns * width)), 3.0, 10.0));
}

/// The largest squared singular value of noise whose columns have these variances: the edge of the
/// Marchenko-Pastur law, which is the least of rows / m + sum t / (1 - t m) over m.
double noise_edge(const std::vector<double>& variances, double rows) {
  constexpr int bins = 256;
  const double largest = std::ranges::max(variances);
  if (!(largest > 0)) return 0;
  std::array<double, bins + 1> sums{};
  for (const double variance : variances) {
    if (variance > 0) sums[static_cast<int>(bins * variance / largest)] += variance;
  }
  double edge = INFINITY;
  for (int step = 1; step < 200; ++step) {
    const double share = 1 / (1 + std::exp((step - 100) * 0.07));  // m, times the largest variance
    double value = rows * largest / share;
    for (int bin = 0; bin <= bins; ++bin)
      value += sums[bin] / (1 - (share * std::min(bin + 0.5, 1.0 * bins) / bins));
    edge = std::min(edge, value);
  }
  return edge;
}

/// Up to the last component that is larger than noise would be, with the variances that it leaves.
int count_clear(const std::vector<WeightedView>& views, const Matrix& loadings,
                const Eigen::VectorXd& squares, double rows) {
  std::vector<double> left;
  for (const WeightedView& view : views) {
    for (std::size_t column = 0; column < view.weights.size(); ++column) {
      double sum = view.explained.empty() ? 0 : -view.explained[column];
      for (const Centred& group : view.groups) sum += group.squares[column];
      const float* loading = loadings[std::ssize(left)];
      left.push_back((sum * view.weights[column] * view.weights[column] / rows) -
                     std::inner_product(loading, loading + loadings.columns, loading, 0.0));
    }
  }
  constexpr double margin = 1.1;
  const auto columns = static_cast<double>(left.size());
  for (auto count = static_cast<int>(loadings.columns); count > 0; --count) {
    // The components so far took their share of the noise with them.
    const double kept = (1 - (count / rows)) * (1 - (count / columns));
    if (squares[count - 1] * kept >= margin * noise_edge(left, rows)) return count;
    for (std::int64_t column = 0; column < loadings.rows; ++column) {
      left[column] += loadings[column][count - 1] * loadings[column][count - 1];
    }
  }
  return 0;
}

}  // namespace

Matrix orthonormalise(const Matrix& a) {
  const Spectrum found = spectrum(gram(a));
  const std::int64_t rank = count_above(found.values, 1e-13);
  return multiply(
      a, found.vectors.leftCols(rank) * found.values.head(rank).cwiseSqrt().cwiseInverse().asDiagonal());
}

std::vector<double> explained_squares(const WeightedView& view, const Matrix& known) {
  std::vector<double> squares(view.weights.size());
  if (known.columns == 0) return squares;
  const Matrix along = project(view, known);
  for (std::int64_t j = 0; j < along.rows; ++j)
    squares[j] = std::inner_product(along[j], along[j] + along.columns, along[j], 0.0);
  return squares;
}

Components truncated_svd(const std::vector<WeightedView>& views, const std::vector<std::uint64_t>& row_keys,
                         std::int64_t count, const Matrix& known) {
  const std::int64_t rows = std::ssize(row_keys);
  std::int64_t columns = 0;
  for (const WeightedView& view : views) columns += std::ssize(view.weights);
  if (known.columns >= rows) return {Matrix(rows, 0), Matrix(columns, 0), 0};

  // The padding is multiplied in any case, so it may as well oversample.
  Matrix basis(rows, Matrix(0, std::min({count, rows, columns}) + oversampling).stride);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t k = 0; k < basis.columns; ++k) basis[row][k] = draw_for(mix_keys(row_keys[row], k));
  }
  const int iterations = iterations_for(static_cast<double>(rows), static_cast<double>(columns),
                                        static_cast<double>(basis.columns));
  for (int iteration = 0; iteration < iterations; ++iteration) {
    basis = power_step(views, basis);
    if (known.columns > 0) {
      const Matrix along = multiply(strided(known), multiply(transposed(strided(known)), basis));
      std::ranges::transform(basis.values, along.values, basis.values.begin(), std::minus());
    }
    basis = orthonormalise(basis);
    if (basis.columns == 0) return {Matrix(rows, 0), Matrix(columns, 0), 0};
  }

  Matrix projected(columns, basis.columns);
  auto next = projected.values.begin();
  for (const WeightedView& view : views) next = std::ranges::copy(project(view, basis).values, next).out;
  const Spectrum found = spectrum(gram(projected));
  const std::int64_t rank = std::min(count, count_above(found.values, 1e-6));
  const Small leading = found.vectors.leftCols(rank);
  const double root = std::sqrt(static_cast<double>(rows));
  Components components{multiply(basis, leading * root), multiply(projected, leading / root)};
  components.clear =
      count_clear(views, components.loadings, found.values, static_cast<double>(rows - known.columns));
  return components;
}

Matrix take_outer_side(Matrix& unfolded, std::int64_t size) {
  constexpr std::int64_t rounds = 10;  // of power iteration
  Matrix outer(size, unfolded.columns);
  Matrix inner(unfolded.rows / size, unfolded.columns);
  for (std::int64_t k = 0; k < unfolded.columns; ++k) {
    Small runs(inner.rows, size);
    for (std::int64_t at = 0; at < unfolded.rows; ++at) runs(at) = unfolded[at][k];
    Eigen::VectorXd multiples = runs.colwise().norm();
    for (std::int64_t round = 0; round < rounds; ++round)
      multiples = (Small(runs.transpose()) * (runs * multiples).eval()).normalized();
    multiples *= std::copysign(std::sqrt(size), multiples.sum());
    const Eigen::VectorXd run = runs * multiples / size;
    for (std::int64_t i = 0; i < size; ++i) outer[i][k] = static_cast<float>(multiples[i]);
    for (std::int64_t row = 0; row < inner.rows; ++row) inner[row][k] = static_cast<float>(run[row]);
  }
  unfolded = std::move(inner);
  return outer;
}

}  // namespace famc
