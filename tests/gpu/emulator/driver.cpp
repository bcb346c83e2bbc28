// NVIDIA's driver, on the host, as strict as its documentation allows it to be: new memory is not zero, and
// work waits in the stream until the host waits for it. It is set up by the environment:
//
//   EMULATOR_FOLDER       real cubins are saved here, and their kernels do nothing
//   EMULATOR_CAPABILITY   as in 90
//   EMULATOR_SHARED       the most bytes of shared memory
//   EMULATOR_FREE         the bytes of memory
//   EMULATOR_BACKWARDS    1 to run blocks and threads from the last to the first
//   EMULATOR_FAIL         the name of a function that fails

#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/grid.hpp"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  Work waiting;
  std::optional<Work> captured;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};
struct CUfunc_st {
  Call* (*bind)(void**) = nullptr;
  unsigned shared_bytes = 48 * 1024;
};
struct CUmod_st {
  void* library = nullptr;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr int devices = 2;
bool initialised = false;
thread_local bool has_context = false;
std::map<CUdeviceptr, std::size_t> allocations;

std::int64_t setting(const char* name, std::int64_t fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : std::stoll(value);
}

CUresult refusal(const char* function, bool needs_context) {
  const char* failing = std::getenv("EMULATOR_FAIL");
  if (failing != nullptr && std::string_view(function).starts_with(failing)) return CUDA_ERROR_UNKNOWN;
  if (!initialised) return CUDA_ERROR_NOT_INITIALIZED;
  return needs_context && !has_context ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

#define ENTER(needs_context) \
  if (const CUresult refused = refusal(__func__, needs_context)) return refused
#define VALID(condition) \
  if (!(condition)) return CUDA_ERROR_INVALID_VALUE

void* on_host(CUdeviceptr address) { return std::bit_cast<void*>(address); }

bool holds(CUdeviceptr address, std::size_t bytes) {
  return allocations.contains(address) && allocations.at(address) >= bytes;
}

std::size_t free_bytes() {
  std::size_t bytes = setting("EMULATOR_FREE", std::int64_t{1} << 32U);
  for (const auto& [address, size] : allocations) bytes -= size;
  return bytes;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  (stream->captured ? *stream->captured : stream->waiting).push_back(std::move(work));
  return CUDA_SUCCESS;
}

void save_cubin(const void* image) {
  static int count = 0;
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  const std::size_t size = std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                    header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  const char* folder = std::getenv("EMULATOR_FOLDER");
  if (folder == nullptr) return;
  std::ofstream(std::string(folder) + "/" + std::to_string(count++) + ".cubin")
      .write(static_cast<const char*>(image), static_cast<std::streamsize>(size));
}

}  // namespace

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused by the emulator";
  return CUDA_SUCCESS;
}

/// The real NVRTC asks for this, to find the driver's cache of compiled code.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuInit(unsigned flags) {
  VALID(flags == 0);
  initialised = true;
  return refusal(__func__, false);
}

CUresult cuDeviceGetCount(int* count) {
  ENTER(false);
  *count = devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER(false);
  VALID(ordinal >= 0 && ordinal < devices);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  ENTER(false);
  std::strncpy(name, device == 0 ? "the emulator" : "the second emulator", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  ENTER(false);
  const std::int64_t capability = setting("EMULATOR_CAPABILITY", 90);
  const std::map<CUdevice_attribute, std::int64_t> known{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, setting("EMULATOR_SHARED", most_shared_bytes)}};
  VALID(known.contains(attribute));
  *value = static_cast<int>(known.at(attribute));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  ENTER(false);
  *context = reinterpret_cast<CUcontext>(&initialised);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(false);
  has_context = context != nullptr;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  ENTER(true);
  *free = *total = free_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  ENTER(true);
  VALID(bytes > 0);
  if (bytes > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = std::bit_cast<CUdeviceptr>(std::memset(new char[bytes], 0xFF, bytes));
  allocations[*address] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(true);
  VALID(allocations.erase(address) == 1);
  delete[] static_cast<char*>(on_host(address));
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  ENTER(true);
  VALID(holds(to, bytes));
  return enqueue(stream, [=] { std::memset(on_host(to), value, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  ENTER(true);
  VALID(holds(to, bytes));
  return enqueue(stream, [=] { std::memcpy(on_host(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(true);
  VALID(holds(from, bytes));
  return enqueue(stream, [=] { std::memcpy(to, on_host(from), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(true);
  VALID(holds(to, bytes) && holds(from, bytes));
  return enqueue(stream, [=] { std::memcpy(on_host(to), on_host(from), bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  ENTER(true);
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(true);
  if (stream->captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  for (const auto& work : stream->waiting) work();
  stream->waiting.clear();
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER(true);
  void* library = nullptr;
  if (std::memcmp(image, ELFMAG, SELFMAG) == 0) {
    save_cubin(image);
  } else {
    library = dlopen(static_cast<const char*>(image), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  }
  *module = new CUmod_st{library};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(true);
  *function = &module->functions[name];
  if (module->library == nullptr) return CUDA_SUCCESS;
  (*function)->bind =
      reinterpret_cast<Call* (*)(void**)>(dlsym(module->library, (std::string("bind_") + name).c_str()));
  return (*function)->bind == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER(true);
  VALID(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  VALID(value >= 0 && value <= setting("EMULATOR_SHARED", most_shared_bytes));
  function->shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  ENTER(true);
  VALID(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1 && extra == nullptr);
  VALID(blocks > 0 && threads > 0 && threads <= 1024 && shared_bytes <= function->shared_bytes);
  if (function->bind == nullptr) return CUDA_SUCCESS;
  const std::shared_ptr<Call> call(function->bind(arguments));
  const bool backwards = setting("EMULATOR_BACKWARDS", 0) == 1;
  return enqueue(stream, [=] { run_grid(*call, blocks, threads, shared_bytes, backwards); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  ENTER(true);
  if (stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  stream->captured.emplace();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER(true);
  if (!stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  *graph = new CUgraph_st{*std::exchange(stream->captured, std::nullopt)};
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  ENTER(true);
  VALID(flags == 0);
  *executable = new CUgraphExec_st{graph->work};
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(true);
  for (const auto& work : executable->work) enqueue(stream, work);
  return CUDA_SUCCESS;
}
