// Everything goes to one stream. A program is one CUDA graph, and the scalars that the host sets travel as
// the argument of one small kernel, so a step is two launches and the host never waits for it.

#include "runtime/engine/device/cuda.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <exception>

#include "compiler/emit/cuda.hpp"
#include "runtime/engine/device/cuda_libraries.hpp"

namespace famc {
namespace {

/// Stores `*from`, or `bits` if that is null. The kernel below repeats this layout.
struct Move {
  void* to;
  const void* from;
  std::uint32_t bits;
};
using Moves = std::array<Move, 128>;

constexpr std::string_view move_source = R"(
struct Move { unsigned* to; const unsigned* from; unsigned bits; };
struct Moves { Move each[128]; };
extern "C" __global__ void move_words(const Moves moves) {
  const Move move = moves.each[threadIdx.x];
  if (move.to) *move.to = move.from ? *move.from : move.bits;
}
)";

CUdeviceptr address(const Block& block) { return std::bit_cast<CUdeviceptr>(block.as<void>()); }

/// The GPU's primary context and a stream. All that is made in it shares its ownership.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context() {
    FAMC_DRIVER(cuInit, 0);
    int count = 0;
    FAMC_DRIVER(cuDeviceGetCount, &count);
    // The ranks on one machine are dealt out to its GPUs.
    const char* rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    FAMC_DRIVER(cuDeviceGet, &device, rank == nullptr ? 0 : std::stoi(rank) % std::max(count, 1));
    // Making a context takes a large part of a second, so it is kept until the process ends.
    CUcontext context = nullptr;
    FAMC_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
    FAMC_DRIVER(cuCtxSetCurrent, context);
    FAMC_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }
  ~Context() { destroy_stream_(stream); }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int attribute(CUdevice_attribute which) const {
    int value = 0;
    FAMC_DRIVER(cuDeviceGetAttribute, &value, which, device);
    return value;
  }

  int capability() const {
    return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }

  void wait() const { check_driver(synchronise_(stream), "cuStreamSynchronize"); }

  /// Releases the handle once the stream has finished with it. A failure there has no one to go to: it
  /// comes from an earlier call, which has reported it.
  template <class Handle>
  std::shared_ptr<void> own(Handle handle, CUresult (*release)(Handle)) {
    void* pointer = nullptr;
    if constexpr (std::is_pointer_v<Handle>) {
      pointer = handle;
    } else {
      pointer = std::bit_cast<void*>(handle);
    }
    return {pointer, [self = shared_from_this(), handle, release](void*) {
              self->synchronise_(self->stream);
              release(handle);
            }};
  }

  CUdevice device = 0;
  CUstream stream = nullptr;

 private:
  decltype(&cuStreamSynchronize) synchronise_ = FAMC_DRIVER_FUNCTION(cuStreamSynchronize);
  decltype(&cuStreamDestroy) destroy_stream_ = FAMC_DRIVER_FUNCTION(cuStreamDestroy);
};

struct Function {
  CUfunction handle = nullptr;
  std::shared_ptr<void> module;
};

struct Source {
  std::string name;
  std::string text;
};

/// A graph with all that it refers to.
struct Captured {
  std::vector<Block> memory;
  std::vector<Function> functions;
  std::shared_ptr<void> graph;
};

class Cuda : public Processor {
 public:
  explicit Cuda(std::shared_ptr<Context> context)
      : context_(std::move(context)), mover_(compile({{"move_words", std::string(move_source)}})[0]) {}

