#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/kernel/ir.hpp"

namespace famc {

/// The widest vectors that this processor has, or the narrower ones that FAMC_LANES asks for.
kernel::Target host_target();

/// The target with this many lanes: 16 for AVX-512, 8 for AVX2, 4 for any x86-64.
inline kernel::Target target_with(int lanes) {
  return {.lanes = lanes, .registers = lanes == 16 ? 32 : 16, .tile_rows = 48};
}

using KernelFunction = void (*)(void* const* buffers, float* scratch, std::int64_t task);

struct MachineCode {
  std::vector<KernelFunction> functions;
  std::shared_ptr<void> owner;
};

/// Compiles on all threads. Each kernel's `repeats` are those of all its runs.
MachineCode compile_kernels(const std::vector<kernel::Kernel>& kernels, int lanes);

}  // namespace famc
