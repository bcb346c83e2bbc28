#pragma once

#include "compiler/graph/graph.hpp"

namespace famc {

/// Fills in what can be known of a new node from its operands: roles, sign, partiality and sparsity.
void infer_facts(NodeData& node);

}  // namespace famc
