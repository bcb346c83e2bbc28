#pragma once

#include <vector>

#include "compiler/model/model.hpp"

namespace famc {

/// A copy of a bound model, in a graph of its own, whose sample axis is `length` long. The number of samples
/// keeps its value, and each node in `frozen` becomes one more input. The copy has no quantities; `others`
/// are expressions of the model, and are replaced by their copies.
Model resize_samples(const Model& whole, Axis samples, std::int64_t length, const std::vector<Node>& frozen,
                     std::vector<Node>& others);

}  // namespace famc
