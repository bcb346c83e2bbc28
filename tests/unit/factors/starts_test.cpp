#include "runtime/infer/starts/starts.hpp"

#include <doctest/doctest.h>
#include <omp.h>

#include <numeric>

#include "runtime/infer/decompose/observed.hpp"
#include "tests/unit/support/model_text.hpp"
#include "tests/unit/support/planted_factors.hpp"

namespace famc::planted {
namespace {

const std::string six_factors = "axis n, d\naxis k = 6\ndata y[n, d]\n";
const std::string normal_sides = "latent z[n, k] ~ Normal(0, 1)\nlatent w[d, k] ~ Normal(0, 1)\n";
const std::string plain = six_factors + normal_sides + "observe y ~ Normal(sum(k, z * w), 1)\n";

const Grid true_z = normal(120, 3, 1);
const Grid true_w = normal(90, 3, 2, 0.2);
const Grid true_y = product(true_z, true_w, 0.1);

struct Started {
  Model model;
  Start start;

  Started(const std::string& text, const std::map<std::string, Grid>& grids, bool sparse = false,
          int attempt = 0)
      : model(model_from(text)), start(make_start(model, planted::bind(model, grids, sparse), 0, attempt)) {}

  Grid operator[](const std::string& name) const { return locations(model, start.posterior, name); }
  const GuideValues& guide(const std::string& name) const {
    return start.posterior[index_of(model.variables, name)];
  }
};

double rms_difference(const Grid& a, const Grid& b) {
  double sum = 0;
  for (std::size_t at = 0; at < a.values.size(); ++at) sum += std::pow(a.values[at] - b.values[at], 2);
  return std::sqrt(sum / static_cast<double>(a.values.size()));
}

TEST_CASE("starts: variables begin at their init, or at a typical value given the earlier ones") {
  const Started started(R"(
    axis n, d
    data y[n, d]
    latent level ~ Normal(5000, 1)
    latent shift[d] ~ Normal(level + mean(n, y), 1)
    latent noise ~ LogNormal(2, 1)
    latent effect[d] ~ SpikeSlab(0.2, 1)
    param share : unit = 0.75
    param impossible : positive = mean(n, mean(d, -y))
    observe y ~ Normal(abs(shift) + share * effect, noise + impossible)
  )",
                        {{"y", {2, 2, {1, 10, 3, NAN}}}});
  CHECK(started.guide("level")[Location] == std::vector<float>{5000});
  CHECK(started.guide("shift")[Location] == std::vector<float>{5002, 5010});
  CHECK(started.guide("noise")[Location][0] == doctest::Approx(2));
  CHECK(started.guide("noise")[LogScale][0] == doctest::Approx(std::log(0.1)));
  CHECK(started.guide("effect")[Location] == std::vector<float>{0, 0});
  CHECK(started.guide("effect")[GateLogit][1] == doctest::Approx(std::log(0.25)));
  CHECK(started.guide("share")[Location][0] == doctest::Approx(std::log(3)));
  CHECK(started.guide("share")[LogScale].empty());
  CHECK(started.guide("impossible")[Location][0] == 0);
  CHECK(started.start.informed.empty());
}

TEST_CASE("starts: free factors begin near the truth, in the model's units") {
  const Started started(six_factors + "latent z[k, n] ~ Normal(0, 1)\nlatent w[d, k] ~ Horseshoe()\n" +
                            "observe y ~ Normal(50 * sum(k, z * w), 1)",
                        {{"y", true_y}});
  const Grid z = flipped(started["z"]);
  CHECK(recovery(true_z, z) > 0.995);
  CHECK(rms_difference(mapped(product(z, started["w"]), [](float value) { return 50 * value; }), true_y) <
        0.15);
  CHECK(started.start.informed == std::vector{index_of(started.model.variables, "z")});
  const Grid squares = product(started["z"], started["z"]);
  for (int k = 0; k < 6; ++k) CHECK(squares(k, k) == doctest::Approx(k < 3 ? 120 : 0.012).epsilon(1e-3));
}

TEST_CASE("starts: gates open where a loading is large") {
  const Started started(six_factors + "latent z[n, k] ~ Normal(0, 1)\nlatent w[d, k] ~ SpikeSlab(0.5, 1)\n" +
                            "observe y ~ Normal(sum(k, z * w), 1)",
                        {{"y", true_y}});
  const GuideValues& w = started.guide("w");
  for (std::size_t at = 0; at < w[Location].size(); ++at) {
    if (std::abs(w[Location][at]) > 0.3) CHECK(w[GateLogit][at] > 2);
    if (std::abs(w[Location][at]) < 0.005) CHECK(w[GateLogit][at] < -2);
  }
}

TEST_CASE("starts: views in other units, transposed, with holes and absent rows, share their factors") {
  const std::string text = R"(
    axis n, d, e
    axis k = 6
    data a[n, d]
    data b[e, n]
    latent z[n, k] ~ Normal(0, 1)
    latent v[d, k] ~ Normal(0, 1)
    latent w[e, k] ~ Normal(0, 1)
    observe a ~ Normal(sum(k, z * v), 1)
    observe b ~ Normal(sum(k, z * w), 1)
  )";
  Grid a = with_holes(true_y, 0.1, 3);
  std::fill_n(a.values.begin(), 5 * a.columns, NAN);
  const Grid b = with_holes(flipped(product(true_z, normal(70, 3, 4, 0.2), 0.1)), 0.1, 5);
  const Started first(text, {{"a", a}, {"b", b}});
  const Started moved(text, {{"a", mapped(a, [](float value) { return value + 4000; })},
                             {"b", mapped(b, [](float value) { return value * 1e-4; })}});
  CHECK(recovery(true_z, first["z"]) > 0.95);
  CHECK(rms_difference(first["z"], moved["z"]) < 0.02);
}

