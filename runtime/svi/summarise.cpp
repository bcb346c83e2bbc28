#include "runtime/svi/summarise.hpp"

#include <cmath>

#include "compiler/algebra/arrange.hpp"
#include "compiler/algebra/cost.hpp"
#include "runtime/svi/bound_data.hpp"
#include "runtime/svi/programs.hpp"

namespace famc {
namespace {

/// What has no closed form gets as many draws as this much work allows, within these limits.
constexpr double sampling_budget = 2e11;
constexpr double fewest_draws = 100;
constexpr double most_draws = 20000;

}  // namespace

std::vector<std::vector<float>> summarise(Model& model, const Dataset& data, const Posterior& posterior,
                                          const std::vector<Request>& requests) {
  Graph& graph = *model.graph;
  const BoundData bound(model, data);
  const Guides guides(model);
  const Node share = graph.add_tensor({"share", Role::Setting});
  Outputs exact;
  Outputs sampled;
  std::vector<Node> results;
  for (const Request& request : requests) {
    const bool spread = request.statistic == Statistic::Sd;
    const std::vector<Moment> wanted =
        spread ? std::vector{Moment::Mean, Moment::Variance} : std::vector{Moment::Mean};
    Estimate estimate = guides.estimate(substitute(request.value, bound.leaves), wanted, Draws::Exact, true);
    for (Node& moment : estimate.moments) moment = arrange(moment, false).value;
    const Node result = results.emplace_back(graph.add_tensor({"summary", Role::Data, request.axes}));
    if (estimate.drawn.empty()) {
      exact.push_back({result, estimate.moments.back()});
      continue;
    }
    // Running averages over the draws. A variance is that given the draws plus that of the mean.
    const Node mean = graph.add_tensor({"mean", Role::State, request.axes});
    const Node surprise = estimate.moments[0] - mean;
    sampled.push_back({mean, mean + share * surprise});
    Node average = mean;
    if (spread) {
      average = graph.add_tensor({"variance", Role::State, request.axes});
      sampled.push_back(
          {average, (1 - share) * (average + share * pow(surprise, 2)) + share * estimate.moments[1]});
    }
    results.back() = average;
  }

  Device device(graph, bound.tensors);
  const std::vector<Executable> programs = load_with_setup(device, lower_with_setup(graph, {exact, sampled}));
  upload_posterior(device, guides, posterior);
  device.run(programs[0]);
  if (!sampled.empty()) {
    std::vector<Node> values;
    for (const kernel::Output& output : sampled) values.push_back(output.value);
    const auto draws =
        static_cast<int>(std::clamp(sampling_budget / cost_of(values).time, fewest_draws, most_draws));
    for (int draw = 0; draw < draws; ++draw) {
      device.set(share, 1.0 / (draw + 1));
      device.run(programs[1], 0, draw);
    }
  }

  std::vector<std::vector<float>> summaries;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    std::vector<float>& entries = summaries.emplace_back(device.download(results[i]));
    if (requests[i].statistic != Statistic::Sd) continue;
    for (float& entry : entries) entry = std::sqrt(std::max(entry, 0.0F));
  }
  return summaries;
}

}  // namespace famc
