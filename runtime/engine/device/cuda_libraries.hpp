#pragma once

// NVIDIA's driver and NVRTC, loaded when they are first asked for, so that famc runs without either.
// Types and symbols come from NVIDIA's own headers. Every failure is a CudaError.

#include <cuda.h>

#include <string>

namespace famc {

/// The address of one of the driver's functions.
void* driver_symbol(const char* name);
void check_driver(CUresult result, const char* function);

// The header renames some functions, as cuMemAlloc to cuMemAlloc_v2, before they are turned into text.
#define FAMC_TEXT(name) #name
#define FAMC_DRIVER_FUNCTION(name)                                                                   \
  ([] {                                                                                              \
    static const auto address = reinterpret_cast<decltype(&(name))>(driver_symbol(FAMC_TEXT(name))); \
    return address;                                                                                  \
  }())
#define FAMC_DRIVER(name, ...) check_driver(FAMC_DRIVER_FUNCTION(name)(__VA_ARGS__), #name)

/// Machine code for a compute capability such as 90. A driver older than NVRTC would refuse PTX.
std::string compile_cubin(const std::string& source, int capability);

}  // namespace famc
