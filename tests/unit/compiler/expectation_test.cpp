#include <doctest/doctest.h>

#include <cmath>

#include "compiler/graph/differentiate.hpp"
#include "compiler/objective/elbo.hpp"
#include "tests/unit/support/random_models.hpp"

namespace famc {
namespace {

constexpr int draws = 4000;

struct Sample {
  double mean = 0;
  double variance = 0;
};

/// Evaluates an expression at many draws at once, by giving each noise leaf one more axis.
class MonteCarlo {
 public:
  MonteCarlo(Graph& graph, TensorValues values)
      : graph_(graph), values_(std::move(values)), axis_(graph.add_axis("draw", draws)) {}

  Sample sample(Node scalar) {
    for (const Node node : reachable({scalar})) {
      if (node->op != Op::Leaf || !node->has(Role::Noise) || many_.contains(node)) continue;
      std::vector<Axis> axes = tensor_of(node).axes;
      axes.push_back(axis_);
      const Node leaf = many_[node] = graph_.add_tensor({"draws", Role::Data, axes});
      values_[leaf->tensor].resize(static_cast<std::size_t>(graph_.volume(leaf->axes)));
      for (double& entry : values_[leaf->tensor]) entry = normal_(random_);
    }
    const std::vector<double> results = interpret(substitute(scalar, many_), {axis_}, values_);
    Sample found;
    for (const double result : results) found.mean += result / draws;
    for (const double result : results) found.variance += std::pow(result - found.mean, 2) / (draws - 1);
    return found;
  }

  /// The derivative along one direction, which stands for all of the gradient's entries.
  Node slope(Node scalar, const std::vector<Node>& leaves) {
    const std::vector<Node> gradients = differentiate(scalar, leaves);
    Node total = graph_.constant(0);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      Node phase = graph_.constant(static_cast<double>(i));
      for (const Axis axis : leaves[i]->axes) phase = phase + graph_.position(axis) * (axis + 1.0);
      total = total + sum(leaves[i]->axes, gradients[i] * apply(Op::Sin, {phase}));
    }
    return total;
  }

 private:
  Graph& graph_;
  TensorValues values_;
  Axis axis_;
  std::map<Node, Node> many_;
  std::mt19937 random_{1};
  std::normal_distribution<double> normal_;
};

/// What a general library does: one draw of every latent, through the density as it was written.
Node draw_everything(const Model& model, const Guides& guides, Node value) {
  std::map<Node, Node> drawn;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const Variable& variable = model.variables[i];
    const auto noise = [&] { return model.graph->add_tensor({"noise", Role::Noise, variable.axes}); };
    drawn[variable.base] =
        guides[i][LogScale] ? guides[i][Location] + exp(guides[i][LogScale]) * noise() : guides[i][Location];
    if (guides[i][Mixing]) {
      const Node parts = rename(drawn[variable.base] - guides[i][Location], variable.joint, variable.mixed);
      drawn[variable.base] = guides[i][Location] + sum({variable.mixed}, guides[i][Mixing] * parts);
    }
    if (variable.gate)
      drawn[variable.gate] = less(apply(Op::NormalCdf, {noise()}), sigmoid(guides[i][GateLogit]));
  }
  return substitute(value, drawn);
}

void check_agreement(const Sample& ours, const Sample& plain) {
  CHECK(std::abs(ours.mean - plain.mean) <= 4.5 * std::sqrt((ours.variance + plain.variance) / draws) + 1e-9);
  CHECK(ours.variance <= 1.5 * plain.variance + 1e-12);
}

std::set<std::string> drawn_in_likelihood(const std::string& statement) {
  const Model model = model_from(R"(
axis n = 3
axis d = 4
axis k = 2
data y[n, d]
latent z[n, k] ~ Normal(0, 1)
latent w[d, k] ~ Normal(0, 1)
latent v[d, k] ~ SpikeSlab(0.5, 1)
latent b[d] ~ Normal(0, 1)
latent s[d] ~ HalfCauchy(1)
latent p[n] ~ Beta(1, 1)
observe y ~ )" + statement);
  std::set<std::string> names;
  const std::vector<Term> terms = elbo_terms(model, Guides(model), {}, {});
  for (const int variable : terms.back().drawn) names.insert(model.variables[variable].name);
  return names;
}

TEST_CASE("expectations agree with plain Monte Carlo in value and gradient, with no more variance") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomModel made = random_model(seed, {4, 3, 2, 2});
    INFO(made.text);
    const Model& model = made.model;
    const Guides guides(model);
    std::vector<Node> leaves = randomise_guides(seed, made, guides);
    // A drawn gate has no gradient to compare with.
    std::erase_if(leaves, [](Node leaf) { return tensor_of(leaf).name.ends_with("gate_logit"); });
    const Observation& observed = model.observations[0];
    std::vector<Node> statements{sum(Axes(observed.axes), observed.seen * observed.log_density)};
    for (const Target& target : model.targets) statements.push_back(target.term);
    const Variable& variable = model.variables[seed % model.variables.size()];
    if (variable.log_prior) statements.push_back(sum(Axes(variable.axes), variable.log_prior));

    MonteCarlo monte_carlo(*model.graph, made.values);
    for (const Node statement : statements) {
      const Node ours = guides.estimate(statement, {Moment::Mean}, Draws::Exact).moments[0];
      const Node plain = draw_everything(model, guides, statement);
      check_agreement(monte_carlo.sample(ours), monte_carlo.sample(plain));
      check_agreement(monte_carlo.sample(monte_carlo.slope(ours, leaves)),
                      monte_carlo.sample(monte_carlo.slope(plain, leaves)));
    }
  }
}