TEST_CASE("starts: storage, row order and thread count change nothing") {
  const Grid y = with_holes(product(normal(300, 3, 1, 0.3), normal(900, 3, 2, 0.2)), 0.02, 3);
  const Started dense(plain, {{"y", y}});
  CHECK(rms_difference(dense["z"], Started(plain, {{"y", y}}, true)["z"]) < 0.01);

  Model model = model_from(plain);
  Grid reversed = y;
  std::ranges::reverse(reversed.values);
  Dataset data = planted::bind(model, {{"y", reversed}});
  std::ranges::reverse(data.labels[0]);
  const Grid z = locations(model, make_start(model, data, 0, 0).posterior, "z");
  const Grid expected = dense["z"];
  double largest = 0;
  for (int i = 0; i < z.rows; ++i) {
    for (int k = 0; k < z.columns; ++k)
      largest = std::max<double>(largest, std::abs(z(z.rows - 1 - i, k) - expected(i, k)));
  }
  CHECK(largest < 0.05);

  const int threads = omp_get_max_threads();
  for (const bool sparse : {false, true}) {
    omp_set_num_threads(1);
    const Started one(plain, {{"y", y}}, sparse);
    omp_set_num_threads(3);
    CHECK(one["w"].values == Started(plain, {{"y", y}}, sparse)["w"].values);
  }
  omp_set_num_threads(threads);
}

TEST_CASE("starts: a function of sparse data stays sparse, and starts like the same values given directly") {
  const Grid y = mapped(true_y, [](float value) { return std::max(value - 0.5F, 0.0F); });
  Grid x = y;
  for (int i = 0; i < y.rows; ++i) {
    const float total = std::accumulate(&x(i, 0), &x(i, 0) + y.columns, 1.0F);
    for (int j = 0; j < y.columns; ++j) x(i, j) = std::log1p(10 * y(i, j) / total);
  }
  const Started direct(plain, {{"y", x}});
  const std::string text = six_factors + normal_sides +
                           "let x = log1p(10 * y / (1 + sum(d, y)))\nobserve x ~ Normal(sum(k, z * w), 1)";
  for (const bool sparse : {false, true}) {
    CHECK(rms_difference(direct["z"], Started(text, {{"y", y}}, sparse)["z"]) < 0.01);
  }
  Model model = model_from(text);
  const Dataset data = planted::bind(model, {{"y", y}}, true);
  const FactorSet set = find_factor_sets(model).at(0);
  CHECK(observed_matrix(model, data, set.views[0], set.scores.axis).array.dense.empty());
}

