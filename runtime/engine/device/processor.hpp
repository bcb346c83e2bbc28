#pragma once

// All that differs between a CPU and a GPU. Calls take effect in the order they are made, but only `read`
// and `get` wait for that, and only they and `write` let the host touch the memory.

#include <functional>
#include <memory>
#include <vector>

#include "compiler/kernel/ir.hpp"
#include "runtime/engine/device/memory.hpp"

namespace famc {

/// Runs a program, whose code and buffers it keeps alive.
using Executable = std::function<void()>;

class Processor {
 public:
  virtual ~Processor() = default;

  virtual kernel::Target target() const = 0;
  /// `buffers` holds the memory for each buffer of each program.
  virtual std::vector<Executable> load(const std::vector<kernel::Program>& programs,
                                       const std::vector<std::vector<Block>>& buffers) = 0;

  /// Zeroed.
  virtual Block allocate(std::size_t bytes) = 0;
  /// The processor's own memory, with the contents of the host's.
  virtual Block adopt(Block host) = 0;
  /// What `fill` does not write is padding, which stays zero.
  virtual void write(const Block& to, const std::function<void(float*)>& fill) = 0;
  virtual void read(const Block& from, const std::function<void(const float*)>& use) = 0;
  virtual void copy(const Block& from, const Block& to) = 0;
  virtual void clear(const Block& block) = 0;

  /// Stands for a buffer of up to so many bytes, whose contents are on the host and change between runs.
  virtual Block vacancy(std::size_t bytes) = 0;
  /// Until the next call, runs see `host` in the vacancy.
  virtual void attach(const Block& vacancy, const Block& host) = 0;
  /// Makes sure that `host` has what runs wrote in the vacancy.
  virtual void collect(const Block& vacancy, const Block& host) = 0;

  // Single words, which a GPU moves in batches.
  virtual void set(std::uint32_t* word, std::uint32_t bits) = 0;
  virtual std::vector<float> get(const std::vector<const float*>& words) = 0;
};

/// Runs on as many threads as OpenMP is set to.
std::shared_ptr<Processor> open_cpu();

}  // namespace famc
