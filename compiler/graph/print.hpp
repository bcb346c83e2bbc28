#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

const char* name_of(Op op);

/// The axes' names, as in "cell, gene".
std::string names_of(const Graph& graph, const Axes& axes);

/// One line for each node under the named roots, then one for each root.
std::string print_graph(const std::vector<std::pair<std::string, Node>>& roots);

}  // namespace famc
