#pragma once

// Seeded models that mix products, lookups, renames, masks and latents used twice, with data to match.

#include <fmt/format.h>

#include <random>

#include "compiler/graph/interpreter.hpp"
#include "compiler/objective/guide.hpp"
#include "runtime/data/dataset.hpp"
#include "tests/unit/support/model_text.hpp"

namespace famc {

struct Shape {
  int rows;
  int columns;
  int factors;
  int groups;
};

struct RandomModel {
  std::string text;
  Model model;
  Dataset data;
  TensorValues values;  ///< of the model's own data leaves, dense
};

inline std::string random_model_text(std::mt19937& random, const Shape& shape, std::string& kind) {
  const auto one_of = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  const std::string weights = one_of(
      {"Normal(0, 1)", "Laplace(0, 0.5)", "Horseshoe()", "SpikeSlab(0.3, 1)", "ARD(k)", "Normal(m, s)"});
  const std::string product = one_of(
      {"sum(k, z * w)", "sum(k, z * w)", "sum(k, u * w)", "p * sum(k, u * e * w)", "sum(k, z * (w + m))",
       "sum(k, z * sum(k2, c * w[k = k2]))", "sum(k, z * w) + sum(k, u * e)", "sum(k, z * z * w) / 2"});
  const std::string extra = one_of({"0", "b", "b + x * m", "shift[g = group]", "b + level[g = group]",
                                    "b * p + b", "relu(b) + abs(m)", "where(x > 0, b, m)", "mean(n, y)"});
  const std::string scale = one_of({"1.5", "s", "t", "sqrt(t)", "r[g = group]", "s * t"});
  kind = one_of({"real", "real", "real", "count", "count", "binary"});
  std::string likelihood = "BernoulliLogit(eta)";
  if (kind == "real")
    likelihood = fmt::format(fmt::runtime(one_of({"Normal(eta, {})", "Normal(eta, {})", "Laplace(eta, {})",
                                                  "StudentT(4, eta, {})"})),
                             scale);
  if (kind == "count")
    likelihood = one_of({"Poisson(exp(eta))", "NegativeBinomial(exp(eta), t)", "Poisson(sum(k, u * e))",
                         "Poisson(t * sum(k, u * e) + s)"});
  const std::string target =
      one_of({"", "", "target += -sum(d, w * w[k = k2])^2 / 1000", "target += -(c - c[k = k2, k2 = k])^2",
              "target += -sum(k, c[k2 = k])^2"});
  return fmt::format(R"(
axis n = {}
axis d = {}
axis k = {}
axis g = {}
axis k2 = k
data y[n, d]
data x[n]
data group[n] : g
latent m ~ Normal(0, 1)
latent s ~ LogNormal(0, 1)
latent z[n, k] ~ Normal(0, 1)
latent u[n, k] ~ Gamma(2, 3)
latent p[n] ~ Beta(2, 2)
latent w[d, k] ~ {}
latent e[d, k] ~ LogitNormal(-1, 1)
latent c[k, k2] ~ Normal(0, 1)
latent b[d] ~ Normal(m, 2)
latent t[d] ~ InverseGamma(3, 2)
latent shift[g, d] ~ Normal(0, s)
param level[g]
latent r[g] ~ HalfNormal(1)
let eta = {} + {}
observe y ~ {}
{}
)",
                     shape.rows, shape.columns, shape.factors, shape.groups, weights, product, extra,
                     likelihood, target);
}

/// Sparse or dense, and complete, with holes, or with an absent row as well.
inline void fill_observed(std::mt19937& random, const std::string& kind, const Shape& shape,
                          const Input& input, Array& array, TensorValues& values) {
  std::uniform_real_distribution<double> uniform;
  const double density = random() % 2 == 0 ? 0.08 : 0.9;
  const auto gaps = random() % 3;
  if (gaps == 2) array.missing.present = {std::vector<std::uint8_t>(shape.rows, 1), {}};
  if (gaps == 2) array.missing.present[0][1] = 0;
  SparseRows sparse{{0}};
  for (int row = 0; row < shape.rows; ++row) {
    for (int column = 0; column < shape.columns; ++column) {
      const bool absent = gaps == 2 && row == 1;
      const bool hole = !absent && gaps > 0 && uniform(random) < 0.1;
      if (hole) array.missing.holes.push_back(std::int64_t{row} * shape.columns + column);
      const double size = kind == "real"    ? 3 * uniform(random) - 1
                          : kind == "count" ? std::ceil(4 * uniform(random))
                                            : 1;
      const float entry =
          absent || hole || row == 2 || uniform(random) > density ? 0 : static_cast<float>(size);
      values[input.values->tensor].push_back(entry);
      values[input.seen->tensor].push_back(absent || hole ? 0 : 1);
      array.dense.own().push_back(entry);
      if (entry != 0) sparse.columns.own().push_back(column);
      if (entry != 0) sparse.values.own().push_back(entry);
    }
    sparse.offsets.push_back(std::ssize(sparse.values));
  }
  if (!prefers_sparse(shape.rows * shape.columns, static_cast<double>(sparse.values.size()))) return;
  array.dense.own().clear();
  array.sparse = std::move(sparse);
}

inline RandomModel random_model(unsigned seed, const Shape& shape) {
  std::mt19937 random(seed);
  std::string kind;
  RandomModel made{.text = random_model_text(random, shape, kind)};
  if (seed % 3 == 1) made.text += "guide z = Joint(k)\nguide shift = Joint(d)\n";
  if (seed % 6 == 1 && made.text.find("w[d, k] ~ Normal") != std::string::npos)
    made.text += "guide w = Joint(k)\n";
  made.model = model_from(made.text);
  made.data.arrays.resize(3);
  const std::vector<Input>& inputs = made.model.inputs;
  fill_observed(random, kind, shape, inputs[0], made.data.arrays[0], made.values);
  for (int row = 0; row < shape.rows; ++row) {
    made.values[inputs[1].values->tensor].push_back(
        made.data.arrays[1].dense.own().emplace_back(std::normal_distribution<float>()(random)));
    const int code = made.data.arrays[2].codes.emplace_back(random() % shape.groups);
    for (int group = 0; group < shape.groups; ++group)
      made.values[inputs[2].values->tensor].push_back(group == code ? 1 : 0);
  }
  return made;
}

/// Gives every leaf of the guides values that float32 holds exactly, and returns those leaves.
inline std::vector<Node> randomise_guides(unsigned seed, RandomModel& made, const Guides& guides) {
  std::mt19937 random(seed);
  std::vector<Node> leaves;
  const auto fill = [&](Node leaf, float low, float high) {
    if (!leaf) return;
    std::vector<double>& entries = made.values[leaves.emplace_back(leaf)->tensor];
    entries.resize(static_cast<std::size_t>(leaf.graph().volume(leaf->axes)));
    for (double& entry : entries) entry = std::uniform_real_distribution<float>(low, high)(random);
  };
  for (std::size_t i = 0; i < made.model.variables.size(); ++i) {
    fill(guides[i][Location], -0.5F, 0.4F);
    fill(guides[i][LogScale], -2.2F, -1.4F);
    fill(guides[i][GateLogit], -2, 2);
    fill(guides[i][Mixing], -1, 1.5F);
  }
  return leaves;
}

}  // namespace famc
