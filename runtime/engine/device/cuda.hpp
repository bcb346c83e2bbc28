#pragma once

#include <stdexcept>

#include "runtime/engine/device/processor.hpp"

namespace famc {

/// There is no GPU that famc can use, or a call to it has failed. The message says which call, and why.
struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Gpu {
  std::shared_ptr<Processor> processor;
  std::string name;
  std::int64_t free_bytes = 0;
};

bool has_cuda_driver();

/// The first GPU that CUDA_VISIBLE_DEVICES leaves, for use on this thread. It has compiled and run a kernel.
Gpu open_gpu();

}  // namespace famc