TEST_CASE("a sum over the axes of two joint guides has the variance of its draws") {
  RandomModel made{.model = model_from(R"(
axis i = 3
axis j = 4
latent a[i, j] ~ Normal(0, 1)
latent b[i, j] ~ Normal(0, 1)
guide a = Joint(i)
guide b = Joint(j)
target += sum(i, j, a * b)^2)")};
  const Guides guides(made.model);
  randomise_guides(0, made, guides);
  for (double& entry : made.values[guides[1][Mixing]->tensor]) entry = std::abs(entry);
  for (double& entry : made.values[guides[0][Location]->tensor]) entry = 1;
  const Node term = made.model.targets[0].term;
  const Estimate ours = guides.estimate(term, {Moment::Mean}, Draws::Exact);
  CHECK(ours.drawn.empty());
  MonteCarlo monte_carlo(*made.model.graph, made.values);
  check_agreement(monte_carlo.sample(ours.moments[0]),
                  monte_carlo.sample(draw_everything(made.model, guides, term)));
}

TEST_CASE("walks and spikes have the expectations of their draws, in closed form where there is one") {
  const std::vector<std::pair<std::string, bool>> terms = {
      {"(a - 0.8 * b * lag(i, a))^2", true}, {"(a - lag(i, a) - lag(i, lag(i, a)))^2", false},
      {"(cumsum(i, a) * b)^2", true},        {"cumsum(i, a + b)^2", false},
      {"a^2 / cumprod(i, s)", true},         {"(lag(i, a) - sum(i, a))^2", false},
      {"sum(i, lag(i, a) * a)^2", false},    {"cumsum(j, c)^2", false},
      {"(c - lag(j, c))^2", false},          {"logsumexp(i, a * b)", false},
      {"(1 - sum(i, a * spike))^2", true},   {"log1p(spike)", false}};
  for (const auto& [text, is_exact] : terms) {
    RandomModel made{.model = model_from(R"(
axis i = 4
axis j = 3
latent a[i, j] ~ Normal(0, 1)
latent b[j] ~ Normal(0, 1)
latent c[i, j] ~ Normal(0, 1)
latent s[i] ~ Gamma(2, 1)
latent spike[i, j] ~ SpikeAnd(0.3, HalfCauchy(1))
guide c = Joint(j)
target += )" + text)};
    const std::string shown = text;
    INFO(shown);
    const Guides guides(made.model);
    randomise_guides(0, made, guides);
    const Node term = made.model.targets[0].term;
    const Estimate ours = guides.estimate(term, {Moment::Mean}, Draws::Exact);
    CHECK(ours.drawn.empty() == is_exact);
    MonteCarlo monte_carlo(*made.model.graph, made.values);
    check_agreement(monte_carlo.sample(ours.moments[0]),
                    monte_carlo.sample(draw_everything(made.model, guides, term)));
    // Training draws a gate smoothly, but never in its own prior.
    const Node prior = sum(made.model.variables.back().base->axes, made.model.variables.back().log_prior);
    check_agreement(
        monte_carlo.sample(guides.estimate(prior, {Moment::Mean}, Draws::Differentiable).moments[0]),
        monte_carlo.sample(draw_everything(made.model, guides, prior)));
  }
}

TEST_CASE("only what has no closed form is drawn") {
  using Names = std::set<std::string>;
  CHECK(drawn_in_likelihood("Normal(b + sum(k, z * w), s)") == Names{});
  CHECK(drawn_in_likelihood("Normal(sum(k, z * v), sqrt(s))") == Names{});
  CHECK(drawn_in_likelihood("Normal(sum(k, z * w), s)\nguide z = Joint(k)\nguide w = Joint(k)") == Names{});
  CHECK(drawn_in_likelihood("Normal(sum(k, z * z * w), s)\nguide z = Joint(k)") == Names{"z"});
  CHECK(drawn_in_likelihood("Laplace(b, s)") == Names{});
  CHECK(drawn_in_likelihood("Poisson(s * exp(b))") == Names{});
  CHECK(drawn_in_likelihood("Normal(p * sum(k, z * w), s)") == Names{"p"});
  CHECK(drawn_in_likelihood("Normal(sum(k, z * (w + b)), s)") == Names{"b"});
  CHECK(drawn_in_likelihood("Poisson(exp(b + sum(k, z * w)))") == Names{"z", "w"});
  CHECK(drawn_in_likelihood("NegativeBinomial(exp(b + sum(k, z * v)), s)") == Names{"z", "v", "b", "s"});
}

}  // namespace
}  // namespace famc
