#include "runtime/results/analysis/factors.hpp"

#include <doctest/doctest.h>

#include <span>

#include "tests/unit/support/model_text.hpp"
#include "tests/unit/support/planted_factors.hpp"

namespace famc::planted {
namespace {

const std::string header = "axis n, d\naxis k = 4\ndata y[n, d]\nlatent z[n, k] ~ Normal(0, 1)\n";
const std::string normal_loadings = "latent w[d, k] ~ Normal(0, 1)\n";
const std::string gaussian = "observe y ~ Normal(sum(k, z * w), 1)\n";

/// A model with data, and a posterior whose locations are given by name, or are zero.
struct Fitted {
  Model model;
  Dataset data;
  Posterior posterior;

  Fitted(const std::string& text, const std::map<std::string, Grid>& grids,
         const std::map<std::string, Grid>& means, bool sparse = false)
      : model(model_from(text)), data(planted::bind(model, grids, sparse)) {
    for (const Variable& variable : model.variables) {
      const auto size = static_cast<std::size_t>(model.graph->volume(Axes(variable.axes)));
      const auto given = means.find(variable.name);
      posterior.push_back({given == means.end() ? std::vector<float>(size) : given->second.values,
                           std::vector<float>(size, -20),
                           {}});
    }
  }

  FactorSummary summary() { return summarise_factors(model, data, posterior); }
  FactorSummary arrange() { return arrange_factors(model, data, posterior); }
  Grid operator[](const std::string& name) const { return locations(model, posterior, name); }
};

Grid scaled_columns(Grid grid, const std::vector<float>& scales) {
  for (std::size_t at = 0; at < grid.values.size(); ++at) grid.values[at] *= scales[at % scales.size()];
  return grid;
}

/// From the residuals themselves, over the rows from `first` in steps of `step`.
double plain_share(const Grid& y, const Grid& prediction, int first = 0, int step = 1) {
  double total = 0;
  double residual = 0;
  for (int j = 0; j < y.columns; ++j) {
    double count = 0, data_sum = 0, error_sum = 0;
    for (int i = first; i < y.rows; i += step) {
      if (std::isnan(y(i, j))) continue;
      const double value = y(i, j);
      const double error = value - prediction(i, j);
      count += 1, data_sum += value, error_sum += error;
      total += value * value;
      residual += error * error;
    }
    total -= data_sum * data_sum / std::max(count, 1.0);
    residual -= error_sum * error_sum / std::max(count, 1.0);
  }
  return 1 - (residual / total);
}

bool mentions(const FactorSummary& summary, const std::string& words) {
  return describe(summary).find(words) != std::string::npos;
}

const Grid z = normal(60, 4, 1);
const Grid w = scaled_columns(normal(30, 4, 2), {0.5, 0, 2, -1});
const Grid y = product(z, w, 0.5);

TEST_CASE("factors: variance explained matches the residuals, by factor and group, with missing entries") {
  const std::string text = header + normal_loadings + R"(
    axis batch
    data group[n] : batch
    latent shift[batch, d] ~ Normal(0, 1)
    observe y ~ Normal(shift[batch = group] + 4 * sum(k, z * w), 1)
  )";
  Grid holed = with_holes(mapped(y, [](float value) { return std::abs(value) > 1 ? value + 1 : 0; }), 0.3, 3);
  std::fill_n(holed.values.begin(), 3 * holed.columns, NAN);
  for (int i = 0; i < holed.rows; ++i) holed(i, 7) = NAN;
  Grid group{60, 1};
  for (int i = 0; i < group.rows; ++i) group(i, 0) = static_cast<float>(i % 2);

