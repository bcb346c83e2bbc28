#pragma once

#include <vector>

#include "compiler/kernel/lower.hpp"
#include "compiler/objective/guide.hpp"
#include "runtime/engine/device/device.hpp"
#include "runtime/engine/device/posterior.hpp"

namespace famc {

using Outputs = std::vector<kernel::Output>;

struct List {
  Outputs outputs;
  double runs = 1;  ///< see `kernel::Program`
};

/// One program for each list of outputs, then one that does their shared work on data alone, which is
/// `hoisted`.
std::vector<kernel::Program> lower_with_setup(Graph& graph, const std::vector<List>& lists,
                                              const kernel::Target& target = host_target(),
                                              Outputs* hoisted = nullptr);

/// Compiles what `lower_with_setup` returned, runs the last program and returns the others.
std::vector<Executable> load_with_setup(Device& device, std::vector<kernel::Program> programs);

void upload_posterior(Device& device, const Guides& guides, const Posterior& posterior);

}  // namespace famc
