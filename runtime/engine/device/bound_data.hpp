#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/engine/device/device.hpp"

namespace famc {

/// The entries of tensors, and the arrays that had to be made for them.
struct HostData {
  std::map<int, HostTensor> tensors;
  std::deque<std::vector<float>> dense;
  std::deque<SparseRows> sparse;
};

/// The entries of an `Order`. Equal values keep theirs.
std::vector<float> positions_in_order(std::span<const float> values);

/// Tells the compiler what the data are like: their signs and sparsity, and where they are missing.
class BoundData : public HostData {
 public:
  /// Streamed inputs are left out of `tensors`.
  BoundData(Model& model, const Dataset& data);
  /// For a model of one block of `rows` samples. What is known of the data holds for every block, and
  /// inputs along `samples` are left out of `tensors`.
  BoundData(Model& model, const std::function<const Array&(std::size_t)>& whole, Axis samples,
            std::int64_t rows);
  BoundData(const BoundData&) = delete;
  BoundData& operator=(const BoundData&) = delete;

  /// The input that a tensor is made from, or -1.
  int input_of(int tensor) const;
  /// Adds a tensor to `host`. Its entries may refer to `array`, which is of that input.
  void make(int tensor, const Array& array, HostData& host) const;

  /// For each of the model's data leaves, an expression of the tensors.
  std::map<Node, Node> leaves;

 private:
  using Maker = std::function<HostTensor(const Array&, HostData&)>;

  Node add(Tensor tensor, Maker recipe);
  double whole_volume(const Axes& axes) const;
  Node values(Tensor tensor, const Array& array);
  Node sparse_values(Tensor tensor, std::int64_t non_zeros, Maker recipe);
  Node labels(const Input& input);
  Node mask(const Input& input, const Missing& missing, Node values);

  Model& model_;
  Axis samples_;
  std::int64_t rows_;
  int input_ = 0;  ///< that is being bound
  std::map<int, std::pair<int, Maker>> recipes_;
};

}  // namespace famc
