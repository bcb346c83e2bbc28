#pragma once

// Which sums are taken over the non-zeros of a sparse matrix, rather than over all of its entries.

#include <map>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

/// For each row, the sum over its non-zero columns of `weight`, or of `weight * factor[column, :]`.
struct SparseSum {
  int pattern = -1;
  Axis row = no_axis;
  Axis column = no_axis;
  Node weight;
  Node factor;               ///< or null
  std::vector<Node> inner;   ///< elementwise nodes of `weight`, computed at each non-zero, operands first
  std::vector<Node> dots;    ///< contractions in `weight`, of a row's vector with a column's
  std::vector<Node> inputs;  ///< the other things that `weight` reads
};

/// A sum stays dense if it needs a contraction that some other use computes at every entry anyway.
std::map<Node, SparseSum> find_sparse_sums(const std::vector<Node>& roots);

/// The nodes that are computed at every entry of their own axes, operands first.
std::vector<Node> dense_nodes(const std::vector<Node>& roots, const std::map<Node, SparseSum>& sparse);

/// Whether a node has more entries than anything that it is made from, so that it is best never stored:
/// a predictor over cells and genes, or a function of sparse data that fills in its zeros.
bool is_wide(Node node);

/// Whether a node is worked out once and kept, however often a program that needs it runs.
inline bool is_hoisted(Node node) { return node->is_fixed() && !is_wide(node); }

}  // namespace famc
