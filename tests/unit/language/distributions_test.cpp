// One battery for every distribution, driven by the table that make_densities.py writes.

#include <fstream>
#include <set>
#include <sstream>

#include "compiler/graph/differentiate.hpp"
#include "compiler/model/program.hpp"
#include "tests/unit/language/evaluated.hpp"

namespace famc::language {
namespace {

struct Row {
  std::string text;
  std::string call;
  bool extreme = false;
  double log_density = 0;
  double mean = 0;            ///< NaN if there is none
  std::vector<double> point;  ///< x, then the arguments
};

std::vector<Row> read_table() {
  std::ifstream file("tests/unit/language/densities.tsv");
  std::vector<Row> rows;
  std::string line;
  std::getline(file, line);
  while (std::getline(file, line)) {
    Row& row = rows.emplace_back();
    row.text = line;
    std::istringstream fields(line);
    std::string kind;
    std::string mean;
    std::getline(fields, row.call, '\t') >> kind >> row.log_density >> mean;
    row.extreme = kind == "extreme";
    row.mean = std::stod(mean);
    for (double value = 0; fields >> value;) row.point.push_back(value);
  }
  REQUIRE(!rows.empty());
  return rows;
}

/// x and the arguments are the model's variables, in the order of `Row::point`.
Evaluated evaluated_at(const Row& row) {
  std::string text = "param x\nparam a\nparam b\nparam c\nlet density = log_density(" + row.call + ", x)\n";
  if (!std::isnan(row.mean)) text += "let expected = mean(" + row.call + ")\n";
  Evaluated result(model_from(text));
  for (std::size_t i = 0; i < row.point.size(); ++i)
    result.set_latent(result.model.variables[i].name, {row.point[i]});
  return result;
}

TEST_CASE("the table covers every distribution of the standard library") {
  std::set<std::string> covered;
  for (const Row& row : read_table()) covered.insert(row.call.substr(0, row.call.find('(')));
  const Program program = parse_program(sources_from_text("model.fam", ""));
  std::set<std::string> defined;
  for (const auto& [name, definition] : program.library) {
    // Those over an axis are compared with SciPy in test_language.py.
    if (definition->kind == Statement::Kind::Distribution &&
        !definition->name.span.file->path.ends_with("joint.fam"))
      defined.insert(name);
  }
  CHECK(covered == defined);
}

TEST_CASE("densities and means match SciPy") {
  for (const Row& row : read_table()) {
    CAPTURE(row.text);
    const Evaluated at = evaluated_at(row);
    CHECK(at["density"][0] == doctest::Approx(row.log_density).epsilon(1e-7));
    if (std::isinf(row.mean)) CHECK(at["expected"][0] == row.mean);
    if (std::isfinite(row.mean)) CHECK(at["expected"][0] == doctest::Approx(row.mean).epsilon(1e-7));
  }
}

TEST_CASE("densities' gradients match finite differences, and are finite at extreme arguments") {
  const Program program = parse_program(sources_from_text("model.fam", ""));
  for (const Row& row : read_table()) {
    CAPTURE(row.text);
    Evaluated at = evaluated_at(row);
    const std::string support = program.library.at(row.call.substr(0, row.call.find('(')))->annotation->text;
    const bool x_is_discrete = support == "count" || support == "binary" || row.point[0] == 0;
    for (std::size_t i = x_is_discrete ? 1 : 0; i < row.point.size(); ++i) {
      CAPTURE(i);
      // Neither a number of trials nor an argument on the edge of its range can move both ways.
      if ((row.call.starts_with("Binomial") || row.call.starts_with("BetaBinomial")) && i == 1) continue;
      if (x_is_discrete && (row.point[i] == 0 || (row.extreme && row.point[i] == 1))) continue;
      const Variable& variable = at.model.variables[i];
      const Node density = named(at.model.quantities, "density").value;
      const double slope = interpret_scalar(differentiate(density, {variable.base})[0], at.values);
      CHECK(std::isfinite(slope));
      if (row.extreme) continue;
      const auto shifted = [&](double step) {
        at.set_latent(variable.name, {row.point[i] + step});
        const double value = at["density"][0];
        at.set_latent(variable.name, {row.point[i]});
        return value;
      };
      CHECK(slope == doctest::Approx((shifted(1e-6) - shifted(-1e-6)) / 2e-6).epsilon(1e-6));
    }
  }
}

TEST_CASE("a latent's typical value lies in the middle of its prior") {
  const std::map<std::string, double> expected = {{"Normal(3, 2)", 3},
                                                  {"Cauchy(3, 2)", 3},
                                                  {"StudentT(4, 3, 2)", 3},
                                                  {"Laplace(3, 2)", 3},
                                                  {"SoftLaplace(3, 2)", 3},
                                                  {"Logistic(3, 2)", 3},
                                                  {"LogNormal(0, 5)", 1},
                                                  {"HalfNormal(2)", 2},
                                                  {"HalfCauchy(0.1)", 0.1},
                                                  {"Gamma(0.01, 0.001)", 10},
                                                  {"InverseGamma(0.01, 0.02)", 2},
                                                  {"Exponential(2)", std::log(2) / 2},
                                                  {"LogitNormal(0, 3)", 0.5},
                                                  {"Beta(1, 3)", 0.25},
                                                  {"SpikeSlab(0.2, 3)", 0.2},
                                                  {"ContinuousBernoulli(0.5)", 0.5},
                                                  {"RelaxedBernoulli(0.5, 0.1)", 0.5},
                                                  {"LaplaceMixture(0.1, 20, 1)", 0}};
  for (const auto& entry : expected) {
    CAPTURE(entry.first);
    const Model model = model_from("latent x ~ " + entry.first);
    CHECK(interpret_scalar(model.variables[0].typical, {}) == doctest::Approx(entry.second));
  }
}

}  // namespace
}  // namespace famc::language
