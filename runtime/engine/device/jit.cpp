#include "runtime/engine/device/jit.hpp"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <omp.h>

#include <cstdlib>
#include <mutex>
#include <numeric>

#include "compiler/emit/llvm.hpp"
#include "compiler/error.hpp"

namespace famc {
namespace {

void check(llvm::Error error) {
  if (error) throw InternalError("LLVM: " + llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

int host_lanes() {
  static const auto features = llvm::sys::getHostCPUFeatures();
  if (features.lookup("avx512f") && features.lookup("avx512dq") && features.lookup("avx512vl")) return 16;
  return features.lookup("avx2") && features.lookup("fma") ? 8 : 4;
}

void initialise_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
}

llvm::orc::JITTargetMachineBuilder machine_for(int lanes, bool optimises = true) {
  auto machine = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
  if (lanes < host_lanes()) machine.setCPU(lanes == 8 ? "x86-64-v3" : "x86-64").setFeatures("");
  machine.setCodeGenOptLevel(optimises ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::None);
  machine.setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
  return machine;
}

std::string kernel_name(std::size_t kernel) { return "kernel" + std::to_string(kernel); }

/// Optimising takes three times as long as plain code generation, and saves about that much in so many
/// repeats.
bool is_hot(const kernel::Kernel& kernel) { return kernel.repeats > 1e5; }

/// Splits the hot kernels, and then the others, into one batch for each thread, of about equal length.
std::vector<std::vector<std::size_t>> batches_of(const std::vector<kernel::Kernel>& kernels) {
  std::vector<std::size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t i) { return kernels[i].body.size(); });
  const int threads = omp_get_max_threads();
  std::vector<std::vector<std::size_t>> batches(2 * threads);
  std::vector<std::size_t> lengths(batches.size());
  for (const std::size_t i : order) {
    const auto first = lengths.begin() + (is_hot(kernels[i]) ? 0 : threads);
    const auto shortest = std::min_element(first, first + threads);
    *shortest += kernels[i].body.size();
    batches[shortest - lengths.begin()].push_back(i);
  }
  std::erase_if(batches, [](const auto& batch) { return batch.empty(); });
  return batches;
}

}  // namespace

kernel::Target host_target() {
  const char* chosen = std::getenv("FAMC_LANES");
  if (chosen == nullptr) return target_with(host_lanes());
  const std::string lanes = chosen;
  if (lanes != "4" && lanes != "8" && lanes != "16") throw UserError("FAMC_LANES must be 4, 8 or 16");
  return target_with(std::min(std::stoi(lanes), host_lanes()));
}

MachineCode compile_kernels(const std::vector<kernel::Kernel>& kernels, int lanes) {
  static std::once_flag initialised;
  std::call_once(initialised, initialise_llvm);
  const std::vector<std::vector<std::size_t>> batches = batches_of(kernels);
  std::vector<std::unique_ptr<llvm::TargetMachine>> machines;
  machines.reserve(batches.size());
  for (const std::vector<std::size_t>& batch : batches)
    machines.push_back(checked(machine_for(lanes, is_hot(kernels[batch[0]])).createTargetMachine()));

  std::vector<std::unique_ptr<llvm::MemoryBuffer>> objects(batches.size());
#pragma omp parallel for schedule(dynamic)
  for (std::size_t i = 0; i < batches.size(); ++i) {
    llvm::LLVMContext context;
    llvm::Module module("famc", context);
    module.setDataLayout(machines[i]->createDataLayout());
    for (const std::size_t kernel : batches[i])
      emit_llvm(kernels[kernel], lanes, kernel_name(kernel), module);
    objects[i] = llvm::cantFail(llvm::orc::SimpleCompiler(*machines[i])(module));
  }

  const std::shared_ptr<llvm::orc::LLJIT> jit =
      checked(llvm::orc::LLJITBuilder()
                  .setJITTargetMachineBuilder(machine_for(lanes))
                  .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                  .create());
  for (auto& object : objects) check(jit->addObjectFile(std::move(object)));
  MachineCode code{.owner = jit};
  for (std::size_t i = 0; i < kernels.size(); ++i)
    code.functions.push_back(checked(jit->lookup(kernel_name(i))).toPtr<KernelFunction>());
  return code;
}

}  // namespace famc
