#pragma once

// The processor that runs programs, and the memory that their tensors live in. Code outside this folder
// sees tensors only as row-major arrays that it uploads and downloads.

#include <array>
#include <map>
#include <span>
#include <vector>

#include "compiler/graph/graph.hpp"
#include "compiler/kernel/ir.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/device/blocked_sparse.hpp"
#include "runtime/device/jit.hpp"

namespace famc {

/// Where the entries of a data tensor come from. They must outlive the device.
struct HostTensor {
  std::span<const float> dense;
  const SparseRows* sparse = nullptr;
};

/// A program that is ready to run on the device that loaded it.
struct Executable {
  struct Launch {
    KernelFunction function;
    std::int64_t tasks;
  };
  std::vector<Launch> launches;
  std::vector<void*> buffers;
  std::vector<Block> memory;
  std::shared_ptr<void> code;
  std::int64_t scratch_floats = 0;
};

class Device {
 public:
  /// Data tensors are uploaded from `data` when a program first needs them; all others start at zero.
  Device(const Graph& graph, const std::map<int, HostTensor>& data) : graph_(graph), data_(data) {}

  std::vector<Executable> load(const std::vector<kernel::Program>& programs);
  /// `draw` numbers the run: with the seed, it decides the random draws.
  void run(const Executable& program, std::uint64_t seed = 0, std::int64_t draw = 0);

  void upload(Node leaf, std::span<const float> entries);
  std::vector<float> download(Node leaf);
  float& scalar(Node leaf) { return *tensor(leaf->tensor).as<float>(); }
  void copy(Node from, Node to);
  void clear(Node leaf);
  /// Frees the data that none of these programs reads.
  void keep_only(const std::vector<kernel::Program>& programs);

  /// What `load` would allocate.
  static std::int64_t bytes_needed(const Graph& graph, const std::vector<kernel::Program>& programs);

 private:
  using SparseKey = std::tuple<int, Axis, std::int64_t>;

  const Block& tensor(int index);
  Block memory_for(const kernel::Buffer& buffer);

  const Graph& graph_;
  const std::map<int, HostTensor>& data_;
  std::map<int, Block> tensors_;
  std::map<SparseKey, BlockedSparse> sparse_;
  std::vector<Block> scratch_;
  std::int64_t scratch_floats_ = 0;
  Block controls_{sizeof(std::int64_t) * static_cast<std::size_t>(kernel::Control::Count)};
};

}  // namespace famc
