#include "compiler/kernel/layout.hpp"

namespace famc::kernel {

std::vector<Axis> storage_order(const Graph& graph, const Axes& axes) {
  std::vector<Axis> order = axes.list();
  std::ranges::sort(order, {},
                    [&](Axis axis) { return std::tuple(graph.size(axis), graph.original(axis), axis); });
  return order;
}

Layout layout_in_order(const Graph& graph, const std::vector<Axis>& order,
                       const std::map<Axis, std::int64_t>& extents) {
  Layout layout;
  std::int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = stride;
    stride *= extents.contains(*axis) ? extents.at(*axis) : graph.size(*axis);
    if (axis == order.rbegin()) {
      stride = padded(stride);
      // Rows a power of two apart would compete for the same few sets of the cache.
      if (stride % (8 * line_floats) == 0) stride += line_floats;
    }
    layout.floats = stride;
  }
  return layout;
}

}  // namespace famc::kernel
