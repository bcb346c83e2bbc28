#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <utility>

#include "runtime/engine/device/jit.hpp"
#include "runtime/engine/device/processor.hpp"
#include "runtime/system/platform.hpp"

namespace famc {
namespace {

/// On a busy machine, waiting for a thread that has lost its core can take a thousand times as long as the
/// work. The results are the same on any number of threads, so one thread then carries on alone for a while.
class Contention {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_high(Clock::time_point now) const { return now < alone_until_; }

  /// `alone` is about how long one thread would have taken over the work between the two times.
  void note(Clock::time_point begin, Clock::time_point end, Clock::duration alone) {
    lost_ = std::max(lost_ + (end - begin) - alone, Clock::duration::zero());
    if (lost_ > std::chrono::milliseconds(20)) alone_until_ = end + 10 * std::exchange(lost_, {});
  }

 private:
  Clock::duration lost_{};
  Clock::time_point alone_until_;
};

struct Loaded {
  struct Launch {
    std::size_t function;
    std::int64_t tasks;
    std::vector<int> buffers;  ///< those of the program, in the kernel's own order
  };
  std::vector<Launch> launches;
  std::vector<bool> is_vacant;  ///< the buffer's `memory` holds only its address
  std::vector<Block> memory;
  MachineCode code;
  std::int64_t scratch_floats = 0;
};

/// Numbers a kernel's buffers in their order of use, so that kernels which do the same to other arrays, as
/// those of two views may, are equal. Returns their numbers in the program.
std::vector<int> renumber_buffers(kernel::Kernel& kernel) {
  std::vector<int> used;
  for (kernel::Instruction& instruction : kernel.body) {
    if (instruction.buffer == kernel::scratch_buffer) continue;
    const auto place = std::ranges::find(used, instruction.buffer) - used.begin();
    if (place == std::ssize(used)) used.push_back(instruction.buffer);
    instruction.buffer = static_cast<int>(place);
  }
  return used;
}

class Cpu : public Processor {
 public:
  kernel::Target target() const override { return host_target(); }

  std::vector<Executable> load(const std::vector<kernel::Program>& programs,
                               const std::vector<std::vector<Block>>& buffers) override {
    std::vector<kernel::Kernel> distinct;
    std::vector<Loaded> all;
    for (const kernel::Program& program : programs) {
      Loaded& loaded = all.emplace_back(Loaded{.memory = buffers[all.size()]});
      for (const Block& block : loaded.memory)
        loaded.is_vacant.push_back(vacancies_.contains(block.as<void>()));
      for (kernel::Kernel kernel : program.kernels) {
        std::vector<int> used = renumber_buffers(kernel);
        const auto same = static_cast<std::size_t>(
            std::ranges::find(distinct, kernel.body, &kernel::Kernel::body) - distinct.begin());
        loaded.launches.push_back({same, kernel.tasks, std::move(used)});
        loaded.scratch_floats = std::max(loaded.scratch_floats, kernel.scratch_floats);
        const double repeats = std::exchange(kernel.repeats, 0) * program.runs;
        if (same == distinct.size()) distinct.push_back(std::move(kernel));
        distinct[same].repeats += repeats;
      }
    }
    const MachineCode code = distinct.empty() ? MachineCode() : compile_kernels(distinct, programs[0].lanes);
    std::vector<Executable> executables;
    for (Loaded& loaded : all) {
      loaded.code = code;
      executables.emplace_back([this, program = std::move(loaded)] { run(program); });
    }
    return executables;
  }

  Block allocate(std::size_t bytes) override { return Block(bytes); }
  Block adopt(Block host) override { return host; }
  void write(const Block& to, const std::function<void(float*)>& fill) override { fill(to.as<float>()); }
  void read(const Block& from, const std::function<void(const float*)>& use) override {
    use(from.as<float>());
  }
  void copy(const Block& from, const Block& to) override {
    std::memcpy(to.as<void>(), from.as<void>(), from.bytes());
  }
  void clear(const Block& block) override { std::memset(block.as<void>(), 0, block.bytes()); }

  Block vacancy(std::size_t /*bytes*/) override {
    const Block address(sizeof(void*));
    return vacancies_[address.as<void>()] = address;
  }
  void attach(const Block& vacancy, const Block& host) override { *vacancy.as<void*>() = host.as<void>(); }
  void collect(const Block& /*vacancy*/, const Block& /*host*/) override {}

  void set(std::uint32_t* word, std::uint32_t bits) override { std::memcpy(word, &bits, sizeof(bits)); }
  std::vector<float> get(const std::vector<const float*>& words) override {
    std::vector<float> values;
    values.reserve(words.size());
    for (const float* word : words) values.push_back(*word);
    return values;
  }

 private:
  void run(const Loaded& program) {
    if (program.scratch_floats > scratch_floats_) scratch_.clear();
    scratch_floats_ = std::max(scratch_floats_, program.scratch_floats);
    const int threads = omp_get_max_threads();
    while (std::ssize(scratch_) < threads) scratch_.emplace_back(scratch_floats_ * sizeof(float));

    const FlushDenormals flush;
    for (const Loaded::Launch& launch : program.launches) {
      const KernelFunction function = program.code.functions[launch.function];
      addresses_.clear();
      for (const int index : launch.buffers)
        addresses_.push_back(program.is_vacant[index] ? *program.memory[index].as<void*>()
                                                      : program.memory[index].as<void>());
      const std::int64_t tasks = launch.tasks;
      const auto begin =
          tasks > 1 && threads > 1 ? Contention::Clock::now() : Contention::Clock::time_point();
      if (tasks == 1 || threads == 1 || contention_.is_high(begin)) {
        for (std::int64_t task = 0; task < tasks; ++task)
          function(addresses_.data(), scratch_[0].as<float>(), task);
        continue;
      }
      Contention::Clock::duration own_share{};
#pragma omp parallel
      {
        const FlushDenormals flush_here;
        const int thread = omp_get_thread_num();
        const auto started = Contention::Clock::now();
        // A thread gets the same tiles in every step, and finds them in its own cache.
#pragma omp for schedule(static) nowait
        for (std::int64_t task = 0; task < tasks; ++task)
          function(addresses_.data(), scratch_[thread].as<float>(), task);
        if (thread == 0) own_share = Contention::Clock::now() - started;
      }
      contention_.note(begin, Contention::Clock::now(), own_share * std::min<std::int64_t>(threads, tasks));
    }
  }

  Contention contention_;
  std::vector<void*> addresses_;
  std::map<const void*, Block> vacancies_;
  std::vector<Block> scratch_;
  std::int64_t scratch_floats_ = 0;
};

}  // namespace

std::shared_ptr<Processor> open_cpu() { return std::make_shared<Cpu>(); }

}  // namespace famc
