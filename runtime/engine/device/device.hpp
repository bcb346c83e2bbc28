#pragma once

// A processor, with the tensors of one graph in its memory. Code outside this folder
// sees tensors only as row-major arrays that it uploads and downloads.

#include <map>
#include <span>
#include <vector>

#include "compiler/graph/graph.hpp"
#include "compiler/kernel/ir.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/engine/device/blocked_sparse.hpp"
#include "runtime/engine/device/jit.hpp"
#include "runtime/engine/device/processor.hpp"

namespace famc {

/// Where the entries of a data tensor come from. They must outlive the device.
struct HostTensor {
  std::span<const float> dense;
  const SparseRows* sparse = nullptr;
};

class Device {
 public:
  /// Data tensors are uploaded from `data` when a program first needs them; all others start at zero.
  Device(const Graph& graph, const std::map<int, HostTensor>& data,
         std::shared_ptr<Processor> processor = open_cpu())
      : graph_(graph), data_(data), processor_(std::move(processor)) {}
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  std::vector<Executable> load(const std::vector<kernel::Program>& programs);
  /// `draw` numbers the run: with the seed, it decides the random draws.
  void run(const Executable& program, std::uint64_t seed = 0, std::int64_t draw = 0);

  virtual void upload(Node leaf, std::span<const float> entries);
  virtual std::vector<float> download(Node leaf);
  /// Sets a scalar. It costs next to nothing: the values travel together, with the next run.
  void set(Node leaf, double value);
  /// Waits for all runs so far, so ask for every scalar at once. A null leaf gives 1.
  std::vector<float> scalars(const std::vector<Node>& leaves);
  virtual void copy(Node from, Node to);
  virtual void clear(Node leaf);
  /// Frees the data that none of these programs reads.
  void keep_only(const std::vector<kernel::Program>& programs);

  /// What `load` would allocate.
  static std::int64_t bytes_needed(const Graph& graph, const std::vector<kernel::Program>& programs);

 protected:
  using SparseKey = std::tuple<int, Axis, std::int64_t>;

  const Block& tensor(int index);
  void set(kernel::Control control, std::uint64_t value);
  virtual Block memory_for(const kernel::Buffer& buffer);
  Processor& processor() { return *processor_; }

 private:
  const Graph& graph_;
  const std::map<int, HostTensor>& data_;
  std::shared_ptr<Processor> processor_;
  std::map<int, Block> tensors_;
  std::map<SparseKey, BlockedSparse> sparse_;
  Block controls_ =
      processor_->allocate(sizeof(std::int64_t) * static_cast<std::size_t>(kernel::Control::Count));
};

}  // namespace famc
