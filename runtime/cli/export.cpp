// The commands that print a table from a saved fit.

#include <fmt/format.h>

#include <cmath>

#include "compiler/batching/samples.hpp"
#include "compiler/error.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/results/predict/place.hpp"
#include "runtime/results/store/saved_fit.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace {

SavedFit open_fit(const Arguments& arguments) {
  SavedFit saved = read_fit(find_fit(arguments.folder), Purpose::Results);
  if (saved.fit.status != Status::Converged) {
    print_notice(fmt::format("note: this fit has not converged: its status is {} after {} steps\n",
                             status_name(saved.fit.status), saved.fit.steps));
  }
  return saved;
}

template <class Named>
const Named& find_named(const std::vector<Named>& things, const std::string& name, const char* verb) {
  const auto found = std::ranges::find(things, name, &Named::name);
  if (found != things.end()) return *found;
  std::string names;
  for (const Named& thing : things) names += "\n  " + thing.name;
  const std::string fault = name.empty() ? fmt::format("say what to {}", verb)
                                         : fmt::format("this fit has no '{}' to {}", name, verb);
  throw UserError(fault + (names.empty() ? "" : "; it has:") + names);
}

/// Only a table with a row for each sample can be made a run of rows at a time.
void require_room(const Model& model, const std::string& name, const Request& request) {
  const Axis samples = sample_axis(model);
  if (!request.axes.empty() && request.axes[0] == samples && !find_tie(model, samples) &&
      !pairs_samples(request.value, samples)) {
    return;
  }
  const double bytes = model.graph->volume(Axes(request.axes)) * sizeof(float);
  if (const MemoryLimit limit = available_memory(); bytes > static_cast<double>(limit.bytes)) {
    throw UserError(fmt::format("'{}' takes {} of memory, and {} leaves {}", name,
                                format_bytes(static_cast<std::int64_t>(std::min(bytes, 1e18))), limit.source,
                                format_bytes(limit.bytes)));
  }
}

/// With a `noise`, the summary is an sd, and the mean of that variance is added to its square.
void print_summary(SavedFit& saved, const std::string& name, const Request& request, bool exact_labels,
                   Node noise = {}) {
  Problem& problem = saved.problem;
  const Graph& graph = *problem.model.graph;
  require_room(problem.model, name, request);
  std::vector<TableAxis> axes;
  for (const Axis axis : request.axes) {
    axes.push_back({graph.axes[axis].name, problem.data.labels.at(graph.original(axis))});
    const auto formula = std::ranges::find_if(axes.back().labels, looks_like_formula);
    if (exact_labels || formula == axes.back().labels.end()) continue;
    print_notice(fmt::format(
        "note: a spreadsheet would run labels such as {}, so they are printed after an apostrophe; "
        "--exact-labels leaves it out\n",
        *formula));
  }
  std::vector<Request> requests{request};
  if (noise) requests.push_back({noise, request.axes});
  const auto print_run = [&](std::int64_t first, std::vector<std::vector<float>>& values) {
    for (std::size_t i = 0; noise && i < values[0].size(); ++i)
      values[0][i] = std::hypot(values[0][i], std::sqrt(std::max(values[1][i], 0.0F)));
    print_table(name, axes, values.front(), exact_labels, print_result, first);
  };
  summarise_by_rows(problem.model, problem.data, saved.fit.posterior, requests, print_run);
}

/// Makes the fit that of the new samples, if there are any. Returns each observation's variance.
std::vector<Node> prepare_prediction(SavedFit& saved, const Arguments& arguments) {
  Problem& problem = saved.problem;
  if (arguments.data.bindings.empty()) {
    Generative generative;
    problem.model = elaborate(problem.sources, problem.choices, generative);
    set_axis_sizes(problem.model, problem.data);
    return generative.observation_variances;
  }
  Inputs options = arguments.data;
  options.may_stream = true;
  Placement placement = place(problem, saved.fit.posterior, options, arguments.new_axis);
  print_notice(describe_inputs(placement.problem.inputs));
  if (placement.fit.status == Status::Diverged)
    throw std::runtime_error("the new samples could not be placed: " + placement.fit.failure);
  if (placement.fit.status != Status::Converged)
    print_notice("warning: the new samples have not converged\n");
  problem = std::move(placement.problem);
  saved.fit = std::move(placement.fit);
  return placement.variances;
}

}  // namespace

void run_export(const Arguments& arguments) {
  SavedFit saved = open_fit(arguments);
  const Quantity& quantity = find_named(saved.problem.model.quantities, arguments.name, "export");
  print_summary(saved, quantity.name, {quantity.value, quantity.axes, arguments.statistic},
                arguments.exact_labels);
}

void run_predict(const Arguments& arguments) {
  SavedFit saved = open_fit(arguments);
  const std::vector<Node> variances = prepare_prediction(saved, arguments);
  const std::vector<Observation>& observations = saved.problem.model.observations;
  const std::vector<Quantity>& quantities = saved.problem.model.quantities;
  const auto quantity = std::ranges::find(quantities, arguments.name, &Quantity::name);
  if (!arguments.data.bindings.empty() && quantity != quantities.end() &&
      std::ranges::count(observations, arguments.name, &Observation::name) == 0) {
    print_summary(saved, quantity->name, {quantity->value, quantity->axes, arguments.statistic},
                  arguments.exact_labels);
    return;
  }
  // The name that was given to --data stands for that instance's observed data.
  const auto in_instance = [&](const Observation& one) { return one.name.starts_with(arguments.name + "."); };
  const Observation& observation = std::ranges::count_if(observations, in_instance) == 1
                                       ? *std::ranges::find_if(observations, in_instance)
                                       : find_named(observations, arguments.name, "predict");
  const bool spread = arguments.statistic == Statistic::Sd;
  const Node noise = spread ? variances[&observation - observations.data()] : Node();
  if (!observation.mean || (spread && !noise)) {
    throw UserError(
        fmt::format("{}: error: the distribution of '{}' declares no {}, so it cannot be predicted",
                    observation.place, observation.name, observation.mean ? "variance" : "mean"));
  }
  print_summary(saved, observation.name, {observation.mean, observation.axes, arguments.statistic},
                arguments.exact_labels, noise);
}

}  // namespace famc
