#include "runtime/engine/summaries/summary_formulas.hpp"

#include <cmath>

#include "compiler/algebra/arrange.hpp"
#include "compiler/algebra/cost.hpp"

namespace famc {
namespace {

/// What has no closed form gets as many draws as this much work allows, within these limits.
constexpr double sampling_budget = 2e11;
constexpr double fewest_draws = 100;
constexpr double most_draws = 20000;

}  // namespace

SummaryFormulas::SummaryFormulas(const Model& model, const std::map<Node, Node>& data,
                                 const std::vector<Request>& requests)
    : guides(model), share_(model.graph->add_tensor({"share", Role::Setting})) {
  Graph& graph = *model.graph;
  for (const Request& request : requests) {
    const bool spread = statistics_.emplace_back(request.statistic) == Statistic::Sd;
    const std::vector<Moment> wanted =
        spread ? std::vector{Moment::Mean, Moment::Variance} : std::vector{Moment::Mean};
    Estimate estimate =
        guides.estimate(substitute(request.value, data), wanted, Draws::Exact, fine_quadrature);
    for (Node& moment : estimate.moments) moment = arrange(moment, false).value;
    const Node result = results.emplace_back(graph.add_tensor({"summary", Role::Data, request.axes}));
    if (estimate.drawn.empty()) {
      exact.push_back({result, estimate.moments.back()});
      continue;
    }
    // A variance is that given the draws plus that of the mean.
    const Node mean = graph.add_tensor({"mean", Role::State, request.axes});
    const Node surprise = estimate.moments[0] - mean;
    sampled.push_back({mean, mean + share_ * surprise});
    Node average = mean;
    if (spread) {
      average = graph.add_tensor({"variance", Role::State, request.axes});
      sampled.push_back(
          {average, (1 - share_) * (average + share_ * pow(surprise, 2)) + share_ * estimate.moments[1]});
    }
    results.back() = average;
  }
}

void SummaryFormulas::average(Device& device, const Executable& program, const Outputs& outputs,
                              double repeats) const {
  if (outputs.empty()) return;
  const double cost = cost_of(kernel::values_of(outputs)).time * repeats;
  const auto draws = static_cast<int>(std::clamp(sampling_budget / cost, fewest_draws, most_draws));
  for (int draw = 0; draw < draws; ++draw) {
    device.set(share_, 1.0 / (draw + 1));
    device.run(program, 0, draw);
  }
}

std::vector<float> SummaryFormulas::finish(std::size_t request, std::vector<float> entries) const {
  if (statistics_[request] != Statistic::Sd) return entries;
  for (float& entry : entries) entry = std::sqrt(std::max(entry, 0.0F));
  return entries;
}

}  // namespace famc
