#pragma once

#include <set>
#include <vector>

#include "runtime/engine/blocks/excerpts.hpp"
#include "runtime/engine/blocks/partition.hpp"
#include "runtime/engine/device/bound_data.hpp"

namespace famc {

/// One block's entries of some tensors.
struct BlockData : HostData {
  std::map<int, Array> arrays;  ///< by input
};

/// A model as kernels see it when they take one block of the samples at a time.
class BlockModel {
 public:
  /// `others` are more expressions of the whole model.
  BlockModel(const Excerpts& excerpts, const Partition& partition, std::vector<Node> others = {});

  /// Those of `tensors` that are data along the samples. Any thread may read.
  BlockData read(const Window& window, const std::set<int>& tensors) const;

  /// One block of `entries`, which are those of the leaf with all its rows.
  std::vector<float> take(Node leaf, std::span<const float> entries, const Window& window) const;
  /// The reverse, for the window's own rows. `entries` get their size if they are empty.
  void put(Node leaf, std::span<const float> block, const Window& window, std::vector<float>& entries) const;

  Partition partition;
  Axis samples;
  std::vector<Node> carried;  ///< the copies of `others`
  Model model;
  BoundData data;
  Node weights;  ///< of the block's rows

 private:
  std::vector<std::int64_t> whole_shape(Node leaf) const;

  const Excerpts& excerpts_;
};

/// The length of block that suits the model's kernels, and leaves room in memory for a few at once.
std::int64_t longest_block(const Model& model, const Dataset& data, Axis samples, double more_bytes_each = 0);

}  // namespace famc
