#include <doctest/doctest.h>

#include "runtime/infer/decompose/rotation.hpp"
#include "runtime/system/keys.hpp"
#include "tests/unit/support/planted_factors.hpp"

namespace famc::planted {
namespace {

Matrix matrix_of(const Grid& grid) {
  Matrix matrix(grid.rows, grid.columns);
  for (int i = 0; i < grid.rows; ++i) std::copy_n(&grid.values[i * grid.columns], grid.columns, matrix[i]);
  return matrix;
}

Grid grid_of(const Matrix& matrix) {
  Grid grid{static_cast<int>(matrix.rows), static_cast<int>(matrix.columns)};
  for (int i = 0; i < grid.rows; ++i) std::copy_n(matrix[i], grid.columns, &grid(i, 0));
  return grid;
}

Centred centred_of(const Grid& grid, bool sparse, Support support = Support::Real) {
  const auto observed =
      std::make_shared<ObservedRuns>(Observed{grid.rows, grid.columns, array_of(grid, sparse)});
  return {observed, std::make_shared<Transform>(transform_for(*observed, support)),
          observed->rows_by_group({}, {}, -1).front()};
}

Grid plainly_centred(Grid grid) {
  for (int j = 0; j < grid.columns; ++j) {
    double sum = 0;
    int count = 0;
    for (int i = 0; i < grid.rows; ++i) {
      if (!std::isnan(grid(i, j))) sum += grid(i, j), ++count;
    }
    for (int i = 0; i < grid.rows; ++i) grid(i, j) = std::isnan(grid(i, j)) ? 0 : grid(i, j) - (sum / count);
  }
  return grid;
}

Components components_of(const Grid& grid, int count) {
  return truncated_svd({{{centred_of(grid, false)}, std::vector<float>(grid.columns, 1)}},
                       label_keys({}, grid.rows), count);
}

Grid reconstruction(const Components& components) {
  return product(grid_of(components.scores), grid_of(components.loadings));
}

TEST_CASE("decompose: products with centred data match plain loops at awkward sizes") {
  for (const auto& [rows, columns, width] : {std::tuple{3, 1, 1}, {7, 300, 17}, {401, 131, 33}}) {
    const Grid y = with_holes(normal(rows, columns, 1, 0.5), columns > 1 ? 0.2 : 0, 2);
    const Grid right = normal(columns, width, 3);
    const Grid left = normal(rows, width, 4);
    for (const bool sparse : {false, true}) {
      const Centred centred = centred_of(y, sparse);
      CHECK(largest_difference(grid_of(multiply(centred, matrix_of(right))).values,
                               product(plainly_centred(y), flipped(right)).values) < 2e-4);
      CHECK(largest_difference(grid_of(multiply_transposed(centred, matrix_of(left))).values,
                               product(flipped(plainly_centred(y)), flipped(left)).values) < 2e-4);
    }
  }
}

TEST_CASE("decompose: counts lose their library size") {
  Grid counts{3, 40};
  for (int j = 0; j < counts.columns; ++j) {
    for (int i = 0; i < counts.rows; ++i) counts(i, j) = static_cast<float>((j % 4) * (i + 1));
  }
  for (const bool sparse : {false, true}) {
    const Centred centred = centred_of(counts, sparse, Support::Count);
    CHECK(std::ranges::max(centred.squares) < 1e-10);
    CHECK(centred.means[3] == doctest::Approx(std::log1p(6)));
  }
}

TEST_CASE("decompose: the SVD finds known singular values") {
  // Cosines of different frequencies are orthogonal and have mean zero.
  const auto waves = [](int size, double ratio) {
    Grid grid{size, 50};
    for (int i = 0; i < size; ++i) {
      for (int k = 0; k < grid.columns; ++k)
        grid(i, k) = std::pow(ratio, k) * std::cos(M_PI * (i + 0.5) * (k + 1) / size);
    }
    return grid;
  };
  const Components found = components_of(product(waves(90, 1), waves(70, 0.9)), 5);
  REQUIRE(found.loadings.columns == 5);
  const Grid squares = product(flipped(grid_of(found.loadings)), flipped(grid_of(found.loadings)));
  for (int k = 0; k < 5; ++k) {
    CHECK(squares(k, k) == doctest::Approx(std::pow(0.81, k) * 70 / 4).epsilon(1e-4));
    CHECK(std::abs(correlation(waves(90, 1), k, grid_of(found.scores), k)) > 0.9999);
  }
}

TEST_CASE("decompose: the SVD stops at the rank, and tells signal from noise") {
  const Grid exact = product(normal(30, 3, 1), normal(12, 3, 2));
  CHECK(components_of(exact, 50).scores.columns == 3);
  CHECK(largest_difference(reconstruction(components_of(exact, 50)).values, plainly_centred(exact).values) <
        1e-4);
  CHECK(components_of(Grid{5, 4}, 3).scores.columns == 0);
  CHECK(components_of(product(normal(150, 4, 1), normal(80, 4, 2), 1), 12).clear == 4);
  CHECK(components_of(normal(150, 80, 1), 12).clear == 0);
}

TEST_CASE("decompose: rotation finds sparse factors and keeps the product") {
  const Grid z = normal(200, 6, 1);
  Components components = components_of(product(z, normal(300, 6, 2, 0.1), 0.3), 10);
  const Grid before = reconstruction(components);
  CHECK(recovery(z, grid_of(components.scores)) < 0.9);
  rotate(components, {.count = components.clear});
  CHECK(recovery(z, grid_of(components.scores)) > 0.996);
  CHECK(largest_difference(reconstruction(components).values, before.values) < 1e-4);
  const Grid squares = product(flipped(grid_of(components.scores)), flipped(grid_of(components.scores)));
  for (int k = 0; k < 10; ++k) CHECK(squares(k, k) == doctest::Approx(200).epsilon(1e-3));
}

}  // namespace
}  // namespace famc::planted
