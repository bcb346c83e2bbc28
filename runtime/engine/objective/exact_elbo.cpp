#include "runtime/engine/objective/exact_elbo.hpp"

#include <cmath>
#include <random>
#include <valarray>

#include "compiler/graph/interpreter.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/engine/objective/dropped.hpp"

namespace famc {

std::pair<double, double> interpret_elbo(const Plan& plan, const Posterior& posterior, std::uint64_t seed,
                                         int draws) {
  Graph& graph = plan.bound.terms.front().value.graph();
  Node total = graph.constant(0);
  for (const Term& term : plan.bound.terms) total = total + term.value;
  TensorValues values;
  for (const auto& [index, host] : plan.data.tensors) {
    const std::vector<float> dense = host.sparse == nullptr
                                         ? std::vector(host.dense.begin(), host.dense.end())
                                         : to_dense(*host.sparse, graph.size(graph.tensors[index].axes[1]));
    values[index].assign(dense.begin(), dense.end());
  }
  for_each_part(plan.guides, posterior, [&](Node leaf, const std::vector<float>& entries) {
    values[leaf->tensor].assign(entries.begin(), entries.end());
  });
  for (std::size_t i = 0; i < plan.switches.size(); ++i) {
    const std::vector<float> dropped = dropped_factors(plan.model, plan.switches[i], posterior);
    values[plan.dropped[i]->tensor].assign(dropped.begin(), dropped.end());
  }

  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::valarray<double> samples(draws);
  for (double& sample : samples) {
    for (const Node node : reachable({total})) {
      if (node->op != Op::Leaf || !node->has(Role::Noise)) continue;
      values[node->tensor].resize(static_cast<std::size_t>(graph.volume(node->axes)));
      for (double& entry : values[node->tensor]) entry = normal(random);
    }
    sample = interpret_scalar(total, values);
  }
  const double mean = samples.sum() / draws;
  return {mean, draws > 1 ? std::sqrt(((samples - mean) * (samples - mean)).sum() / (draws - 1) / draws) : 0};
}

}  // namespace famc
