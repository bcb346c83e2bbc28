#include "runtime/results/analysis/network_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/error.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/data/sparse_rows.hpp"

namespace famc {
namespace {

std::size_t prior_index(const Model& model) {
  return std::ranges::find(model.inputs, "network", &Input::name) - model.inputs.begin();
}

const Quantity* over_edges(const Model& model, const std::string& name) {
  const auto found = std::ranges::find(model.quantities, name, &Quantity::name);
  return found != model.quantities.end() && Axes(found->axes) == Axes(model.inputs[prior_index(model)].axes)
             ? &*found
             : nullptr;
}

/// Null if it is a network model.
const char* obstacle(const Model& model) {
  const auto input = model.inputs.begin() + static_cast<std::ptrdiff_t>(prior_index(model));
  if (input == model.inputs.end() || !input->used || input->axes.size() != 2 || input->seen)
    return "a network model uses data called network[gene, tf], which it does not observe";
  if (over_edges(model, "edge") == nullptr)
    return "a network model has a latent or a let called edge[gene, tf], whose mean ranks the edges";
  const auto has_genes = [&](const Observation& one) { return Axes(one.axes).has(input->axes[0]); };
  if (std::ranges::none_of(model.observations, has_genes))
    return "the first axis of the data called network must be the genes that are observed";
  return nullptr;
}

}  // namespace

bool is_network(const Model& model) { return obstacle(model) == nullptr; }

EdgeMatrix prior_of(const Problem& problem) {
  const Model& model = problem.model;
  if (const char* fault = obstacle(model)) throw UserError(fault);
  const std::size_t index = prior_index(model);
  const std::vector<Axis>& axes = model.inputs[index].axes;
  EdgeMatrix prior{problem.data.labels[model.graph->original(axes[0])],
                   problem.data.labels[model.graph->original(axes[1])]};
  const Array& array = problem.data.arrays[index];
  const Entries<float> values = array.sparse ? to_dense(*array.sparse, prior.tfs.size()) : array.dense;
  prior.values.assign(values.begin(), values.end());
  return prior;
}

void replace_prior(Problem& problem, const std::vector<double>& values) {
  const std::size_t index = prior_index(problem.model);
  Array& array = problem.data.arrays[index] = {.dense = std::vector<float>(values.begin(), values.end())};
  const auto entries = static_cast<double>(values.size());
  if (!prefers_sparse(entries, entries - static_cast<double>(std::ranges::count(values, 0.0)))) return;
  append_rows(array.sparse.emplace(), std::exchange(array.dense, {}),
              problem.model.graph->size(problem.model.inputs[index].axes[1]));
}

Request edge_request(const Model& model, Statistic statistic, const std::string& name) {
  const Quantity* quantity = over_edges(model, name);
  return {quantity != nullptr ? quantity->value : Node(), model.inputs[prior_index(model)].axes, statistic};
}

std::vector<Request> ranking_requests(const Model& model) {
  std::vector requests{edge_request(model, Statistic::Mean), edge_request(model, Statistic::Sd)};
  if (const Request support = edge_request(model, Statistic::Mean, "support"); support.value)
    requests.push_back(support);
  return requests;
}

std::vector<std::vector<double>> edge_summaries(const Problem& problem, const Posterior& posterior,
                                                const std::vector<Statistic>& statistics) {
  Model model = fork(problem.model);
  std::vector<Request> requests;
  requests.reserve(statistics.size());
  for (const Statistic statistic : statistics) requests.push_back(edge_request(model, statistic));
  std::vector<std::vector<double>> summaries;
  for (const std::vector<float>& values : summarise(model, problem.data, posterior, requests))
    summaries.emplace_back(values.begin(), values.end());
  return summaries;
}

bool edges_follow_fit(const Model& model) {
  std::vector<Node> ties;
  ties.reserve(model.observations.size() + model.targets.size());
  for (const Observation& observation : model.observations) ties.push_back(observation.log_density);
  for (const Target& target : model.targets) ties.push_back(target.term);
  for (const Variable& variable : model.variables) {
    if (variable.log_prior && variables_in(model, variable.log_prior).size() > 1)
      ties.push_back(variable.log_prior);
  }
  const std::vector<int> own = variables_in(model, over_edges(model, "edge")->value);
  return std::ranges::any_of(
      ties, [&](Node tie) { return std::ranges::find_first_of(own, variables_in(model, tie)) != own.end(); });
}

}  // namespace famc
