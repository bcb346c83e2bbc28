#include "runtime/engine/device/cuda_libraries.hpp"

#include <fmt/format.h>
#include <nvrtc.h>

#include <array>
#include <memory>

#include "runtime/engine/device/cuda.hpp"
#include "runtime/system/platform.hpp"

namespace famc {
namespace {

constexpr const char* driver_name = "libcuda.so.1";

void* open_library(const char* what, std::initializer_list<const char*> names, const char* advice) {
  std::string tried;
  for (const char* name : names) {
    if (void* library = load_library(name, tried)) return library;
  }
  throw CudaError(fmt::format("{} could not be loaded{}\n  {}", what, tried, advice));
}

void* symbol(void* library, const char* what, const char* name) {
  void* address = find_symbol(library, name);
  if (address == nullptr) throw CudaError(fmt::format("{} is too old: it has no {}", what, name));
  return address;
}

void* nvrtc_symbol(const char* name) {
  // Version 12 first: it serves older cards and drivers than 13 does.
  static void* const library =
      open_library("NVRTC", {"libnvrtc.so.12", "libnvrtc.so.13"},
                   "install cuda-nvrtc (conda-forge) or nvidia-cuda-nvrtc-cu12 (PyPI), and add the folder of "
                   "its library to LD_LIBRARY_PATH");
  return symbol(library, "NVRTC", name);
}

#define FAMC_NVRTC_FUNCTION(name) reinterpret_cast<decltype(&(name))>(nvrtc_symbol(#name))
#define FAMC_NVRTC(name, ...) check_nvrtc(FAMC_NVRTC_FUNCTION(name)(__VA_ARGS__), #name)

void check_nvrtc(nvrtcResult result, const char* function) {
  if (result != NVRTC_SUCCESS)
    throw CudaError(fmt::format("{} failed: {}", function, FAMC_NVRTC_FUNCTION(nvrtcGetErrorString)(result)));
}

std::string log_of(nvrtcProgram program) {
  std::size_t size = 0;
  FAMC_NVRTC(nvrtcGetProgramLogSize, program, &size);
  std::string log(size, '\0');
  FAMC_NVRTC(nvrtcGetProgramLog, program, log.data());
  return log.substr(0, log.find('\0'));
}

}  // namespace

bool has_cuda_driver() {
  std::string ignored;
  return load_library(driver_name, ignored) != nullptr;
}

void* driver_symbol(const char* name) {
  static void* const library = open_library("NVIDIA's driver", {driver_name},
                                            "this machine, or this container, seems to have no NVIDIA GPU");
  return symbol(library, "NVIDIA's driver", name);
}

void check_driver(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  if (FAMC_DRIVER_FUNCTION(cuGetErrorString)(result, &reason) != CUDA_SUCCESS) reason = "an unknown error";
  throw CudaError(fmt::format("{} failed: {} (CUDA error {})", function, reason, static_cast<int>(result)));
}

std::string compile_cubin(const std::string& source, int capability) {
  const auto destroy = FAMC_NVRTC_FUNCTION(nvrtcDestroyProgram);
  nvrtcProgram program = nullptr;
  FAMC_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "famc.cu", 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  // Denormals are flushed, as on the CPU. Quotients and roots are within two units of the last place.
  const std::array options{architecture.c_str(), "--std=c++17",       "--ftz=true",
                           "--prec-div=false",   "--prec-sqrt=false", "--disable-warnings"};
  const nvrtcResult result =
      FAMC_NVRTC_FUNCTION(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    throw CudaError(fmt::format("NVRTC could not compile for sm_{}: {}\n{}", capability,
                                FAMC_NVRTC_FUNCTION(nvrtcGetErrorString)(result), log_of(program)));
  }
  std::size_t size = 0;
  FAMC_NVRTC(nvrtcGetCUBINSize, program, &size);
  std::string cubin(size, '\0');
  FAMC_NVRTC(nvrtcGetCUBIN, program, cubin.data());
  return cubin;
}

}  // namespace famc
