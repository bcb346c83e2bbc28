#include "runtime/results/predict/absent.hpp"

#include <algorithm>
#include <set>

#include "compiler/batching/samples.hpp"
#include "compiler/structure/structure.hpp"
#include "runtime/results/predict/place.hpp"
#include "runtime/system/context.hpp"

namespace famc {
namespace {

/// Those in the likelihoods, and in the priors of those.
std::set<int> variables_behind(const Model& model) {
  std::set<int> found;
  const auto add = [&](Node node) {
    for (const int index : variables_in(model, node)) found.insert(index);
  };
  for (const Observation& observation : model.observations) add(observation.log_density);
  for (int index = static_cast<int>(model.variables.size()) - 1; index >= 0; --index) {
    if (found.contains(index) && model.variables[index].log_prior) add(model.variables[index].log_prior);
  }
  return found;
}

bool some_lack(const Model& model, const Dataset& data, const Observation& observation, Axis samples) {
  const auto input = std::ranges::find(model.inputs, observation.name, &Input::name);
  if (input == model.inputs.end()) return false;
  const auto& present = data.arrays[input - model.inputs.begin()].missing.present;
  const std::size_t side = std::ranges::find(input->axes, samples) - input->axes.begin();
  return side < present.size() && std::ranges::count(present[side], 0) > 0;
}

Posterior sound_posterior(Fit fit) {
  if (fit.status == Status::Interrupted) throw Cancelled();
  if (fit.status == Status::Diverged)
    throw std::runtime_error("the samples that lack these data could not be predicted: " + fit.failure);
  return std::move(fit.posterior);
}

/// Adds a copy of a variable, and says in `leaves` what stands for the original's.
void add_twin(Model& model, int index, std::map<Node, Node>& leaves) {
  Variable twin = model.variables[index];
  for (Node* leaf : {&twin.base, &twin.gate}) {
    if (!*leaf) continue;
    Tensor tensor = tensor_of(*leaf);
    tensor.name += "'";
    *leaf = leaves[*leaf] = model.graph->add_tensor(std::move(tensor));
  }
  twin.name += "'";
  twin.value = substitute(twin.value, leaves);
  twin.log_prior = {};
  model.variables.push_back(std::move(twin));
}

}  // namespace

std::optional<Posterior> calibrate_absent_samples(Model& model, const Dataset& data, std::size_t observation,
                                                  const Posterior& posterior) {
  const Axis samples = sample_axis(model);
  Observation& view = model.observations[observation];
  // Under a link, the second fit's doubt about loadings that it cannot inform would inflate the mean.
  if (view.support != Support::Real) return std::nullopt;
  // Where it is modelled, absence is evidence, and the samples that have the view are no guide to the others.
  if (std::ranges::count(model.observations, view.seen, &Observation::value) > 0) return std::nullopt;
  if (!some_lack(model, data, view, samples) || find_tie(model, samples)) return std::nullopt;
  Model alone = model;
  alone.observations = {view};
  Model others = model;
  others.observations.erase(others.observations.begin() + static_cast<std::ptrdiff_t>(observation));
  const std::set<int> of_view = variables_behind(alone);
  const std::set<int> of_others = variables_behind(others);
  const auto is_local = [&](int index) {
    return of_others.contains(index) && runs_along(*model.graph, model.variables[index].axes, samples);
  };
  if (std::ranges::none_of(of_view, is_local) || sample_axis(others) != samples) return std::nullopt;

  report_progress({"fitting " + view.name + " to what the other data say of each sample"});
  Posterior second = sound_posterior(refit(others, data, posterior, is_local));
  const auto is_own = [&](int index) { return of_view.contains(index) && !of_others.contains(index); };
  second = sound_posterior(refit(alone, data, second, is_own));

  Posterior wider = posterior;
  std::map<Node, Node> leaves;
  for (const int index : of_view) {
    add_twin(model, index, leaves);
    wider.push_back(second[index]);
  }
  const Node has_it = non_zero(sum(Axes(view.axes) - Axes({samples}), view.seen));
  for (Node* moment : {&view.mean, &view.variance}) {
    if (*moment) *moment = has_it * *moment + (1 - has_it) * substitute(*moment, leaves);
  }
  return wider;
}

}  // namespace famc
