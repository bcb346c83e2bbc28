// What can be done with a model and its data short of fitting them.

#include "runtime/workflows/famc.hpp"

namespace famc {

Model check(const Program& program) {
  Choices choices{program.settings, {}};
  // Joint guides are chosen once there are data.
  std::erase_if(choices.settings, [](const auto& setting) { return setting.first == "guide"; });
  for (const Outline::Block& block : outline(program.sources).blocks) {
    std::vector<std::string>& names = choices.instances[block.name];
    for (const auto& [name, value] : program.settings) {
      const std::string instance = name.substr(0, name.find('.'));
      const bool is_new = instance != name && std::ranges::find(names, instance) == names.end();
      if (is_new && choices.instances.size() == 1) names.push_back(instance);
    }
    if (names.empty()) names.push_back(block.name);
  }
  return elaborate(program.sources, choices);
}

Problem bind(const Program& program, const Inputs& inputs, const Context& context) {
  const InContext in(context);
  const Stopwatch watch;
  Problem problem = load_problem(program.sources, program.settings, inputs);
  problem.read_seconds = watch.seconds();
  return problem;
}

double estimate_memory(const Problem& problem, const FitOptions& options, const Context& context) {
  const InContext in(context);
  return require_memory(fork(problem.model), problem.data, options) + data_bytes(problem, false);
}

std::string explain(const Problem& problem, const FitOptions& options, Stage stage, const Context& context) {
  const InContext in(context);
  Model model = fork(problem.model);
  return explain(model, problem.data, options, stage);
}

}  // namespace famc
