#pragma once

// Data with known factors, and a data set made from them without any file.

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc::planted {

/// Row-major. NaN is missing.
struct Grid {
  int rows = 0;
  int columns = 0;
  std::vector<float> values = std::vector<float>(static_cast<std::size_t>(rows) * columns);

  float& operator()(int row, int column) { return values[(row * columns) + column]; }
  float operator()(int row, int column) const { return values[(row * columns) + column]; }
};

/// Standard Normal draws, each kept with probability `density`.
inline Grid normal(int rows, int columns, unsigned seed, double density = 1) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> draw;
  std::bernoulli_distribution kept(density);
  Grid grid{rows, columns};
  for (float& value : grid.values) value = kept(engine) ? draw(engine) : 0;
  return grid;
}

template <class Function>
Grid mapped(Grid grid, Function function) {
  for (float& value : grid.values) value = static_cast<float>(function(value));
  return grid;
}

inline Grid flipped(const Grid& grid) {
  Grid result{grid.columns, grid.rows};
  for (int i = 0; i < grid.rows; ++i) {
    for (int j = 0; j < grid.columns; ++j) result(j, i) = grid(i, j);
  }
  return result;
}

/// z w' plus Normal noise.
inline Grid product(const Grid& z, const Grid& w, double noise = 0, unsigned seed = 99) {
  Grid y = mapped(normal(z.rows, w.rows, seed), [&](float value) { return noise * value; });
  for (int i = 0; i < y.rows; ++i) {
    for (int j = 0; j < y.columns; ++j) {
      for (int k = 0; k < z.columns; ++k) y(i, j) += z(i, k) * w(j, k);
    }
  }
  return y;
}

inline Grid with_holes(const Grid& grid, double share, unsigned seed) {
  std::mt19937 engine(seed);
  std::bernoulli_distribution hidden(share);
  return mapped(grid, [&](float value) { return hidden(engine) ? NAN : value; });
}

inline double correlation(const Grid& a, int first, const Grid& b, int second) {
  double x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (int i = 0; i < a.rows; ++i) {
    const double u = a(i, first);
    const double v = b(i, second);
    x += u, y += v, xx += u * u, yy += v * v, xy += u * v;
  }
  return (xy - (x * y / a.rows)) / std::sqrt((xx - (x * x / a.rows)) * (yy - (y * y / a.rows)));
}

/// The correlation of the worst-matched true factor with its best match.
inline double recovery(const Grid& truth, const Grid& found) {
  double worst = 1;
  for (int k = 0; k < truth.columns; ++k) {
    double best = 0;
    for (int j = 0; j < found.columns; ++j) best = std::max(best, std::abs(correlation(truth, k, found, j)));
    worst = std::min(worst, best);
  }
  return worst;
}

inline double largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  double largest = a.size() == b.size() ? 0 : INFINITY;
  for (std::size_t at = 0; at < std::min(a.size(), b.size()); ++at) {
    const double difference = std::abs(a[at] - b[at]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

template <class Named>
int index_of(const std::vector<Named>& items, const std::string& name) {
  return static_cast<int>(&items.at(std::ranges::find(items, name, &Named::name) - items.begin()) -
                          items.data());
}

/// A row with no value is absent.
inline Array array_of(const Grid& grid, bool sparse) {
  Array array;
  array.missing.present = {std::vector<std::uint8_t>(grid.rows), {}};
  SparseRows rows{{0}, {}, {}};
  for (int i = 0; i < grid.rows; ++i) {
    std::uint8_t& present = array.missing.present[0][i];
    for (int j = 0; j < grid.columns; ++j) present = present != 0 || !std::isnan(grid(i, j));
    for (int j = 0; j < grid.columns; ++j) {
      const bool missing = std::isnan(grid(i, j));
      if (missing && present != 0) array.missing.holes.push_back((i * grid.columns) + j);
      if (!sparse) array.dense.own().push_back(missing ? 0 : grid(i, j));
      if (missing || grid(i, j) == 0) continue;
      rows.columns.own().push_back(j);
      rows.values.own().push_back(grid(i, j));
    }
    rows.offsets.push_back(std::ssize(rows.values));
  }
  if (sparse) array.sparse = rows;
  if (std::ranges::count(array.missing.present[0], 0) == 0) array.missing.present.clear();
  return array;
}

/// Sizes the model's axes from matrices given by input name. A label column is one column of codes.
inline Dataset bind(Model& model, const std::map<std::string, Grid>& grids, bool sparse = false) {
  Graph& graph = *model.graph;
  Dataset data;
  data.arrays.resize(model.inputs.size());
  for (const auto& [name, grid] : grids) {
    const int index = index_of(model.inputs, name);
    const Input& input = model.inputs[index];
    graph.axes[input.axes[0]].size = grid.rows;
    if (input.label_axis == no_axis) {
      graph.axes[input.axes[1]].size = grid.columns;
      data.arrays[index] = array_of(grid, sparse);
    } else {
      graph.axes[input.label_axis].size = static_cast<int>(std::ranges::max(grid.values)) + 1;
      data.arrays[index].codes.assign(grid.values.begin(), grid.values.end());
    }
  }
  for (Axis axis = 0; axis < model.axis_count; ++axis) {
    auto& labels = data.labels.emplace_back();
    for (int i = 0; i < graph.size(axis); ++i) labels.push_back(std::to_string(i + 1));
  }
  return data;
}

/// The locations of a variable that has two axes.
inline Grid locations(const Model& model, const Posterior& posterior, const std::string& name) {
  const int index = index_of(model.variables, name);
  const std::vector<Axis>& axes = model.variables[index].axes;
  return {static_cast<int>(model.graph->size(axes[0])), static_cast<int>(model.graph->size(axes[1])),
          posterior[index][Location]};
}

}  // namespace famc::planted
