#pragma once

// A plain float64 evaluation of the graph. It defines what each operation means, and is the oracle
// for every rewrite and every device.

#include <map>
#include <span>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

/// The entries of each tensor, by its index: dense, and row-major over the tensor's own axes.
using TensorValues = std::map<int, std::vector<double>>;

/// One entry of an elementwise operation. `exponent` is used by `Pow` alone.
double evaluate_entry(Op op, std::span<const double> operands, double exponent = 0);

/// The entries of `node`, row-major over `order`, which must cover the node's axes and may repeat it along
/// others.
std::vector<double> interpret(Node node, const std::vector<Axis>& order, const TensorValues& values);

/// The value of a node that has no axes.
double interpret_scalar(Node node, const TensorValues& values);

}  // namespace famc
