#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/emit/cuda.hpp"
#include "compiler/emit/llvm.hpp"
#include "compiler/graph/differentiate.hpp"
#include "compiler/graph/print.hpp"
#include "runtime/engine/objective/choose_device.hpp"
#include "runtime/infer/fit.hpp"
#include "runtime/infer/steps.hpp"

namespace famc {
namespace {

constexpr std::int64_t h100_shared_bytes = 227 * 1024;

std::string reason_for(Node cause) {
  switch (cause->op) {
    case Op::Sum: return "the terms of a sum share a latent";
    case Op::Mul: return "the factors of a product share a latent";
    case Op::Pow: return fmt::format("a power of {:g} has no closed form here", cause->value);
    default: return fmt::format("{} has no closed form here", name_of(cause->op));
  }
}

std::string describe(const Model& model, const Term& term) {
  std::string text = fmt::format("{} ({})\n", term.name, term.place);
  if (term.drawn.empty()) {
    text += "  exact\n";
  } else {
    std::vector<std::string> names;
    names.reserve(term.drawn.size());
    for (const int variable : term.drawn) names.push_back(model.variables[variable].name);
    std::set<std::string> reasons;
    for (const Node cause : term.causes) reasons.insert(reason_for(cause));
    text += fmt::format("  draws {}, because {}; exact in all else\n", fmt::join(names, ", "),
                        fmt::join(reasons, " and "));
  }
  if (term.expanded) text += "  its square is multiplied out, so the predictor is never formed\n";
  if (cost_of({undamped(term.value)}).sparse_sums > 0)
    text += "  part of it is summed over the non-zeros only\n";
  return text;
}

std::string in_words(const Model& model, const Plan& plan) {
  std::string text;
  for (const Term& term : plan.terms) text += describe(model, term);
  for (const auto& [name, axis] : joint_guides(model))
    text += fmt::format("\nThe guide of {} is joint along {}.", name, axis);
  text += joint_guides(model).empty() ? "\nEvery guide is independent.\n" : " Any other is independent.\n";
  const Cost& cost = plan.step_cost;
  return text + fmt::format(
                    "\nA step costs about {:.3f} MFLOP. Kernels: {}. Dense contractions: {}. Sums over "
                    "non-zeros: {}.\n",
                    cost.flops / 1e6, plan.programs[0].kernels.size(), cost.dense_contractions,
                    cost.sparse_sums);
}

std::string schedule_of(const char* target, const kernel::Program& program) {
  std::string text;
  for (const kernel::Kernel& kernel : program.kernels)
    text += fmt::format("{}\t{}\t{}\t{:.0f}\n", target, kernel.purpose, kernel.tasks, kernel.cost);
  return text;
}

}  // namespace

std::string explain(Model& model, const Dataset& data, const FitOptions& options, Stage stage) {
  FitOptions on_cpu = options;
  on_cpu.device = DeviceChoice::Cpu;
  Plan plan(model, data, {on_cpu, [&](Plan& own) { StepRule(own, options); }});
  lower_for_device(plan, on_cpu);
  if (stage == Stage::Words) return in_words(model, plan);
  if (stage == Stage::Kernels) return kernel::print(plan.programs[0]);
  if (stage == Stage::Llvm) return print_llvm(plan.programs[0]);
  if (stage == Stage::Cuda || stage == Stage::Schedule) {
    const kernel::Program on_gpu =
        lower_with_setup(*model.graph, {plan.lists[0]}, cuda_target(h100_shared_bytes))[0];
    if (stage == Stage::Cuda) return print_cuda(on_gpu);
    return "target\tkernel\ttasks\tcost\n" + schedule_of("cpu", plan.programs[0]) +
           schedule_of("cuda", on_gpu);
  }
  std::vector<std::pair<std::string, Node>> roots;
  roots.reserve(plan.terms.size() + plan.lists[0].outputs.size());
  for (const Term& term : plan.terms) roots.emplace_back(term.name, term.value);
  for (const kernel::Output& output : plan.lists[0].outputs)
    roots.emplace_back(tensor_of(output.target).name, output.value);
  return print_graph(roots);
}

}  // namespace famc