  kernel::Target target() const override {
    return cuda_target(context_->attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  }

  std::vector<Executable> load(const std::vector<kernel::Program>& programs,
                               const std::vector<std::vector<Block>>& buffers) override {
    std::vector<Source> sources;
    for (const kernel::Program& program : programs) {
      for (const kernel::Kernel& kernel : program.kernels) {
        const std::string name = fmt::format("kernel{}", sources.size());
        sources.push_back({name, emit_cuda(program, kernel, name)});
      }
    }
    const std::vector<Function> functions = compile(sources);
    auto first = functions.begin();
    std::vector<Executable> executables;
    for (std::size_t i = 0; i < programs.size(); ++i) {
      Captured loaded{buffers[i], {first, first + std::ssize(programs[i].kernels)}};
      first += std::ssize(programs[i].kernels);
      if (!loaded.functions.empty()) capture(programs[i], loaded);
      executables.emplace_back([this, loaded] {
        if (loaded.graph) FAMC_DRIVER(cuGraphLaunch, static_cast<CUgraphExec>(loaded.graph.get()), stream());
      });
    }
    return executables;
  }

  Block allocate(std::size_t bytes) override {
    const auto release = FAMC_DRIVER_FUNCTION(cuMemFree);
    CUdeviceptr start = 0;
    FAMC_DRIVER(cuMemAlloc, &start, bytes);
    Block block(context_->own(start, release), bytes);
    clear(block);
    return block;
  }

  Block adopt(Block host) override {
    Block block = allocate(host.bytes());
    upload(host, block);
    return block;
  }

  void write(const Block& to, const std::function<void(float*)>& fill) override {
    const Block host(to.bytes());
    fill(host.as<float>());
    upload(host, to);
  }

  void read(const Block& from, const std::function<void(const float*)>& use) override {
    const Block host(from.bytes());
    collect(from, host);
    use(host.as<float>());
  }

  void copy(const Block& from, const Block& to) override {
    FAMC_DRIVER(cuMemcpyDtoDAsync, address(to), address(from), from.bytes(), stream());
  }

  void clear(const Block& block) override {
    FAMC_DRIVER(cuMemsetD8Async, address(block), 0, block.bytes(), stream());
  }

  Block vacancy(std::size_t bytes) override { return allocate(bytes); }
  void attach(const Block& vacancy, const Block& host) override { upload(host, vacancy); }
  void collect(const Block& vacancy, const Block& host) override {
    FAMC_DRIVER(cuMemcpyDtoHAsync, host.as<void>(), address(vacancy), host.bytes(), stream());
    context_->wait();
  }

  void set(std::uint32_t* word, std::uint32_t bits) override {
    const auto earlier = std::ranges::find(pending_, word, &Move::to);
    if (earlier == pending_.end()) {
      pending_.push_back({word, nullptr, bits});
    } else {
      earlier->bits = bits;
    }
  }

  std::vector<float> get(const std::vector<const float*>& words) override {
    std::vector<float> values(words.size());
    if (words.empty()) return values;
    if (gathered_.bytes() < words.size() * sizeof(float)) gathered_ = allocate(words.size() * sizeof(float));
    send_pending();
    for (std::size_t i = 0; i < words.size(); ++i) pending_.push_back({gathered_.as<float>() + i, words[i]});
    read(gathered_, [&](const float* found) { std::copy_n(found, values.size(), values.begin()); });
    return values;
  }

 private:
  void send_pending() {
    for (std::size_t first = 0; first < pending_.size(); first += Moves().size()) {
      Moves moves{};
      std::copy_n(&pending_[first], std::min(moves.size(), pending_.size() - first), moves.begin());
      void* argument = &moves;
      FAMC_DRIVER(cuLaunchKernel, mover_.handle, 1, 1, 1, moves.size(), 1, 1, 0, context_->stream, &argument,
                  nullptr);
    }
    pending_.clear();
  }

  /// The stream, once the words that were set are in it.
  CUstream stream() {
    send_pending();
    return context_->stream;
  }

  void upload(const Block& host, const Block& to) {
    FAMC_DRIVER(cuMemcpyHtoDAsync, address(to), host.as<void>(), host.bytes(), stream());
    context_->wait();
  }

  /// One module for each of the host's threads, of about equal length.
  std::vector<Function> compile(const std::vector<Source>& sources) const {
    const int capability = context_->capability();
    std::vector<std::string> texts(std::min<std::size_t>(omp_get_max_threads(), sources.size()),
                                   std::string(cuda_prelude()));
    std::vector<std::size_t> module_of;
    for (const Source& source : sources) {
      const auto shortest = std::ranges::min_element(texts, {}, &std::string::size);
      *shortest += source.text;
      module_of.push_back(shortest - texts.begin());
    }
    std::vector<std::string> cubins(texts.size());
    std::vector<std::exception_ptr> failures(texts.size());
#pragma omp parallel for
    for (std::size_t i = 0; i < texts.size(); ++i) {
      try {
        cubins[i] = compile_cubin(texts[i], capability);
      } catch (...) {
        failures[i] = std::current_exception();
      }
    }

    const auto unload = FAMC_DRIVER_FUNCTION(cuModuleUnload);
    std::vector<std::shared_ptr<void>> modules;
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (failures[i]) std::rethrow_exception(failures[i]);
      CUmodule module = nullptr;
      FAMC_DRIVER(cuModuleLoadData, &module, cubins[i].data());
      modules.push_back(context_->own(module, unload));
    }
    std::vector<Function> functions;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      Function& function = functions.emplace_back(nullptr, modules[module_of[i]]);
      FAMC_DRIVER(cuModuleGetFunction, &function.handle, static_cast<CUmodule>(function.module.get()),
                  sources[i].name.c_str());
    }
    return functions;
  }

  static std::int64_t shared_bytes(const kernel::Kernel& kernel) {
    return kernel.scratch_is_on_chip ? kernel.scratch_floats * 4 : 0;
  }

  void capture(const kernel::Program& program, Captured& loaded) {
    std::int64_t off_chip_floats = 1;
    for (std::size_t i = 0; i < program.kernels.size(); ++i) {
      const kernel::Kernel& kernel = program.kernels[i];
      if (!kernel.scratch_is_on_chip)
        off_chip_floats = std::max(off_chip_floats, kernel.tasks * kernel.scratch_floats);
      // Without this, a block may have only 48 KB.
      FAMC_DRIVER(cuFuncSetAttribute, loaded.functions[i].handle,
                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, static_cast<int>(shared_bytes(kernel)));
    }
    loaded.memory.push_back(allocate(off_chip_floats * sizeof(float)));
    std::vector<CUdeviceptr> addresses(loaded.memory.size());
    std::ranges::transform(loaded.memory, addresses.begin(), address);

    const auto destroy_graph = FAMC_DRIVER_FUNCTION(cuGraphDestroy);
    const auto destroy_executable = FAMC_DRIVER_FUNCTION(cuGraphExecDestroy);
    FAMC_DRIVER(cuStreamBeginCapture, stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    // The capture must end even if a launch is refused.
    CUresult launched = CUDA_SUCCESS;
    for (std::size_t i = 0; i < program.kernels.size() && launched == CUDA_SUCCESS; ++i) {
      const kernel::Kernel& kernel = program.kernels[i];
      std::vector<void*> arguments;
      for (const int buffer : buffers_of(kernel)) arguments.push_back(&addresses[buffer]);
      arguments.push_back(&addresses.back());
      launched = FAMC_DRIVER_FUNCTION(cuLaunchKernel)(
          loaded.functions[i].handle, kernel.tasks, 1, 1, kernel.workers * program.lanes, 1, 1,
          shared_bytes(kernel), context_->stream, arguments.data(), nullptr);
    }
    CUgraph graph = nullptr;
    const CUresult ended = FAMC_DRIVER_FUNCTION(cuStreamEndCapture)(context_->stream, &graph);
    const std::shared_ptr<void> owner = ended == CUDA_SUCCESS ? context_->own(graph, destroy_graph) : nullptr;
    check_driver(launched, "cuLaunchKernel");
    check_driver(ended, "cuStreamEndCapture");
    CUgraphExec executable = nullptr;
    FAMC_DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
    loaded.graph = context_->own(executable, destroy_executable);
  }

  std::shared_ptr<Context> context_;
  Function mover_;
  std::vector<Move> pending_;
  Block gathered_;
};

}  // namespace

Gpu open_gpu() {
  const auto context = std::make_shared<Context>();
  std::array<char, 256> name{};
  FAMC_DRIVER(cuDeviceGetName, name.data(), static_cast<int>(name.size() - 1), context->device);
  // Before Volta, the halves of a warp cannot wait at different places.
  if (context->capability() < 70)
    throw CudaError(fmt::format("{} is too old: famc needs compute capability 7.0 or later", name.data()));
  Gpu gpu{std::make_shared<Cuda>(context), name.data()};

  // A driver that cannot run what this NVRTC makes fails here, while the CPU can still be chosen.
  const Block word = gpu.processor->allocate(sizeof(float));
  gpu.processor->set(word.as<std::uint32_t>(), 1);
  gpu.processor->get({word.as<float>()});

  std::size_t free = 0;
  std::size_t total = 0;
  FAMC_DRIVER(cuMemGetInfo, &free, &total);
  gpu.free_bytes = static_cast<std::int64_t>(free);
  return gpu;
}

}  // namespace famc
