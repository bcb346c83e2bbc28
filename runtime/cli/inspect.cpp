// The commands that look at a model without fitting it.

#include <fmt/format.h>

#include <filesystem>

#include "compiler/error.hpp"
#include "compiler/model/builtin_files.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/console.hpp"
#include "runtime/cli/load.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace {

/// With no data to name the instances, each block gets one, and those that `--set` mentions.
Choices choices_without_data(const Sources& sources, const Arguments& arguments) {
  Choices choices{arguments.settings, {}};
  for (const Outline::Block& block : outline(sources).blocks) {
    std::vector<std::string>& names = choices.instances[block.name];
    for (const auto& [name, value] : arguments.settings) {
      const std::string instance = name.substr(0, name.find('.'));
      const bool is_new = instance != name && std::ranges::find(names, instance) == names.end();
      if (is_new && choices.instances.size() == 1) names.push_back(instance);
    }
    if (names.empty()) names.push_back(block.name);
  }
  return choices;
}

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

}  // namespace

void run_check(const Arguments& arguments) {
  if (arguments.data.bindings.empty()) {
    const Sources sources = load_sources(arguments.model);
    print_result(
        describe_model(arguments.model, elaborate(sources, choices_without_data(sources, arguments))));
    return;
  }
  Problem problem = load(arguments);
  print_result(describe_model(arguments.model, problem.model) + "\n" +
               Phrase(describe_inputs(problem.inputs)).text());
  const std::int64_t bytes = require_memory(problem, arguments.fit) + data_bytes(problem.data);
  print_result(fmt::format("\nA fit needs about {} of memory.\n", format_bytes(bytes)));
}

void run_explain(const Arguments& arguments) {
  Problem problem = load(arguments);
  print_result(explain(problem.model, problem.data, arguments.fit, arguments.stage));
}

void run_models(const Arguments& arguments) {
  std::string models;
  std::string library;
  for (const auto& [path, text] : builtin_files()) {
    const bool is_model = path.starts_with("models/");
    const std::string name = is_model ? std::filesystem::path(path).stem().string() : path;
    if (name == arguments.model) {
      print_result(text);
      return;
    }
    if (is_model) {
      models += fmt::format("{:10} {}\n", name, first_comment(text));
    } else {
      library += fmt::format("  {}\n", name);
    }
  }
  if (!arguments.model.empty()) {
    throw UserError(fmt::format("there is no built-in model '{}'; there are:\n{}", arguments.model, models));
  }
  print_result(models + "\nThe standard library, which every model can use:\n" + library);
}

}  // namespace famc
