// The calls that take a model and its data. Each empties its `Inputs`, so that an array which Python
// converted is freed as soon as the library has no use for it.

#include <nanobind/stl/tuple.h>

#include <utility>

#include "runtime/python/binding/binding.hpp"
#include "runtime/workflows/compare.hpp"
#include "runtime/workflows/network.hpp"

namespace famc::python {
namespace {

using Text = const std::string&;
using Candidates = std::vector<Candidate>;

struct Output {
  std::string path;  ///< empty for none
  IfExists if_exists = IfExists::Refuse;
  std::optional<double> checkpoint_seconds;

  std::unique_ptr<OutputFolder> open(const Names& files = {}) const {
    if (path.empty()) return nullptr;
    auto folder = std::make_unique<OutputFolder>(path, if_exists, files);
    folder->checkpoint_seconds = checkpoint_seconds;
    return folder;
  }
};

/// A result outlives its call, and the caller's next step may be to normalise its matrix in place. The copy
/// is made once the fit's working memory is free again.
void stop_borrowing(Result& result) {
  for (Array& array : result.problem.data.arrays) {
    array.dense.own();
    if (array.sparse) {
      array.sparse->columns.own();
      array.sparse->values.own();
    }
    share(array);
  }
}

Result run_fit(const Program& program, Inputs& inputs, const FitOptions& options, const Output& output,
               const Call& call) {
  const InContext in(call.context());
  const bool borrows = !inputs.arrays.empty();
  const auto folder = output.open();
  Problem problem =
      bind(program, std::exchange(inputs, {}), folder ? folder->with_scratch(context()) : context());
  notify(describe_inputs(problem.inputs));
  throw_if_cancelled();
  Result result = fit(std::move(problem), options, context(), folder.get());
  if (borrows) stop_borrowing(result);
  return result;
}

Result run_place(const Result& trained, Inputs& inputs, Text along, const Call& call) {
  Result result = place(trained, std::exchange(inputs, {}), along, call.context());
  stop_borrowing(result);
  return result;
}

template <class Named>
std::vector<std::pair<std::string, Names>> declarations(const std::vector<Named>& things,
                                                        const Graph& graph) {
  std::vector<std::pair<std::string, Names>> all;
  for (const Named& thing : things) {
    Names& axes = all.emplace_back(thing.name, Names()).second;
    for (const Axis axis : thing.axes) axes.push_back(graph.axes[axis].name);
  }
  return all;
}

/// The model's data, options and variables and, if there are inputs, the bytes that a fit needs.
auto run_check(const Program& program, Inputs& inputs, const Call& call) {
  const auto describe = [](const Model& model, std::optional<double> bytes) {
    return std::tuple(declarations(model.inputs, *model.graph), model.options,
                      declarations(model.quantities, *model.graph), bytes);
  };
  if (inputs.bindings.empty()) return describe(check(program), std::nullopt);
  const InContext in(call.context());
  const Problem problem = bind(program, std::exchange(inputs, {}), context());
  notify(describe_inputs(problem.inputs));
  return describe(problem.model, estimate_memory(problem, {}, context()));
}

std::string run_explain(const Program& program, Inputs& inputs, const Call& call) {
  return explain(bind(program, std::exchange(inputs, {}), call.context()), {}, Stage::Words, call.context());
}

auto run_simulate(const Program& program, Inputs& inputs, const Settings& sizes, const Settings& fixed,
                  std::uint64_t seed, const Call& call) {
  Simulation drawn = simulate(program, std::exchange(inputs, {}), {sizes, fixed, seed}, call.context());
  return std::pair(std::move(drawn.observed), std::move(drawn.latents));
}

Candidates candidates(const std::vector<Program>& programs, const Inputs& inputs, const FitOptions& options,
                      const std::vector<std::pair<std::string, Names>>& vary, std::optional<int> random) {
  std::vector<Variation> variations;
  variations.reserve(vary.size());
  for (const auto& [name, values] : vary) variations.push_back({name, values});
  return list_candidates(programs, inputs, options, variations, random);
}

Table run_compare(const Candidates& candidates, Inputs& inputs, const CompareOptions& options,
                  const Output& output, const Call& call) {
  const auto folder = output.open(comparison_files);
  return compare(candidates, std::exchange(inputs, {}), options, call.context(), folder.get()).table();
}

/// The tables, the scores of all the edges, and the fits, which are in the subfolders named if there is a
/// folder.
auto run_network(const Candidates& candidates, Inputs& inputs, const NetworkOptions& options,
                 const Output& output, const Call& call) {
  const Names files = network_files(inputs);
  const auto folder = output.open(files);
  NetworkStudy study = network(candidates, std::exchange(inputs, {}), options, call.context(), folder.get());
  for (Result& result : study.fits) stop_borrowing(result);
  std::map<std::string, Table> tables = study.tables();
  tables["edges"] = edge_table(study.network, options.top);
  const EdgeMatrix& means = study.network.means;
  Labelled scores{
      "score", {{"gene", means.genes}, {"tf", means.tfs}}, {means.values.begin(), means.values.end()}};
  return std::tuple(std::move(tables), std::move(scores), std::move(study.fits), files);
}

std::map<std::string, double> run_score(Text scores, Text gold, Text prior, bool overlap, const Call& call) {
  const GoldScore found = score(scores, gold, prior, overlap, call.context());
  return {{"aupr", found.aupr},
          {"average_precision", found.average_precision},
          {"chance", found.chance},
          {"prior_aupr", found.prior_aupr},
          {"edges", found.edges},
          {"cells", found.cells},
          {"cells_without_score", found.cells_without_score}};
}

void bind_options(nb::module_& module) {
  nb::enum_<DeviceChoice>(module, "Device")
      .value("auto", DeviceChoice::Auto)
      .value("cpu", DeviceChoice::Cpu)
      .value("cuda", DeviceChoice::Cuda);
  nb::enum_<StopAt>(module, "StopAt")
      .value("validation", StopAt::Validation)
      .value("likelihood", StopAt::Likelihood)
      .value("convergence", StopAt::Convergence);
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("seed", &FitOptions::seed)
      .def_rw("steps", &FitOptions::steps)
      .def_rw("max_steps", &FitOptions::max_steps)
      .def_rw("starts", &FitOptions::starts)
      .def_rw("rate", &FitOptions::rate)
      .def_rw("beta1", &FitOptions::beta1)
      .def_rw("beta2", &FitOptions::beta2)
      .def_rw("clip", &FitOptions::clip)
      .def_rw("kl_weight", &FitOptions::kl_weight)
      .def_rw("batch", &FitOptions::batch)
      .def_rw("device", &FitOptions::device);
  nb::class_<CompareOptions>(module, "CompareOptions")
      .def(nb::init<>())
      .def_rw("seeds", &CompareOptions::seeds)
      .def_rw("holdout", &CompareOptions::holdout);
  nb::class_<NetworkOptions>(module, "NetworkOptions")
      .def(nb::init<>())
      .def_rw("stop", &NetworkOptions::stop)
      .def_rw("cross_validate", &NetworkOptions::cross_validate)
      .def_rw("controls", &NetworkOptions::controls)
      .def_rw("top", &NetworkOptions::top)
      .def_rw("gold", &NetworkOptions::gold)
      .def_rw("groups", &NetworkOptions::groups);
  nb::class_<Output>(module, "Output")
      .def(nb::init<>())
      .def_rw("path", &Output::path)
      .def_rw("if_exists", &Output::if_exists)
      .def_rw("checkpoint_seconds", &Output::checkpoint_seconds);
}

}  // namespace

void bind_workflows(nb::module_& module) {
  bind_options(module);
  nb::class_<Program>(module, "Program")
      .def_rw("name", &Program::name)
      .def_rw("settings", &Program::settings);
  nb::class_<Candidate>(module, "Candidate").def_ro("program", &Candidate::program);
  module.def("load_program", [](Text model) { return Program{load_sources(model), {}, model}; });
  module.def("program_from_text",
             [](Text name, Text text) { return Program{sources_from_text(name, text)}; });
  module.def("candidates", candidates, nb::arg("programs"), nb::arg("inputs"), nb::arg("options"),
             nb::arg("variations"), nb::arg("random").none());
  module.def("fit", run_fit, without_gil);
  module.def("place", run_place, without_gil);
  module.def("check", run_check, without_gil);
  module.def("explain", run_explain, without_gil);
  module.def("simulate", run_simulate, without_gil);
  module.def("compare", run_compare, without_gil);
  module.def("network", run_network, without_gil);
  module.def("score", run_score, without_gil);
}

}  // namespace famc::python
