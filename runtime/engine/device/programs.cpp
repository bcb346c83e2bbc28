#include "runtime/engine/device/programs.hpp"

namespace famc {

std::vector<kernel::Program> lower_with_setup(Graph& graph, const std::vector<List>& lists,
                                              const kernel::Target& target, Outputs* hoisted) {
  Outputs all;
  for (const auto& [list, runs] : lists) all.insert(all.end(), list.begin(), list.end());
  const Outputs setup = kernel::hoist_fixed_values(graph, all);
  if (hoisted != nullptr) *hoisted = setup;
  std::vector<kernel::Program> programs;
  auto first = all.begin();
  for (const auto& [list, runs] : lists) {
    programs.push_back(kernel::lower(graph, {first, first + std::ssize(list)}, target));
    programs.back().runs = runs;
    first += std::ssize(list);
  }
  programs.push_back(kernel::lower(graph, setup, target));
  return programs;
}

std::vector<Executable> load_with_setup(Device& device, std::vector<kernel::Program> programs) {
  std::vector<Executable> executables = device.load(programs);
  device.run(executables.back());
  executables.pop_back();
  programs.pop_back();
  device.keep_only(programs);
  return executables;
}

void upload_posterior(Device& device, const Guides& guides, const Posterior& posterior) {
  for_each_part(guides, posterior, [&](Node leaf, const auto& entries) { device.upload(leaf, entries); });
}

}  // namespace famc
