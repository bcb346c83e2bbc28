#include "compiler/structure/structure.hpp"

#include <doctest/doctest.h>

#include "compiler/graph/interpreter.hpp"
#include "compiler/structure/symmetry.hpp"
#include "tests/unit/support/model_text.hpp"
#include "tests/unit/support/planted_factors.hpp"

namespace famc {
namespace {

using Names = std::vector<std::string>;

Names names(const Model& model, const std::vector<int>& variables) {
  Names found;
  for (const int index : variables) found.push_back(model.variables[index].name);
  return found;
}

Model factor_model(const std::string& rest) {
  return model_from("axis n, d\naxis k = 4\ndata y[n, d]\nlatent z[n, k] ~ Normal(0, 1)\n" + rest);
}

const std::string plain_loadings = "latent w[d, k] ~ Normal(0, 1)\n";
const std::string plain_likelihood = "observe y ~ Normal(sum(k, z * w), 1)\n";

TEST_CASE("structure: views share the side that they have in common, whichever axis comes first") {
  const Model model = model_from(R"(
    axis n, d, e
    axis k = 4
    data a[d, n]
    data b[n, e]
    latent z[n, k] ~ Normal(0, 1)
    latent v[d, k] ~ Normal(0, 1)
    latent w[e, k] ~ Normal(0, 1)
    latent scale[k] ~ LogNormal(0, 1)
    latent depth[n] ~ LogNormal(0, 1)
    observe a ~ Normal(sum(k, depth * z * scale * v), 1)
    observe b ~ Poisson(exp(sum(k, w * z)))
  )");
  const auto sets = find_factor_sets(model);
  REQUIRE(sets.size() == 1);
  CHECK_FALSE(sets[0].labelled);
  CHECK(model.graph->axes[sets[0].scores.axis].name == "n");
  CHECK(names(model, sets[0].scores.variables) == Names{"z"});
  REQUIRE(sets[0].views.size() == 2);
  CHECK(names(model, sets[0].views[0].loadings.variables) == Names{"v", "scale"});
  CHECK(names(model, variables_in(model, sets[0].views[0].multiplier)) == Names{"depth"});
  CHECK(names(model, sets[0].views[1].loadings.variables) == Names{"w"});
  CHECK_FALSE(static_cast<bool>(sets[0].views[1].multiplier));
}

TEST_CASE("structure: the multiplier is the slope of the mean, and is null where that varies") {
  const auto multiplier = [](const std::string& mean) {
    const Model model = factor_model(plain_loadings + "latent b[d] ~ Normal(0, 1)\nlet s = sum(k, z * w)\n" +
                                     "observe y ~ Normal(" + mean + ", 1)");
    const Node node = find_factor_sets(model).at(0).views.at(0).multiplier;
    return node ? interpret_scalar(node, {}) : 0;
  };
  CHECK(multiplier("s") == 1);
  CHECK(multiplier("7 + 3 * (b + s) - s / 2") == 2.5);
  CHECK(multiplier("s * s") == 0);
  CHECK(multiplier("s + tanh(s)") == 0);
}

TEST_CASE("structure: a sum that does not split into two sides is no factor product") {
  CHECK(
      find_factor_sets(factor_model(plain_loadings + "observe y ~ Normal(sum(k, tanh(z * w)), 1)")).empty());
  CHECK(find_factor_sets(factor_model("latent b[d] ~ Normal(0, 1)\nobserve y ~ Normal(sum(k, z * b), 1)"))
            .empty());
}

TEST_CASE("structure: only data that the model uses label an axis") {
  const auto labelled = [](const std::string& loadings) {
    return find_factor_sets(factor_model(loadings + plain_likelihood)).at(0).labelled;
  };
  CHECK(labelled("data known[d, k]\nlatent w[d, k] ~ Normal(known, 1)\n"));
  CHECK(labelled("axis j = k\ndata known[d, j]\nlatent w[d, k] ~ Normal(known[j = k], 1)\n"));
  CHECK_FALSE(labelled("data known[d, k]\n" + plain_loadings));
}

TEST_CASE("structure: a label column in the likelihood groups the rows") {
  const Model model = factor_model(plain_loadings + R"(
    axis batch
    data group[n] : batch
    latent shift[batch, d] ~ Normal(0, 1)
    observe y ~ Normal(shift[batch = group] + sum(k, z * w), 1)
  )");
  CHECK(find_factor_sets(model).at(0).views.at(0).groups == planted::index_of(model.inputs, "group"));
  CHECK(find_factor_sets(factor_model(plain_loadings + plain_likelihood)).at(0).views.at(0).groups == -1);
}

TEST_CASE("symmetry: signs flip only where every term allows it") {
  const auto negated = [](const std::string& loadings) {
    Model model = factor_model(loadings + "\n" + plain_likelihood);
    const FactorSet set = find_factor_sets(model).at(0);
    const Names found = names(model, sign_symmetry(model, set));
    CHECK(model.graph->size(set.factor) == 4);
    return found;
  };
  CHECK(negated(plain_loadings) == Names{"z", "w"});
  CHECK(negated("latent w[k, d] ~ SoftLaplace(0, 0.1)") == Names{"z", "w"});
  CHECK(negated("latent w[d, k] ~ SpikeSlab(0.1, 1)") == Names{"z", "w"});
  CHECK(negated("latent w[d, k] ~ Horseshoe()") == Names{"z", "w"});
  CHECK(negated("latent a[d, k] ~ Normal(0, 1)\nlatent b[k] ~ Normal(0, 1)\nlet w = a + b") ==
        Names{"z", "a", "b"});
  CHECK(negated(plain_loadings + "axis j = k\ntarget += -sum(d, w * w[k = j])^2") == Names{"z", "w"});

  CHECK(negated("latent w[d, k] ~ Normal(0.01, 1)").empty());
  CHECK(negated("latent w[d, k] ~ LogNormal(0, 1)").empty());
  CHECK(negated("latent raw[d, k] ~ Normal(0, 1)\nlet w = softplus(raw)").empty());
  CHECK(negated(plain_loadings + "target += -relu(z)").empty());
  CHECK(negated(plain_loadings + "data age[n]\nobserve age ~ Normal(sum(k, z), 1)").empty());
  CHECK(negated("data boost[d]\nlatent w[d, k] ~ Normal(boost > 5, 1)").empty());
  CHECK(negated("data known[d, k]\nlatent w[d, k] ~ Normal(0, 1 + known)").empty());
}

}  // namespace
}  // namespace famc
