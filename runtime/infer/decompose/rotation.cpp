#include "runtime/infer/decompose/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/infer/decompose/eigen.hpp"
#include "runtime/system/keys.hpp"

namespace famc {
namespace {

/// An iteration costs the rows times the square of the components, plus the cube of the components.
constexpr std::int64_t most_rows = 4096;
constexpr std::int64_t most_components = 100;

Small power(const Small& symmetric, double exponent) {
  const Spectrum found = spectrum(symmetric);
  const Eigen::VectorXd values = found.values.cwiseMax(1e-14 * found.values[0]).array().pow(exponent);
  return found.vectors * values.asDiagonal() * found.vectors.transpose();
}

/// The orthogonal matrix closest to `a`.
Small polar(const Small& a) { return a * power(a.transpose() * a, -0.5); }

Small initial_rotation(std::int64_t count, std::optional<std::uint64_t> seed) {
  if (!seed) return Small::Identity(count, count);
  Small draws(count, count);
  for (std::int64_t at = 0; at < draws.size(); ++at) draws(at) = draw_for(mix_keys(*seed, at));
  return polar(draws);
}

double square_of_row(const Matrix& a, std::int64_t row) {
  return std::inner_product(a[row], a[row] + a.columns, a[row], 0.0F);
}

/// The rows that decide the rotation, in units of the root mean square of all the loadings.
Matrix strongest_rows(const Matrix& loadings) {
  std::vector<double> squares(loadings.rows);
  for (std::int64_t row = 0; row < loadings.rows; ++row) squares[row] = square_of_row(loadings, row);
  std::vector<std::int64_t> rows(loadings.rows);
  std::iota(rows.begin(), rows.end(), 0);
  if (loadings.rows > most_rows) {
    std::ranges::nth_element(rows, rows.begin() + most_rows, std::greater(),
                             [&](std::int64_t row) { return squares[row]; });
    rows.resize(most_rows);
  }
  const double total = std::accumulate(squares.begin(), squares.end(), 0.0);
  const auto unit =
      static_cast<float>(std::sqrt(static_cast<double>(loadings.rows * loadings.columns) / total));
  Matrix strongest = select_rows(loadings, rows);
  for (float& value : strongest.values) value *= unit;
  return strongest;
}

Matrix with_equal_rows(Matrix loadings) {
  for (std::int64_t row = 0; row < loadings.rows; ++row) {
    // The constant keeps a feature with no loadings from having its rounding errors blown up.
    const auto length = static_cast<float>(std::sqrt(square_of_row(loadings, row) + 1e-4));
    for (std::int64_t k = 0; k < loadings.columns; ++k) loadings[row][k] /= length;
  }
  return loadings;
}

void to_varimax_gradient(Matrix& rotated) {
  std::vector<float> means(rotated.stride);
  const float share = 1 / static_cast<float>(rotated.rows);
  for (std::int64_t row = 0; row < rotated.rows; ++row) {
    const float* values = rotated[row];
#pragma omp simd
    for (std::int64_t k = 0; k < rotated.stride; ++k) means[k] += share * values[k] * values[k];
  }
  for (std::int64_t row = 0; row < rotated.rows; ++row) {
    float* values = rotated[row];
#pragma omp simd
    for (std::int64_t k = 0; k < rotated.stride; ++k) values[k] *= (values[k] * values[k]) - means[k];
  }
}

/// Rotating towards this minimises Huber's loss of the loadings. Varimax's fourth powers listen to the few
/// largest loadings; this listens to the many that should be zero.
void soft_threshold(Matrix& rotated) {
  float* values = rotated.values.data();
  const std::size_t size = rotated.values.size();
#pragma omp simd
  for (std::size_t at = 0; at < size; ++at) {
    const float excess = std::abs(values[at]) - 1;
    values[at] = std::copysign(0.5F * (excess + std::abs(excess)), values[at]);
  }
}

void hard_threshold(Matrix& rotated) {
  for (float& value : rotated.values) value *= static_cast<float>(std::abs(value) > 1);
}

using Goal = void (*)(Matrix&);

/// The transposed loadings times what `goal` makes of the turned ones.
Small pull(const Matrix& loadings, const Small& turn, Goal goal) {
  Matrix target = multiply(loadings, turn);
  goal(target);
  return to_small(multiply(transposed(strided(loadings)), target));
}

Small rotate_towards(const Matrix& loadings, Small rotation, Goal goal, int most_iterations) {
  for (int iteration = 0; iteration < most_iterations; ++iteration) {
    const Small direction = pull(loadings, rotation, goal);
    // A trace of the last rotation decides the directions that the goal leaves open.
    const Small next = polar(direction + 1e-6 * (direction.norm() + 1) * rotation);
    const double change = (next - rotation).cwiseAbs().maxCoeff();
    rotation = next;
    if (change < 1e-3) break;
  }
  return rotation;
}

/// Independent factors are correlated by chance in a sample, which no orthogonal rotation can show, and a
/// fit is slow to find. This takes a few least-squares steps towards the large loadings alone, for as long
/// as chance can account for the scores' correlations.
Small relax(const Matrix& loadings, Small turn, std::int64_t samples) {
  const Small inverse_gram = power(gram(loadings), -1);
  const Small identity = Small::Identity(turn.rows(), turn.cols());
  const double most_correlation = std::min(4 / std::sqrt(static_cast<double>(samples)), 0.4);
  for (int iteration = 0; iteration < 3; ++iteration) {
    const Small next = inverse_gram * pull(loadings, turn, hard_threshold);
    if (next.colwise().norm().minCoeff() < 0.1) break;  // a component with no large loading
    const Small covariance = power(next.transpose() * next, -1);
    const Eigen::VectorXd spread = covariance.diagonal().cwiseSqrt();
    const Small correlation = covariance.cwiseQuotient(spread * spread.transpose());
    if ((correlation - identity).cwiseAbs().maxCoeff() > most_correlation) break;
    turn = next * spread.asDiagonal();
  }
  return turn;
}

void turn_leading_columns(Matrix& a, const Small& turn) {
  const Matrix turned = multiply(select_columns(a, 0, turn.rows()), turn);
  for (std::int64_t row = 0; row < a.rows; ++row) std::copy_n(turned[row], turned.columns, a[row]);
}

}  // namespace

void rotate(Components& components, const Rotation& rotation) {
  const std::int64_t count = std::min({rotation.count, components.loadings.columns, most_components});
  if (count < 2) return;
  const Matrix loadings = strongest_rows(select_columns(components.loadings, 0, count));
  Small turn = initial_rotation(count, rotation.seed);
  if (rotation.varimax) {
    turn = rotate_towards(rotation.equal_rows ? with_equal_rows(loadings) : loadings, turn,
                          to_varimax_gradient, 40);
  }
  turn = rotate_towards(loadings, turn, soft_threshold, rotation.varimax ? 40 : 100);
  turn = relax(loadings, turn, components.scores.rows);
  turn_leading_columns(components.loadings, turn);
  turn_leading_columns(components.scores, turn * power(turn.transpose() * turn, -1));
}

}  // namespace famc
