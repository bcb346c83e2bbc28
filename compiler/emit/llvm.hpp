#pragma once

#include <string>

#include "compiler/kernel/ir.hpp"

namespace llvm {
class Module;
}

namespace famc {

/// Adds `void name(void** buffers, float* scratch, int64_t task)` to the module.
void emit_llvm(const kernel::Kernel& kernel, int lanes, const std::string& name, llvm::Module& module);

std::string print_llvm(const kernel::Program& program);

}  // namespace famc
