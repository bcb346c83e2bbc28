// The priors, the view likelihoods and the built-in models.

#include "compiler/model/program.hpp"
#include "tests/unit/language/evaluated.hpp"

namespace famc::language {
namespace {

/// Three samples, three features and two factors, with every latent at 0.3.
Evaluated cellij(const std::string& option, const std::string& value, const std::vector<double>& y) {
  Evaluated at(elaborate(load_sources("cellij"),
                         {{{option, value}, {"factor", "2"}}, {{"view", {"v"}}}, {"covariates"}}),
               {3, 1, 3});
  at.set_data("v.y", y);
  for (const Variable& variable : at.model.variables) {
    const auto entries = static_cast<std::size_t>(at.model.graph->volume(Axes(variable.axes)));
    at.set_latent(variable.name, std::vector(entries, 0.3));
    if (variable.gate) at.values[variable.gate->tensor].assign(entries, 1);
  }
  return at;
}

void check_finite(const Evaluated& at) {
  const auto is_finite = [&](Node node, const std::vector<Axis>& axes) {
    return std::ranges::all_of(interpret(node, axes, at.values),
                               [](double value) { return std::isfinite(value); });
  };
  for (const Variable& variable : at.model.variables) {
    CAPTURE(variable.name);
    CHECK(is_finite(variable.log_prior, variable.axes));
    CHECK((variable.name.ends_with(".free") || is_finite(variable.typical, variable.axes)));
  }
  const Observation& observation = at.model.observations[0];
  CHECK(is_finite(observation.log_density, observation.axes));
  CHECK(is_finite(observation.mean, observation.axes));
}

std::vector<double> predicted(const Evaluated& at) {
  return interpret(at.model.observations[0].mean, at.model.observations[0].axes, at.values);
}

TEST_CASE("every prior serves as weights and as factors") {
  const Program program = parse_program(sources_from_text("model.fam", ""));
  int priors = 0;
  for (const auto& [name, def] : program.library) {
    if (!def->name.span.file->path.ends_with("priors.fam")) continue;
    ++priors;
    if (name == "GraphSmooth") continue;  // it needs data, which test_gallery.py gives it
    const std::string call = name + (!def->parameters.empty() && def->parameters[0].annotation &&
                                             def->parameters[0].annotation->text == "axis"
                                         ? "(factor)"
                                         : "()");
    CAPTURE(call);
    for (const char* option : {"weights", "factors"})
      check_finite(cellij(option, call, {1, 2, 3, 4, 5, 6, 7, 8, 0}));
  }
  CHECK(priors > 10);
}

TEST_CASE("the regularised horseshoe's scale is c r / sqrt(c^2 + r^2)") {
  Evaluated at(model_from("latent w ~ RegularisedHorseshoe()"));
  at.set_latent("w.global", {std::log(2)});
  at.set_latent("w.local", {std::log(2)});
  at.set_latent("w.slab_variance", {std::log(9)});
  at.set_latent("w", {0});
  const double density = std::exp(interpret_scalar(named(at.model.variables, "w").log_prior, at.values));
  CHECK(density == doctest::Approx(0.3989422804 / (3.0 * 4 / 5)));
}

TEST_CASE("views are finite with empty samples and with constant, all-zero or missing features") {
  for (const char* view :
       {"Gaussian", "Robust", "Robust(df = 3)", "Binary", "Counts", "PoissonCounts", "ZeroInflatedCounts",
        "LooseProportions(trials = 3)", "Ordinal", "CensoredIntensities", "Survival"}) {
    CAPTURE(std::string(view));
    check_finite(cellij("likelihood", view, {1, 0, missing, 0, 0, missing, missing, missing, missing}));
    check_finite(cellij("likelihood", view, std::vector<double>(9, 0)));
    check_finite(cellij("likelihood", view, std::vector<double>(9, 1)));
  }
  check_finite(cellij("likelihood", "Positive", {1, 2, missing, 1, 3, missing, missing, missing, missing}));
}

TEST_CASE("a Gaussian view's predictions follow the data's units") {
  std::vector<double> y = {1, 2, 3, 5, missing, 4, 0, 8, 1};
  std::vector<double> expected = predicted(cellij("likelihood", "Gaussian", y));
  for (double& value : y) value = 5000 + 1e-4 * value;
  std::vector<double> actual = predicted(cellij("likelihood", "Gaussian", y));
  for (std::size_t i = 0; i < y.size(); ++i) CHECK((actual[i] - 5000) * 1e4 == doctest::Approx(expected[i]));
}

TEST_CASE("a size factor compares a sample with the features seen in it") {
  const Evaluated at = cellij("likelihood", "Counts", {10, 100, 1, 30, 300, 3, 20, missing, 2});
  check_close(at["v.y.log_size"], {std::log(112.0 / 223), std::log(334.0 / 223), 0});
}

TEST_CASE("pmf_grn standardises genes unless the data are counts") {
  const auto centre = [](const std::vector<double>& expression, const Choices& choices) {
    Evaluated at(elaborate(load_sources("pmf_grn"), choices), {2, 2, 1});
    at.set_data("expression", expression);
    return at["centre"][0];
  };
  CHECK(centre({1, 0, 3, 2e6}, {}) == 0);
  CHECK(centre({1.5, 0, 2.5, 7}, {}) == 2);
  CHECK(centre({-1, 0, 5, 7}, {}) == 2);
  CHECK(centre({1.5, 0, 2.5, 7}, {{{"standardise", "0"}}, {}}) == 0);
}

}  // namespace
}  // namespace famc::language
