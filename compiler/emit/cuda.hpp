#pragma once

// A task is a block, a worker is 16 of its threads, and a vector is one number in each of them.

#include <string>
#include <string_view>
#include <vector>

#include "compiler/kernel/ir.hpp"

namespace famc {

/// `shared_bytes` is the most shared memory that a block can have.
kernel::Target cuda_target(std::int64_t shared_bytes);

/// What must come before any kernel's text.
std::string_view cuda_prelude();

/// A `__global__` function for `kernel.tasks` blocks of `kernel.workers * program.lanes` threads. Its
/// parameters are the `buffers_of` the kernel, and then room for the scratch of all its tasks, which it
/// leaves alone if its scratch is on the chip: that is dynamic shared memory.
std::string emit_cuda(const kernel::Program& program, const kernel::Kernel& kernel, const std::string& name);

std::vector<int> buffers_of(const kernel::Kernel& kernel);

std::string print_cuda(const kernel::Program& program);

}  // namespace famc