TEST_CASE("starts: degenerate data give finite starts with factors that differ") {
  for (const Grid& y :
       {normal(1, 1, 1), normal(3, 40, 1), normal(40, 1, 1), Grid{9, 9}, with_holes(Grid{9, 9}, 1, 1)}) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Started started(plain, {{"y", y}}, false, attempt);
      const auto is_finite = [](float value) { return std::isfinite(value); };
      CHECK(std::ranges::all_of(started["z"].values, is_finite));
      CHECK(std::ranges::all_of(started["w"].values, is_finite));
      CHECK(started["z"](0, 4) != started["z"](0, 5));
    }
  }
}

TEST_CASE("starts: later attempts differ and are still good") {
  const Started first(plain, {{"y", true_y}});
  for (int attempt = 1; attempt < 4; ++attempt) {
    const Started later(plain, {{"y", true_y}}, false, attempt);
    CHECK(rms_difference(first["z"], later["z"]) > 0.1);
    CHECK(recovery(true_z, later["z"]) > 0.95);
  }
}

TEST_CASE("starts: positive sides reproduce each feature's mean count") {
  const auto magnitude = [](float value) { return std::abs(value); };
  const Grid z = mapped(normal(150, 3, 1, 0.5), magnitude);
  const Grid y = mapped(product(z, mapped(normal(60, 3, 2, 0.4), magnitude)),
                        [](float value) { return 1 + std::round(30 * value); });
  const Started started(six_factors + "latent z[n, k] ~ LogNormal(0, 1)\nlatent w[d, k] ~ Gamma(1, 1)\n" +
                            "observe y ~ Poisson(sum(k, z * w))",
                        {{"y", y}});
  const auto exponential = [](float value) { return std::exp(value); };
  const Grid rate = product(mapped(started["z"], exponential), mapped(started["w"], exponential));
  const Grid ones = mapped(Grid{1, y.rows}, [](float) { return 1.0 / 150; });
  CHECK(largest_difference(product(ones, flipped(rate)).values, product(ones, flipped(y)).values) < 0.01);
}

TEST_CASE("starts: labelled factors begin at their prior, off the saddle") {
  const Started started(R"(
    axis n, d, k
    data y[n, d]
    data known[d, k]
    latent edge[d, k] ~ LogitNormal(known, 1)
    latent effect[d, k] ~ Normal(0, 1)
    latent z[n, k] ~ Normal(0, 1)
    observe y ~ Normal(sum(k, z * edge * effect), 1)
  )",
                        {{"y", true_y}, {"known", true_w}});
  CHECK(started.start.informed.empty());
  CHECK(largest_difference(started["edge"].values, true_w.values) < 1e-5);
  CHECK(rms_difference(started["z"], Grid{120, 3}) == doctest::Approx(0.1).epsilon(0.01));
  CHECK(recovery(true_z, started["z"]) < 0.3);
}

TEST_CASE("starts: a product without a factor axis leaves its saddle too, and an init is kept") {
  const Started started(six_factors + R"(
    latent a[n] ~ Normal(0, 1)
    latent b[d] ~ Normal(0, 1)
    latent level[d] ~ Normal(0, 1)
    init b = 2
    observe y ~ Normal(level + a * b, 1)
  )",
                        {{"y", true_y}});
  CHECK(std::ranges::count(started.guide("a")[Location], 0) == 0);
  CHECK(std::ranges::count(started.guide("b")[Location], 2) == 90);
}

TEST_CASE("starts: the smallest intercept begins at the level of the data") {
  const Started started(R"(
    axis n, d
    data y[n, d]
    latent shift[d] ~ Normal(0, 1)
    latent level ~ Normal(0, 1000)
    observe y ~ Normal(level + shift, 1)
  )",
                        {{"y", {2, 2, {101, 110, 104, NAN}}}});
  CHECK(started.guide("level")[Location] == std::vector<float>{105});
  CHECK(started.guide("shift")[Location] == std::vector<float>{0, 0});
}

TEST_CASE("starts: two sets of factors in one likelihood take different components") {
  const Started started(six_factors + normal_sides + R"(
    axis j = 2
    latent u[n, j] ~ Normal(0, 1)
    latent v[d, j] ~ Normal(0, 1)
    observe y ~ Normal(sum(k, z * w) + sum(j, u * v), 1)
  )",
                        {{"y", true_y}});
  CHECK(started.start.informed.size() == 2);
  CHECK(recovery(started["u"], started["z"]) < 0.1);
}

}  // namespace
}  // namespace famc::planted