  for (const bool sparse : {false, true}) {
    Fitted fitted(text, {{"y", holed}, {"group", group}}, {{"z", z}, {"w", scaled_columns(w, {0.25})}},
                  sparse);
    const ViewSummary view = fitted.summary().tables.at(0).views.at(0);
    CHECK_FALSE(view.approximate);
    REQUIRE(view.groups == std::vector<std::string>{"1", "2"});
    for (int g = 0; g < 2; ++g) {
      CHECK(view.per_group[g].total == doctest::Approx(plain_share(holed, product(z, w), g, 2)));
      for (int k = 0; k < 4; ++k) {
        std::vector<float> alone(4);
        alone[k] = 1;
        const double expected = plain_share(holed, product(z, scaled_columns(w, alone)), g, 2);
        CHECK(view.per_group[g].per_factor[k] == doctest::Approx(expected));
      }
    }
    CHECK((view.overall.total - view.per_group[0].total) * (view.overall.total - view.per_group[1].total) <
          0);
  }
}

TEST_CASE("factors: an offset of thousands changes no share") {
  const Grid moved = mapped(y, [](float value) { return value + 5000; });
  Fitted fitted(header + normal_loadings + gaussian, {{"y", moved}}, {{"z", z}, {"w", w}});
  CHECK(fitted.summary().tables.at(0).views.at(0).overall.total ==
        doctest::Approx(plain_share(y, product(z, w))).epsilon(1e-4));
}

TEST_CASE("factors: under a link, a feature's share is its squared correlation with the predictor") {
  const Grid one{1, 4, {2, 0, 1, -1}};
  const Grid binary = mapped(product(z, one, 1), [](float value) { return value > 0; });
  const std::string text = header + normal_loadings + "observe y ~ BernoulliLogit(sum(k, z * w))";
  const ViewSummary view =
      Fitted(text, {{"y", binary}}, {{"z", z}, {"w", one}}).summary().tables.at(0).views.at(0);
  CHECK(view.approximate);
  CHECK(view.overall.total == doctest::Approx(std::pow(correlation(binary, 0, product(z, one), 0), 2)));

  // No slope can bring back factors that the fit has switched off.
  CHECK(mentions(Fitted(text, {{"y", binary}}, {{"z", z}, {"w", scaled_columns(one, {1e-4})}}).summary(),
                 "No active factors"));
}

TEST_CASE("factors: sorting moves every variable along the axis and keeps the product") {
  const std::string text =
      header + "latent scale[k, d] ~ LogNormal(0, 1)\nlatent w[d, k] ~ Normal(0, scale)\n" + gaussian;
  const Grid scale = normal(4, 30, 5);
  Fitted fitted(text, {{"y", y}}, {{"z", z}, {"w", w}, {"scale", scale}});
  const FactorTable table = fitted.arrange().tables.at(0);
  CHECK(table.active == std::vector{true, true, true, false});
  CHECK(largest_difference(product(fitted["z"], fitted["w"]).values, product(z, w).values) < 1e-5);
  const std::vector order{2, 3, 0, 1};
  const Grid loadings = flipped(fitted["w"]);
  for (int k = 0; k < 4; ++k) {
    CHECK(std::abs(fitted["z"](9, k)) == std::abs(z(9, order[k])));
    CHECK(fitted["scale"](k, 9) == scale(order[k], 9));
    const auto extremes = std::ranges::minmax(std::span(loadings.values).subspan(k * 30, 30));
    CHECK(extremes.max >= -extremes.min);
    CHECK(table.views[0].overall.per_factor[k] ==
          doctest::Approx(fitted.summary().tables[0].views[0].overall.per_factor[k]));
  }

  Fitted mirrored(text, {{"y", y}},
                  {{"z", scaled_columns(z, {-1, 1, -1, -1})}, {"w", scaled_columns(w, {-1})}});
  mirrored.arrange();
  CHECK(mirrored["z"].values == fitted["z"].values);
}

TEST_CASE("factors: an uneven prior keeps its signs, and labelled factors keep everything") {
  const Grid negative = mapped(w, [](float value) { return -std::abs(value); });
  const Grid data = product(z, negative, 0.5);
  Fitted uneven(header + "latent w[d, k] ~ Normal(-1, 1)\n" + gaussian, {{"y", data}},
                {{"z", z}, {"w", negative}});
  uneven.arrange();
  CHECK(uneven["w"](0, 0) == negative(0, 2));

  Fitted labelled(header + "data known[d, k]\nlatent w[d, k] ~ Normal(0, 1 + known^2)\n" + gaussian,
                  {{"y", data}, {"known", w}}, {{"z", z}, {"w", negative}});
  CHECK(labelled.arrange().tables.at(0).labelled);
  CHECK(labelled["w"].values == negative.values);
  CHECK(labelled["z"].values == z.values);
}

TEST_CASE("factors: notices appear when they apply and not otherwise") {
  const std::string text = header + normal_loadings + gaussian;
  CHECK(Fitted(text, {{"y", y}}, {{"z", z}, {"w", w}}).arrange().notices.empty());

  Grid twins = z;
  for (int i = 0; i < z.rows; ++i) twins(i, 3) = z(i, 2) + (0.1F * z(i, 3));
  CHECK(mentions(Fitted(text, {{"y", product(twins, w, 0.5)}}, {{"z", twins}, {"w", w}}).arrange(),
                 "Factors 1 and "));

  const Grid few = normal(3, 4, 1);
  CHECK(mentions(Fitted(text, {{"y", product(few, w)}}, {{"z", few}, {"w", w}}).summary(), "fewer samples"));

  Grid depth = scaled_columns(w, {0.1});
  for (int j = 0; j < depth.rows; ++j) depth(j, 1) = 1;
  const Grid counts = mapped(product(z, depth), [](float value) { return std::round(20 * std::exp(value)); });
  const FactorSummary summary = Fitted(header + normal_loadings + "observe y ~ Poisson(exp(sum(k, z * w)))",
                                       {{"y", counts}}, {{"z", z}, {"w", depth}})
                                    .summary();
  CHECK(summary.notices.size() == 1);
  CHECK(mentions(summary, "Factor 2 follows the library size"));
}

TEST_CASE("factors: no active factors, constant data and no factors at all are results") {
  const std::string text = header + normal_loadings + gaussian;
  CHECK(describe(Fitted(text, {{"y", y}}, {}).arrange()) == "No active factors among the 4 along 'k'.\n");
  CHECK(
      Fitted(text, {{"y", Grid{60, 30}}}, {{"z", z}, {"w", w}}).arrange().tables[0].views[0].overall.total ==
      0);
  CHECK(describe(Fitted(header + "observe y ~ Normal(0, 1)", {{"y", y}}, {}).arrange()).empty());
}

TEST_CASE("factors: a factor that fits noise is inactive, and a real one in three features of many is not") {
  const Grid noise = normal(60, 400, 7);
  Grid loadings = scaled_columns(product(flipped(noise), flipped(z)), {1.0F / 60, 0, 0, 0});
  for (int j = 0; j < 3; ++j) loadings(j, 1) = 1.5;
  const Grid data = product(z, scaled_columns(loadings, {0, 1, 0, 0}), 1, 7);
  const FactorTable table = Fitted(header + normal_loadings + gaussian, {{"y", data}},
                                   {{"z", z}, {"w", scaled_columns(loadings, {0.7, 1, 0, 0})}})
                                .summary()
                                .tables.at(0);
  CHECK(table.views[0].overall.per_factor[0] > 0.01);
  CHECK(table.active == std::vector{false, true, false, false});
}

TEST_CASE("factors: a barely shrunk fit to noise is inactive too") {
  const Grid noise = normal(60, 400, 7);
  const Grid loadings = scaled_columns(product(flipped(noise), flipped(z)), {1.0F / 60, 0, 0, 0});
  const Grid data = product(z, scaled_columns(loadings, {0, 0, 0, 0}), 1, 7);
  const Grid fitted = scaled_columns(loadings, {0.9, 0, 0, 0});
  const FactorSummary summary =
      Fitted(header + normal_loadings + gaussian, {{"y", data}}, {{"z", z}, {"w", fitted}}).summary();
  CHECK(summary.tables.at(0).active == std::vector{false, false, false, false});
}

TEST_CASE("factors: the table lists the active factors") {
  const FactorTable table{"factor",
                          {"1", "2", "3"},
                          false,
                          {true, true, false},
                          {{"drugs.y", false, {0.5, {0.31, 0.2, 0}}}, {"m.y", true, {0.1, {0.1, -1e-5, 0}}}}};
  CHECK(describe({{table}, {"Look."}}) ==
        "2 of 3 factors are active. Variance explained, in percent:\n"
        "  factor  drugs.y    m.y*\n"
        "  1          31.0    10.0\n"
        "  2          20.0     0.0\n"
        "  all        50.0    10.0\n"
        "  * approximate: compare factors within this view only\n"
        "Notice: Look.\n");
}

}  // namespace
}  // namespace famc::planted
