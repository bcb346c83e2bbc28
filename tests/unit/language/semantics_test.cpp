#include <filesystem>
#include <fstream>
#include <numbers>
#include <random>

#include "compiler/error.hpp"
#include "tests/unit/language/evaluated.hpp"

namespace famc::language {
namespace {

double constant(const std::string& expression, const std::string& before = "", const Choices& choices = {}) {
  return Evaluated(model_from(before + "\nlet result = " + expression, choices))["result"][0];
}

std::vector<std::string> variable_names(const Model& model) {
  std::vector<std::string> names;
  names.reserve(model.variables.size());
  for (const Variable& variable : model.variables) names.push_back(variable.name);
  return names;
}

double log_normal(double x, double loc, double scale) {
  return -0.5 * std::pow((x - loc) / scale, 2) - std::log(scale * std::sqrt(2 * std::numbers::pi));
}

TEST_CASE("operators bind as they do in mathematics") {
  const std::map<std::string, double> expected = {
      {"-3^2", -9},     {"2^3^2", 512},     {"2^-1", 0.5},       {"1 - 2 - 3", -4},     {"12 / 2 / 3", 2},
      {"1 + 2 * 3", 7}, {"(1 + 2) * 3", 9}, {"1 + 1 > 1", 1},    {"2 >= 2", 1},         {"2 < 2", 0},
      {"2 <= 1", 0},    {"2 != 2", 0},      {"49 / 49 == 1", 1}, {"clip(5, 0, 2)", 2},  {"relu(-1)", 0},
      {".5e1 + 1.", 6}, {"cos(pi)", -1},    {"2 - -1", 3},       {"where(0, 1, 2)", 2}, {"(1 +\n 2)", 3}};
  for (const auto& entry : expected) {
    CAPTURE(entry.first);
    CHECK(constant(entry.first) == entry.second);
  }
}

TEST_CASE("keywords and functions' names are legal names") {
  CHECK(constant("target + mean * logit(logit) + weight",
                 "let target = 1\nlet mean = 2\nlet logit = 0.5\nlet weight = 3") == 4);
}

TEST_CASE("any line ending, and any bytes in a comment, give the same model") {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    CHECK(constant("b", "let a = 2 # caf\xE9 \xCF\x83" + end + "let b = (a +" + end + "1)" + end) == 3);
  }
}

TEST_CASE("defs take defaults, named arguments and functions, and may recurse") {
  const std::string defs =
      "def f(a, b = 2 * a, c = 1) = 100 * a + 10 * b + c\n"
      "def twice(g, x) = g(g(x))\n"
      "def factorial(n) = where(n == 0, 1, n * factorial(n - 1))\n"
      "option scale = 7\ndef scaled(x) { return scale * x }";
  CHECK(constant("f(1)", defs) == 121);
  CHECK(constant("f(1, c = 5)", defs) == 125);
  CHECK(constant("twice(sqrt, 16)", defs) == 2);
  CHECK(constant("twice(f(b = 0, c = 0), 1)", defs) == 10000);
  CHECK(constant("factorial(5)", defs) == 120);
  CHECK(constant("scaled(2)", defs) == 14);
}

TEST_CASE("a model's definition hides the library's, except from the library") {
  const std::string own = "def xlogy(x, y) = 42";
  CHECK(constant("xlogy(1, 1)", own) == 42);
  CHECK(constant("log_density(Poisson(1), 1)", own) == -1);
}

TEST_CASE("values broadcast and reduce by name") {
  Evaluated at(model_from("axis a, b\ndata x[a]\ndata y[b, a]\nlet p[a, b] = x * y\nlet s = sum(a, x * y)\n"
                          "let m = mean(a, b, y)\nlet d = sd(a, x)\nlet n = sum(b, 1)\nlet e = x^x"),
               {2, 3});
  at.set_data("x", {1, 3});
  at.set_data("y", {1, 2, 3, 4, 5, 6});
  check_close(at["p"], {1, 3, 5, 6, 12, 18});
  check_close(at["s"], {7, 15, 23});
  check_close(at["m"], {3.5});
  check_close(at["d"], {1});
  check_close(at["n"], {3});
  check_close(at["e"], {1, 27});
}

TEST_CASE("a label column looks up and sums by group") {
  Evaluated at(
      model_from("axis sample, batch\ndata group[sample] : batch\ndata shift[batch]\ndata y[sample]\n"
                 "let each = shift[batch = group]\nlet totals = sum(sample, group * y)"),
      {3, 2});
  at.set_data("group", {0, 1, 1, 0, 0, 1});
  at.set_data("shift", {10, 20});
  at.set_data("y", {1, 2, 4});
  check_close(at["each"], {20, 10, 20});
  check_close(at["totals"], {2, 5});
}

TEST_CASE("copies of an axis give products, transposes and diagonals") {
  Evaluated at(model_from("axis row\naxis k = 2\naxis k2 = k\ndata w[row, k]\ndata m[k, k2]\n"
                          "let gram[k, k2] = sum(row, w * w[k = k2])\n"
                          "let flipped[k, k2] = m[k = k2, k2 = k]\nlet diagonal = m[k2 = k]"),
               {2});
  at.set_data("w", {1, 2, 3, 4});
  at.set_data("m", {1, 2, 3, 4});
  check_close(at["gram"], {10, 14, 14, 20});
  check_close(at["flipped"], {1, 3, 2, 4});
  check_close(at["diagonal"], {1, 4});
}

TEST_CASE("reductions skip the missing entries of observed data") {
  Evaluated at(
      model_from("axis s, f\ndata y[s, f]\nlet total = sum(s, y + 1)\nlet centre = mean(s, y)\n"
                 "let spread = sd(s, y)\nlet logs = sum(s, log(y))\nlet count = sum(s, seen(y))\n"
                 "let large = sum(s, exp(800 - 800 * y))\ntarget += 1 / y\nobserve y ~ Normal(0, 1)"),
      {3, 2});
  at.set_data("y", {1, missing, missing, missing, 5, missing});
  check_close(at["total"], {8, 0});
  check_close(at["centre"], {3, 0});
  check_close(at["spread"], {2, 0});
  check_close(at["logs"], {std::log(5), 0});
  check_close(at["count"], {2, 0});
  check_close(at["large"], {1, 0});
  CHECK(interpret_scalar(at.model.targets[0].term, at.values) == doctest::Approx(1.2));
}

TEST_CASE("an exported let is missing where its data are") {
  Evaluated at(model_from("axis s\ndata y[s]\nlet residual = y - 1\nobserve y ~ Normal(1, 1)"), {2});
  at.set_data("y", {4, missing});
  CHECK(at["residual"][0] == 3);
  CHECK(std::isnan(at["residual"][1]));
}

TEST_CASE("an observation's value is the bare data unless zero is outside its support") {
  Evaluated at(
      model_from("axis s\ndata n[s]\ndata p[s]\nobserve n ~ Poisson(1)\nobserve p ~ Gamma(2, 1) weight 3"),
      {2});
  at.set_data("p", {4, missing});
  const Model& model = at.model;
  CHECK(model.observations[0].value == model.inputs[0].values);
  CHECK(model.observations[0].seen == model.inputs[0].seen);
  CHECK(model.inputs[0].support == Support::Count);
  CHECK(model.observations[1].weight->is(3));
  check_close(interpret(model.observations[1].value, {0}, at.values), {4, 1});
}

TEST_CASE("observing a let observes the data in it, but not what adjusts them") {
  const Model model = model_from(
      "axis s, f\ndata y[s, f]\ndata size[s]\ndata spare[s]\nlet rate = log1p(y / size)\nobserve rate ~ "
      "Normal(0, 1)");
  CHECK(model.observations[0].seen == model.inputs[0].seen);
  CHECK(!model.inputs[1].seen);
  CHECK(model.inputs[1].used);
  CHECK(!model.inputs[2].used);
}

TEST_CASE("an entry whose likelihood reads missing data is left out") {
  Evaluated at(model_from("axis s\ndata x[s]\ndata y[s]\nobserve x ~ Normal(0, 1)\nobserve y ~ Normal(x, 1)"),
               {3});
  at.set_data("x", {1, missing, 1});
  at.set_data("y", {1, 1, missing});
  check_close(interpret(at.model.observations[1].seen, {0}, at.values), {1, 0, 0});
}

TEST_CASE("a latent's support gives its transform, and its prior has no Jacobian") {
  Evaluated at(model_from("latent s ~ Exponential(2)\nlatent p ~ Beta(2, 1)\nlatent w ~ SpikeSlab(p, s)"));
  at.set_latent("s", {std::log(3)});
  at.set_latent("p", {std::log(4)});
  at.set_latent("w", {1.5});
  const auto prior = [&](int i) { return interpret_scalar(at.model.variables[i].log_prior, at.values); };
  CHECK(prior(0) == doctest::Approx(std::log(2) - 6));
  CHECK(prior(1) == doctest::Approx(std::log(1.6)));
  at.values[at.model.variables[2].gate->tensor] = {1};
  CHECK(prior(2) == doctest::Approx(std::log(0.8) + log_normal(1.5, 0, 3)));
  at.values[at.model.variables[2].gate->tensor] = {0};
  CHECK(prior(2) == doctest::Approx(std::log(0.2)));
  check_close(at["w"], {0});
}

TEST_CASE("a prior expands afresh at each use, and its names nest") {
  const Model model = model_from(
      "axis k = 3\ndef Scaled(inner) {\n latent scale ~ HalfNormal(1)\n latent raw[...] ~ inner\n return "
      "scale * raw\n}\n"
      "def Outer() {\n latent local ~ HalfNormal(1)\n return FixedHorseshoe(local)\n}\n"
      "option prior = Horseshoe()\nlatent a[k] ~ prior\nlatent b[k] ~ Scaled(prior)\nlatent c ~ Outer\n"
      "guide b.raw.global = Point\ninit a.local = 2");
  CHECK(variable_names(model) == std::vector<std::string>{"a.global", "a.local", "a", "b.scale",
                                                          "b.raw.global", "b.raw.local", "b.raw", "c.local",
                                                          "c.FixedHorseshoe.local", "c"});
  CHECK(named(model.variables, "b.raw.local").axes == std::vector<Axis>{0});
  CHECK(named(model.variables, "b.raw.global").guide == Guide::Point);
  CHECK(named(model.variables, "a.local").init->is(2));
  CHECK(named(model.quantities, "b").value->op == Op::Mul);
}

TEST_CASE("a setting for one instance beats a setting for all, in any order") {
  const Choices choices{{{"b.weights", "ARD(feature)"}, {"weights", "Normal(0, 1)"}, {"factor", "4"}},
                        {{"view", {"a", "b"}}}};
  const Model model = elaborate(load_sources("cellij"), choices);
  CHECK(model.options.at("a.weights") == "Normal(0, 1)");
  CHECK(model.options.at("b.weights") == "ARD(feature)");
  CHECK(model.options.at("factor") == "4");
  CHECK(named(model.variables, "b.w.scale").axes[0] == named(model.inputs, "b.y").axes[1]);
  CHECK(model.graph->size(named(model.variables, "z").axes[1]) == 4);
}

TEST_CASE("a setting may name what is declared between its option and its use") {
  CHECK(constant("x", "option x = 1\nlet later = 5", {{{"x", "later + 1"}}, {}}) == 6);
}

TEST_CASE("an instance's names are reached from below its block") {
  CHECK(constant("a.x + b.x", "each view {\n option o = 1\n let x = o\n}",
                 {{{"b.o", "5"}}, {{"view", {"a", "b"}}}}) == 6);
}

TEST_CASE("a comparison on a latent may be exported") {
  Evaluated at(model_from("latent x ~ Normal(0, 1)\nlet positive = x > 0"));
  at.set_latent("x", {2});
  check_close(at["positive"], {1});
}

TEST_CASE("the outline finds the data that a block observes through a let") {
  const Outline found = outline(sources_from_text(
      "model.fam",
      "axis s\ndata age[s]\neach view {\n axis f\n data sets[f, s]\n data size[s]\n data y[s, f]\n"
      " let rate = y / size\n observe rate ~ Normal(sets, 1)\n}"));
  CHECK(found.data == std::vector<std::string>{"age"});
  CHECK(found.blocks.at(0).observed == "y");
  CHECK(found.blocks.at(0).data == std::vector<std::string>{"sets", "size", "y"});
}

TEST_CASE("imports are relative to the importer, are read once, and travel with the sources") {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("famc_imports_" + std::to_string(std::random_device()()));
  std::filesystem::create_directories(folder / "parts");
  std::ofstream(folder / "model.fam") << "\xEF\xBB\xBFimport \"parts/a.fam\"\nimport \"b.fam\"\nlet x = a(1)";
  std::ofstream(folder / "parts/a.fam") << "import \"../b.fam\"\ndef a(x) = b(x) + 1";
  std::ofstream(folder / "b.fam") << "def b(x) = 10 * x";
  const Sources sources = load_sources(folder / "model.fam");
  std::ofstream(folder / "b.fam") << "import \"parts/a.fam\"";
  CHECK_THROWS_WITH_AS(load_sources(folder / "model.fam"), doctest::Contains("import each other"), UserError);
  std::filesystem::remove_all(folder);
  check_close(Evaluated(elaborate(sources, {}))["x"], {11});
}

}  // namespace
}  // namespace famc::language
