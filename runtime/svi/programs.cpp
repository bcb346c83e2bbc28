#include "runtime/svi/programs.hpp"

namespace famc {

std::vector<kernel::Program> lower_with_setup(Graph& graph, const std::vector<Outputs>& lists,
                                              const kernel::Target& target, Outputs* hoisted) {
  Outputs all;
  for (const Outputs& list : lists) all.insert(all.end(), list.begin(), list.end());
  const Outputs setup = kernel::hoist_fixed_values(graph, all);
  if (hoisted != nullptr) *hoisted = setup;
  std::vector<kernel::Program> programs;
  auto first = all.begin();
  for (const Outputs& list : lists) {
    programs.push_back(kernel::lower(graph, {first, first + std::ssize(list)}, target));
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
  for (std::size_t i = 0; i < posterior.size(); ++i) {
    device.upload(guides[i].location, posterior[i].location);
    if (guides[i].log_scale) device.upload(guides[i].log_scale, posterior[i].log_scale);
    if (guides[i].gate_logit) device.upload(guides[i].gate_logit, posterior[i].gate_logit);
  }
}

Posterior download_posterior(Device& device, const Guides& guides, std::size_t variables) {
  const auto entries = [&](Node leaf) { return leaf ? device.download(leaf) : std::vector<float>(); };
  Posterior posterior;
  for (std::size_t i = 0; i < variables; ++i) {
    posterior.push_back(
        {entries(guides[i].location), entries(guides[i].log_scale), entries(guides[i].gate_logit)});
  }
  return posterior;
}

}  // namespace famc
