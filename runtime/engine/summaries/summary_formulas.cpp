#include "runtime/engine/summaries/summary_formulas.hpp"

#include <cmath>

#include "compiler/algebra/arrange.hpp"
#include "compiler/algebra/cost.hpp"
#include "compiler/graph/differentiate.hpp"
#include "runtime/system/context.hpp"

namespace famc {
namespace {

/// What has no closed form gets as many draws as this much work allows, within these limits.
constexpr double sampling_budget = 2e11;
constexpr double fewest_draws = 100;
constexpr double most_draws = 20000;
/// Of a guide's variance. A correction is linear and noisy, and is not believed beyond this.
constexpr float least_share = 0.25;
/// Of a variance. A quantity that moves by more than this along a flat direction is not identified.
constexpr float most_flatness = 0.01;

}  // namespace

SummaryFormulas::SummaryFormulas(const Model& model, const std::map<Node, Node>& data,
                                 const std::vector<Request>& requests)
    : guides(model),
      share_(model.graph->add_tensor({"share", Role::Setting})),
      flat_share_(model.graph->add_tensor({"flat_share", Role::Setting})) {
  for (const Request& request : requests) {
    const Node value = substitute(request.value, data);
    add_moment(value, request.axes, results_.emplace_back(request.statistic));
    if (request.statistic != Statistic::Sd || !request.response) continue;
    if (responses_.empty()) add_directions(model, request.response.get());
    add_correction(model, value, request.axes, results_.back());
  }
}

void SummaryFormulas::add_moment(Node value, const std::vector<Axis>& axes, Result& result) {
  Graph& graph = value.graph();
  const bool spread = result.statistic == Statistic::Sd;
  const std::vector<Moment> wanted =
      spread ? std::vector{Moment::Mean, Moment::Variance} : std::vector{Moment::Mean};
  Estimate estimate = guides.estimate(value, wanted, Draws::Exact, fine_quadrature);
  for (Node& moment : estimate.moments) moment = arrange(moment, false).value;
  if (estimate.drawn.empty()) {
    result.moment = graph.add_tensor({"summary", Role::Data, axes});
    exact.push_back({result.moment, estimate.moments.back()});
    return;
  }
  // A variance is that given the draws plus that of the mean.
  const Node mean = result.moment = graph.add_tensor({"mean", Role::State, axes});
  const Node surprise = estimate.moments[0] - mean;
  sampled.push_back({mean, mean + share_ * surprise});
  if (!spread) return;
  const Node variance = result.moment = graph.add_tensor({"variance", Role::State, axes});
  sampled.push_back(
      {variance, (1 - share_) * (variance + share_ * pow(surprise, 2)) + share_ * estimate.moments[1]});
}

void SummaryFormulas::add_directions(const Model& model, const Response* response) {
  for (; response != nullptr; response = response->held.get()) {
    responses_.push_back(response);
    for (const Response::Entry& entry : response->entries) {
      const Tensor shape{"direction", Role::State, model.variables[entry.variable].axes};
      directions_.push_back(
          {response, entry, model.graph->add_tensor(shape), model.graph->add_tensor(shape)});
    }
  }
}

/// The variance of the value's linear part under the guides gives way to that under the response.
void SummaryFormulas::add_correction(const Model& model, Node value, const std::vector<Axis>& axes,
                                     Result& result) {
  Graph& graph = value.graph();
  std::map<Node, Node> along_draw;
  std::map<Node, Node> along_signs;
  for (const Direction& direction : directions_) {
    const auto variable = static_cast<std::size_t>(direction.entry.variable);
    const auto part = static_cast<Part>(direction.entry.part);
    const Node leaf = guides[variable][part];
    if (model.variables[variable].guide == Guide::Point) {
      along_draw[leaf] = direction.draw;
      continue;
    }
    along_draw[leaf] = guides.mixed(variable, part, guides.unit(variable, part) * direction.draw);
    along_signs[leaf] = guides.mixed(variable, part, guides.unit(variable, part) * direction.signs);
  }
  const Node mean = at_centres({undamped(
      guides.estimate(value, {Moment::Mean}, Draws::Differentiable, fine_quadrature).moments[0])})[0];
  const auto squared_change = [&](const std::map<Node, Node>& directions) {
    return pow(arrange(tangents({mean}, directions)[0], false).value, 2);
  };
  const Node square = squared_change(along_draw);
  result.correction = graph.add_tensor({"correction", Role::State, axes});
  responding.push_back(
      {result.correction, result.correction + share_ * (square - squared_change(along_signs))});
  if (std::ranges::none_of(responses_, &Response::flat_draws)) return;
  result.flatness = graph.add_tensor({"flatness", Role::State, axes});
  responding.push_back({result.flatness, result.flatness + flat_share_ * square});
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

void SummaryFormulas::respond(Device& device, const Executable& program, const Outputs& outputs,
                              const Read& read, const Write& write) const {
  if (outputs.empty()) return;
  const std::vector<Node> nodes = reachable(kernel::values_of(outputs));
  const std::set<Node> used(nodes.begin(), nodes.end());
  for (const Response* response : responses_) {
    for (std::int64_t draw = 0; draw < response->draws + response->flat_draws; ++draw) {
      throw_if_cancelled();
      for (const Direction& direction : directions_) {
        const bool moves = direction.source == response;
        if (!used.contains(direction.draw) || (!moves && draw > 0)) continue;
        std::vector<float> entries = moves ? read(direction.draw, *response, draw, direction.entry)
                                           : std::vector<float>(static_cast<std::size_t>(
                                                 direction.draw.graph().volume(direction.draw->axes)));
        write(direction.draw, entries);
        if (!used.contains(direction.signs)) continue;
        if (moves) std::ranges::transform(entries, entries.begin(), Response::sign_of);
        write(direction.signs, entries);
      }
      const bool is_flat = draw >= response->draws;
      device.set(share_, is_flat ? 0 : 1 / static_cast<double>(response->draws));
      device.set(flat_share_, is_flat ? 1 : 0);
      device.run(program);
    }
  }
}

bool SummaryFormulas::follows_a_draw(Node node) const {
  return std::ranges::any_of(reachable({node}), [&](Node below) {
    return std::ranges::any_of(directions_,
                               [&](const Direction& one) { return below == one.draw || below == one.signs; });
  });
}

std::vector<float> SummaryFormulas::finish(std::size_t request,
                                           const std::function<std::vector<float>(Node)>& entries_of) const {
  const Result& result = results_[request];
  std::vector<float> entries = entries_of(result.moment);
  if (result.statistic != Statistic::Sd) return entries;
  const auto adjust = [&](Node leaf, float (*adjusted)(float variance, float by)) {
    if (leaf) std::ranges::transform(entries, entries_of(leaf), entries.begin(), adjusted);
  };
  adjust(result.correction,
         [](float variance, float by) { return std::max(variance + by, least_share * variance); });
  adjust(result.flatness,
         [](float variance, float by) { return by > most_flatness * variance ? NAN : variance; });
  for (float& entry : entries) entry = std::sqrt(std::max(entry, 0.0F));
  return entries;
}

}  // namespace famc
