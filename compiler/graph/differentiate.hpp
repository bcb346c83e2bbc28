#pragma once

#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

/// The derivative of the scalar `objective` by each of `leaves`, in reverse mode. A derivative that is
/// the same along an axis lacks that axis.
std::vector<Node> differentiate(Node objective, const std::vector<Node>& leaves);

/// How fast each of `roots` changes as each leaf in `directions` moves at the rate given there, in forward
/// mode. Of gradients, these are the Hessian's products with the directions. The roots hold no `Damp`.
std::vector<Node> tangents(const std::vector<Node>& roots, const std::map<Node, Node>& directions);

/// The same value without its `Damp` nodes, which matter to `differentiate` alone.
Node undamped(Node root);

}  // namespace famc
