#pragma once

#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

struct Cost {
  double time =
      0;  ///< in units of one multiply-add in a dense contraction; work on data alone is nearly free
  double flops = 0;  ///< the arithmetic of one run, a library function counted as one
  int dense_contractions = 0;
  int sparse_sums = 0;
};

/// What computing all of `roots` costs, with each shared node counted once.
Cost cost_of(const std::vector<Node>& roots);

/// Relative costs for each entry, measured on the CPU kernels.
namespace price {
inline constexpr double elementwise = 2;
inline constexpr double function = 12;
inline constexpr double stored = 6;
inline constexpr double at_non_zero = 4;  ///< times the price of a dense entry
inline constexpr double once = 0.01;      ///< times the price of the same work in every step
}  // namespace price

}  // namespace famc
