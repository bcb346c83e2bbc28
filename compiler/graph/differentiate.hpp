#pragma once

#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

/// The derivative of the scalar `objective` by each of `leaves`, in reverse mode. A derivative that is
/// the same along an axis lacks that axis.
std::vector<Node> differentiate(Node objective, const std::vector<Node>& leaves);

/// The same value without its `Damp` nodes, which matter to `differentiate` alone.
Node undamped(Node root);

}  // namespace famc
