#include "runtime/engine/objective/choose_device.hpp"

#include <fmt/format.h>

#include "compiler/error.hpp"
#include "runtime/engine/device/cuda.hpp"
#include "runtime/system/memory.hpp"

namespace famc {
namespace {

/// In multiply-adds: some tens of seconds of one core. Less does not repay starting the driver and NVRTC.
constexpr double least_gpu_work = 3e12;
/// Of the GPU's free memory. The rest is for the code, and for the driver's rounding of each allocation.
constexpr double usable_share = 0.9;

bool lower_for_gpu(Plan& plan, bool has_another_plan) {
  Graph& graph = *plan.model.graph;
  const Gpu gpu = open_gpu();
  std::vector<kernel::Program> programs =
      lower_with_setup(graph, plan.lists, gpu.processor->target(), &plan.hoisted);
  auto bytes = static_cast<double>(Device::bytes_needed(graph, programs));
  // The optimiser keeps a copy to go back to.
  for (const Node parameter : plan.parameters) bytes += graph.volume(parameter->axes) * sizeof(float);
  bytes /= usable_share;
  if (bytes > static_cast<double>(gpu.free_bytes)) {
    if (has_another_plan) return false;
    throw CudaError(fmt::format("this fit needs about {} on the GPU, and {} has {} free", format_bytes(bytes),
                                gpu.name, format_bytes(gpu.free_bytes)));
  }
  plan.programs = std::move(programs);
  plan.processor = gpu.processor;
  plan.device = "cuda";
  plan.device_notice =
      fmt::format("Running on the GPU, {}. For the CPU, give {}.", gpu.name, option("device", "cpu"));
  return true;
}

}  // namespace

bool wants_gpu(const Plan& plan, const FitOptions& options) {
  const double work = plan.step_cost.time *
                      static_cast<double>(options.steps.value_or(std::min(typical_steps, options.max_steps)));
  return options.device == DeviceChoice::Cuda ||
         (options.device == DeviceChoice::Auto && work >= least_gpu_work && has_cuda_driver());
}

bool lower_for_device(Plan& plan, const FitOptions& options, bool has_another_plan) {
  if (wants_gpu(plan, options)) {
    try {
      return lower_for_gpu(plan, has_another_plan);
    } catch (const CudaError& error) {
      if (options.device == DeviceChoice::Cuda)
        throw UserError(option("device", "cuda") + ": " + error.what());
      plan.device_notice = fmt::format("Running on the CPU, as the GPU cannot be used: {}", error.what());
    }
  }
  plan.programs = lower_with_setup(*plan.model.graph, plan.lists, plan.processor->target(), &plan.hoisted);
  return true;
}

}  // namespace famc
