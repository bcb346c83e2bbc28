// The commands that fit nothing.

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <filesystem>
#include <utility>

#include "compiler/model/builtin_files.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

template <class Named>
std::string declarations(const char* keyword, const std::vector<Named>& things, const Graph& graph) {
  std::string text;
  for (const Named& thing : things) {
    std::string axes;
    for (const Axis axis : thing.axes) axes += (axes.empty() ? "[" : ", ") + graph.axes[axis].name;
    text += fmt::format("  {:8}{}{}{}\n", keyword, thing.name, axes, axes.empty() ? "" : "]");
  }
  return text;
}

std::string describe_model(const std::string& name, const Model& model) {
  std::string text = fmt::format("{} is a valid model.\n", name);
  text += declarations("data", model.inputs, *model.graph);
  for (const auto& [option, value] : model.options) text += fmt::format("  option  {} = {}\n", option, value);
  return text + declarations("export", model.quantities, *model.graph);
}

std::string_view first_comment(std::string_view text) {
  return text.starts_with("# ") ? text.substr(2, text.find('\n') - 2) : "";
}

RowSink printer(const Arguments& arguments) {
  return [&arguments, has_warned = arguments.exact_labels](const Labelled& run) mutable {
    for (const Labelled::Side& axis : run.axes) {
      const auto formula = std::ranges::find_if(axis.labels, looks_like_formula);
      if (formula == axis.labels.end() || std::exchange(has_warned, true)) continue;
      notify(
          fmt::format("note: a spreadsheet would run labels such as {}, so they are printed after an "
                      "apostrophe; --exact-labels leaves it out",
                      *formula));
    }
    print_table(run, print_result, arguments.exact_labels);
  };
}

void check_destination(const fs::path& file, const Arguments& arguments) {
  if (!fs::is_directory(fs::absolute(file).parent_path()))
    throw UserError("there is no folder " + file.parent_path().string());
  if (!fs::exists(file)) return;
  if (!fs::is_regular_file(file))
    throw UserError(fmt::format("--to needs a file, which {} is not", file.string()));
  if (fs::equivalent(file, find_fit(arguments.folder)))
    throw UserError(file.string() + " is the fit itself; give another --to");
  if (arguments.if_exists != IfExists::Overwrite)
    throw UserError(file.string() + " exists; give another --to, or --overwrite");
}

}  // namespace

int run_check(const Arguments& arguments) {
  const Program program = program_of(arguments);
  if (arguments.data.bindings.empty()) {
    print_result(describe_model(program.name, check(program)));
    return exit_success;
  }
  const Problem problem = bind(program, arguments.data, context());
  print_result(describe_model(program.name, problem.model) + "\n" +
               Phrase(describe_inputs(problem.inputs)).text());
  print_result(fmt::format("\nA fit needs about {} of memory.\n",
                           format_bytes(estimate_memory(problem, arguments.fit, context()))));
  return exit_success;
}

int run_explain(const Arguments& arguments) {
  print_result(explain(bind(program_of(arguments), arguments.data, context()), arguments.fit, arguments.stage,
                       context()));
  return exit_success;
}

int run_export(const Arguments& arguments) {
  if (!arguments.format) {
    summarise(load(arguments.folder, context()), arguments.name, arguments.statistic, context(),
              printer(arguments));
    return exit_success;
  }
  check_destination(arguments.to, arguments);
  export_file(load(arguments.folder, context()), *arguments.format, arguments.to, arguments.report.annotate,
              context());
  notify("Saved in " + arguments.to);
  return exit_success;
}

int run_predict(const Arguments& arguments) {
  Result result = load(arguments.folder, context());
  if (!arguments.data.bindings.empty()) result = place(result, arguments.data, arguments.new_axis, context());
  predict(result, arguments.name, arguments.statistic, context(), printer(arguments));
  return exit_success;
}

int run_top(const Arguments& arguments) {
  print_result(as_tsv(top(load(arguments.folder, context()), arguments.top_features, context()).table()));
  return exit_success;
}

int run_enrich(const Arguments& arguments) {
  print_result(as_tsv(enrich(load(arguments.folder, context()), arguments.report.sets, context()).table()));
  return exit_success;
}

int run_associate(const Arguments& arguments) {
  const Result result = load(arguments.folder, context());
  print_result(as_tsv(associate(result, arguments.samples, arguments.name, context()).table()));
  return exit_success;
}

int run_report(const Arguments& arguments) {
  const fs::path file = fs::path(arguments.folder) / report_file;
  replace_text(file, report(fs::path(arguments.folder), arguments.report, context()));
  notify("Saved in " + file.string());
  return exit_success;
}

int run_simulate(const Arguments& arguments) {
  const fs::path folder = arguments.folder;
  if (fs::exists(folder) && !fs::is_directory(folder)) throw UserError(folder.string() + " is not a folder");
  if (fs::exists(folder) && !fs::is_empty(folder) && arguments.if_exists != IfExists::Overwrite)
    throw UserError(folder.string() + " is not empty\n  give another --out, or --overwrite");
  Simulation simulation = simulate(program_of(arguments), arguments.data, arguments.simulation, context());
  const auto write = [](Labelled& array, const fs::path& parent) {
    for (Labelled::Side& axis : array.axes) axis.name.erase(0, axis.name.rfind('.') + 1);
    fs::create_directories(parent);
    replace_text(parent / (array.name + ".tsv"), [&](const Sink& sink) { print_table(array, sink); });
    return (parent / (array.name + ".tsv")).string();
  };
  for (Labelled& array : simulation.latents) write(array, folder / "truth");
  for (Labelled& array : simulation.observed) notify("Wrote " + write(array, folder));
  notify("The latents are in " + (folder / "truth").string());
  return exit_success;
}

int run_score(const Arguments& arguments) {
  const GoldScore found =
      score(arguments.scores, arguments.network.gold, arguments.prior, arguments.overlap, context());
  const std::vector<std::pair<const char*, double>> figures = {
      {"aupr", found.aupr},
      {"average_precision", found.average_precision},
      {"chance", found.chance},
      {"prior_aupr", found.prior_aupr},
      {"edges", found.edges},
      {"cells", found.cells},
      {"cells_without_score", found.cells_without_score}};
  Table table{{"measure", "value"}};
  std::vector<std::string> members;
  for (const auto& [name, value] : figures) {
    table.rows.push_back({name, {value, 9}});
    members.push_back(fmt::format("\"{}\": {}", name, std::isnan(value) ? "null" : fmt::to_string(value)));
  }
  print_result(arguments.json ? fmt::format("{{{}}}\n", fmt::join(members, ", ")) : as_tsv(table));
  if (arguments.prior.empty())
    notify("note: edges that were in a fit's prior inflate its score; --prior shows by how much");
  return exit_success;
}

int run_models(const Arguments& arguments) {
  std::string models;
  std::string library;
  for (const auto& [path, text] : builtin_files()) {
    const bool is_model = path.starts_with("models/");
    const std::string name = is_model ? std::filesystem::path(path).stem().string() : path;
    if (name == arguments.name) {
      print_result(text);
      return exit_success;
    }
    if (is_model) {
      models += fmt::format("{:10} {}\n", name, first_comment(text));
    } else {
      library += fmt::format("  {}\n", name);
    }
  }
  if (!arguments.name.empty()) {
    throw UserError(fmt::format("there is no built-in model '{}'; there are:\n{}", arguments.name, models));
  }
  print_result(models + "\nThe standard library, which every model can use:\n" + library);
  return exit_success;
}

}  // namespace famc
