#pragma once

// How arrays lie in memory. The longest axis is innermost and is the one that vectors run along, so every
// operand of a loop is either contiguous or the same in all lanes, and 20 factors waste no lanes.

#include <cstdint>
#include <map>
#include <vector>

#include "compiler/graph/graph.hpp"

namespace famc::kernel {

/// The innermost axis is padded, with zeros, to a multiple of this: a cache line and the widest vector.
inline constexpr std::int64_t line_floats = 16;

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t padded(std::int64_t size) { return ceil_div(size, line_floats) * line_floats; }

/// Shortest first.
std::vector<Axis> storage_order(const Graph& graph, const Axes& axes);

inline Axis lane_axis(const Graph& graph, const Axes& axes) {
  return axes.empty() ? no_axis : storage_order(graph, axes).back();
}

struct Layout {
  std::map<Axis, std::int64_t> strides;
  std::int64_t floats = line_floats;
};

/// Row-major over `order`, with `extents` in place of some axes' sizes.
Layout layout_in_order(const Graph& graph, const std::vector<Axis>& order,
                       const std::map<Axis, std::int64_t>& extents = {});

inline Layout layout_of(const Graph& graph, const Axes& axes) {
  return layout_in_order(graph, storage_order(graph, axes));
}

}  // namespace famc::kernel
