// Summaries and predictions of a fit.

#include <fmt/format.h>

#include "compiler/batching/samples.hpp"
#include "runtime/results/predict/absent.hpp"
#include "runtime/results/predict/place.hpp"
#include "runtime/results/store/kept_response.hpp"
#include "runtime/results/store/kept_summaries.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/wording.hpp"
#include "runtime/workflows/famc.hpp"

namespace famc {

namespace {

template <class Named>
const Named& find_named(const std::vector<Named>& things, const std::string& name, const char* verb) {
  const auto found = std::ranges::find(things, name, &Named::name);
  if (found != things.end()) return *found;
  std::string names;
  for (const Named& thing : things) names += "\n  " + thing.name;
  const std::string fault = name.empty() ? fmt::format("say what to {}", verb)
                                         : fmt::format("this fit has no '{}' to {}", name, verb);
  throw UserError(fault + (names.empty() ? "" : "; it has:") + names, "");
}

/// Makes NaN the row-major `values`, which start at row `first`, wherever a label is marked on its axis.
void blank(std::vector<float>& values, std::int64_t first, const std::vector<Axis>& axes, const Graph& graph,
           const std::vector<std::vector<std::uint8_t>>& marks) {
  std::int64_t stride = 1;
  for (std::size_t side = axes.size(); side-- > 0; stride *= graph.size(axes[side])) {
    const std::vector<std::uint8_t>& own = marks.at(graph.original(axes[side]));
    for (std::int64_t i = 0; i < std::ssize(values) && !own.empty(); ++i) {
      if (own[((i / stride) + (side == 0 ? first : 0)) % std::ssize(own)] != 0) values[i] = NAN;
    }
  }
}

/// With a `noise`, the summary is an sd, and the mean of that variance is added to its square. A `wider`
/// posterior also has the variables that were added to the query's model.
Labelled answer(Query& query, const std::string& name, const Request& request, const RowSink& sink,
                Node noise = {}, const std::vector<std::vector<std::uint8_t>>& unknown = {},
                const std::optional<Posterior>& wider = {}) {
  const Axis samples = sample_axis(query.model);
  // Only a table with a row for each sample can be made a run of rows at a time.
  if (!sink || request.axes.empty() || request.axes[0] != samples || find_tie(query.model, samples) ||
      pairs_samples(request.value, samples))
    require_room(Work::Hold, query.model.graph->volume(Axes(request.axes)) * sizeof(float), "'" + name + "'");
  std::vector<Request> requests{request};
  if (noise) requests.push_back({noise, request.axes});
  std::vector<float> whole;
  const RowsSink take = [&](std::int64_t first, auto& values) {
    for (std::size_t i = 0; noise && i < values[0].size(); ++i)
      values[0][i] = std::hypot(values[0][i], std::sqrt(std::max(values[1][i], 0.0F)));
    if (!unknown.empty()) blank(values[0], first, request.axes, *query.model.graph, unknown);
    if (sink) {
      sink(label(query.result.problem, name, request.axes, std::move(values[0]), first));
    } else {
      whole.insert(whole.end(), values[0].begin(), values[0].end());
    }
  };
  if (wider) {
    if (request.statistic == Statistic::Sd) requests[0].response = response_of(query.result);
    summarise_by_rows(query.model, query.data, *wider, requests, take);
  } else {
    summarise_and_keep(query, requests, take);
  }
  return sink ? Labelled() : label(query.result.problem, name, request.axes, std::move(whole));
}

}  // namespace

Labelled summarise(const Result& result, const std::string& name, Statistic statistic, const Context& context,
                   const RowSink& sink) {
  const InContext in(context);
  Query query(result);
  const Quantity& quantity = find_named(query.model.quantities, name, "export");
  return answer(query, name, {quantity.value, quantity.axes, statistic}, sink);
}

Labelled predict(const Result& result, const std::string& name, Statistic statistic, const Context& context,
                 const RowSink& sink) {
  const InContext in(context);
  Query query(result);
  if (!result.is_placed) {
    Generative generative;
    query.model = elaborate(result.problem.sources, result.problem.choices, generative);
    set_axis_sizes(query.model, query.data);
  }
  const std::vector<Observation>& observations = query.model.observations;
  if (result.is_placed && std::ranges::count(query.model.quantities, name, &Quantity::name) >
                              std::ranges::count(observations, name, &Observation::name))
    return summarise(result, name, statistic, context, sink);
  // The name that an instance's data were bound to stands for them.
  const auto in_instance = [&](const Observation& one) { return one.name.starts_with(name + "."); };
  const Observation& observation = std::ranges::count_if(observations, in_instance) == 1
                                       ? *std::ranges::find_if(observations, in_instance)
                                       : find_named(observations, name, "predict");
  const bool spread = statistic == Statistic::Sd;
  if (!observation.mean || (spread && !observation.variance)) {
    throw UserError(
        fmt::format("{}: error: the distribution of '{}' declares no {}, so it cannot be predicted",
                    observation.place, observation.name, observation.mean ? "variance" : "mean"));
  }
  const std::optional<Posterior> wider =
      result.is_placed ? std::nullopt
                       : calibrate_absent_samples(query.model, query.data, &observation - observations.data(),
                                                  query.posterior);
  return answer(query, observation.name, {observation.mean, observation.axes, statistic}, sink,
                spread ? observation.variance : Node(), find_unobserved(result.problem), wider);
}

Result place(const Result& result, const Inputs& inputs, const std::string& along, const Context& context) {
  const InContext in(context);
  auto [problem, fit, strays] = place(result.problem, result.fit.posterior, inputs, along);
  notify(describe_inputs(problem.inputs));
  if (fit.status == Status::Diverged)
    throw std::runtime_error("the new samples could not be placed: " + fit.failure);
  if (fit.status != Status::Converged) notify("warning: the new samples have not converged");
  if (!strays.empty()) {
    notify(
        fmt::format("warning: the scores of {} are far outside those of the fit; look for a mistyped value, "
                    "or other units",
                    some_of(strays, 3)));
  }
  return {.problem = std::move(problem),
          .fit = std::move(fit),
          .is_placed = true,
          .trained = std::make_shared<Result>(result)};
}

}  // namespace famc
