#pragma once

// Which parts of an expression are independent under a mean-field guide.

#include <set>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc {

std::set<Node> random_leaves(Node node);

/// Partitions `nodes` as finely as possible so that no two groups share a random leaf.
std::vector<std::vector<Node>> independent_groups(const std::vector<Node>& nodes);

/// The random leaves that stop `node` from being a linear function of Normal ones.
std::set<Node> non_gaussian_leaves(Node node);

/// The random leaves of which one entry may occur at two different positions along `axis`.
std::set<Node> leaves_shared_along(Node node, Axis axis);

/// The outermost nodes that `root` is a weighted sum of.
std::vector<Node> addends(Node root);

/// Whether `lagged` is the `Lag` of a latent whose entries along that axis meet in no other way under
/// `roots`.
bool lag_is_independent(const std::vector<Node>& roots, Node lagged);

}  // namespace famc
