#include "compiler/model/distributions.hpp"
#include "compiler/model/site.hpp"

namespace famc::language {
namespace {

Value call_log_density(const Site& site) {
  site.expect("distribution, x");
  const Distribution distribution = site.distribution(site.value(0));
  return log_density(site.context, distribution, site.number(1));
}

Value call_tail(const Site& site) {
  site.expect("distribution, x");
  const Masked x = site.number(1);
  Masked result = site.property(site.value(0), &x);
  result.masks.insert(x.masks.begin(), x.masks.end());
  return result;
}

Value call_variance(const Site& site) {
  site.expect("distribution");
  return site.property(site.value(0));
}

Value call_draw(const Site& site) {
  site.expect_draw();
  site.expect("distribution");
  return site.property(site.value(0));
}

/// A draw gives a latent its typical value, and for that each noise stands at its centre. For gamma that is
/// the mean, which is the mode on the log scale: the median of a vague shape is 1e-30.
Value call_noise(const Site& site) {
  static const std::map<std::string, std::pair<Noise::Kind, const char*>> kinds = {
      {"uniform", {Noise::Kind::Uniform, ""}},
      {"normal", {Noise::Kind::Normal, ""}},
      {"gamma", {Noise::Kind::Gamma, "shape"}},
      {"poisson", {Noise::Kind::Poisson, "rate"}},
      {"binomial", {Noise::Kind::Binomial, "trials, prob"}}};
  site.expect_draw();
  const auto [kind, parameters] = kinds.at(site.name);
  // With a distribution for its argument, it is drawn once for each whole draw of that.
  const bool is_shared = kind == Noise::Kind::Uniform && site.call.operands.size() == 1;
  const Axes shared = is_shared ? axis_arguments(site.distribution(site.value(0))) : Axes();
  if (!is_shared) site.expect(parameters);
  Graph& graph = site.context.graph();
  Noise noise{kind, {}};
  Node centre = graph.constant(kind == Noise::Kind::Uniform ? 0.5 : 0);
  for (std::size_t i = 0; i < site.call.operands.size() && !is_shared; ++i) {
    const Node argument = noise.arguments.emplace_back(site.number(i).node);
    centre = i == 0 ? argument : centre * argument;
  }
  if (!site.context.noisy) return Masked{centre, {}};
  const Axes axes = (*site.context.noisy - shared) | centre->axes;
  const Node leaf = graph.add_tensor({.name = site.name, .role = Role::Noise, .axes = axes.list()});
  site.context.generative->noises[leaf] = std::move(noise);
  return Masked{leaf, {}};
}

}  // namespace

Handlers distribution_functions() {
  Handlers all = {{"log_density", call_log_density},
                  {"log_cdf", call_tail},
                  {"log_survival", call_tail},
                  {"variance", call_variance},
                  {"draw", call_draw}};
  for (const char* name : {"uniform", "normal", "gamma", "poisson", "binomial"}) all[name] = call_noise;
  return all;
}

}  // namespace famc::language
