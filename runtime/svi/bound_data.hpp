#pragma once

#include <deque>
#include <map>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/device/device.hpp"

namespace famc {

/// Tells the compiler what the data are like: their signs and sparsity, and where they are missing.
class BoundData {
 public:
  BoundData(Model& model, const Dataset& data);
  BoundData(const BoundData&) = delete;
  BoundData& operator=(const BoundData&) = delete;

  /// For each of the model's data leaves, an expression of the tensors in `tensors`.
  std::map<Node, Node> leaves;
  std::map<int, HostTensor> tensors;

 private:
  Node add(Tensor tensor, const SparseRows& entries);
  Node add(Tensor tensor, std::span<const float> entries);
  Node labels(const Input& input, const std::vector<std::int32_t>& codes);
  Node mask(const Input& input, const Missing& missing, Node values);

  Model& model_;
  std::deque<std::vector<float>> dense_;
  std::deque<SparseRows> sparse_;
};

}  // namespace famc
