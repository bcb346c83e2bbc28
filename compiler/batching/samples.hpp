#pragma once

// Which axis holds a model's samples, and whether they can be taken a few at a time.

#include <optional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"

namespace famc {

/// The first axis of the first observed data, or `no_axis`.
Axis sample_axis(const Model& model);

template <class List>
bool runs_along(const Graph& graph, const List& axes, Axis samples) {
  return std::ranges::any_of(axes, [&](Axis axis) { return graph.original(axis) == samples; });
}

inline bool sums_along(Node node, Axis samples) {
  return node->op == Op::Sum && runs_along(node.graph(), summed_axes(node), samples);
}

inline bool is_extreme_of_data(Node node, Axis samples) {
  return node->op == Op::Largest && node->from == samples && node->is_fixed();
}

/// Whether any part of `node` relates one sample to another, as a copy of their axis does. With
/// `has_statistics`, the extremes of the data are taken as known.
bool pairs_samples(Node node, Axis samples, bool has_statistics = false);

/// Why the objective is not a plain sum over the samples, given the latents that they share and the
/// statistics of the data: a line that begins with the statement's place. Nothing if it is.
std::optional<std::string> find_tie(const Model& model, Axis samples);

/// The outermost nodes under `roots` that `is_wanted` picks, in their order of creation.
std::vector<Node> outermost(const std::vector<Node>& roots, const std::function<bool(Node)>& is_wanted);

/// The outermost sums and extremes of data alone over the samples, such as a feature's mean; and the number
/// of samples.
std::vector<Node> sample_statistics(const std::vector<Node*>& expressions, Axis samples);

}  // namespace famc
