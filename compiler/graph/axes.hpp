#pragma once

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace famc {

/// An index into `Graph::axes`.
using Axis = int;

inline constexpr Axis no_axis = -1;

/// A set of axes, in increasing order of index.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<Axis> axes) : Axes(std::vector<Axis>(axes)) {}
  explicit Axes(std::vector<Axis> axes) : axes_(std::move(axes)) {
    std::ranges::sort(axes_);
    axes_.erase(std::unique(axes_.begin(), axes_.end()), axes_.end());
  }

  bool has(Axis axis) const { return std::ranges::binary_search(axes_, axis); }
  bool covers(const Axes& other) const { return std::ranges::includes(axes_, other.axes_); }
  bool empty() const { return axes_.empty(); }
  std::size_t size() const { return axes_.size(); }
  auto begin() const { return axes_.begin(); }
  auto end() const { return axes_.end(); }
  const std::vector<Axis>& list() const { return axes_; }

  friend Axes operator|(const Axes& a, const Axes& b) { return combine(std::ranges::set_union, a, b); }
  friend Axes operator&(const Axes& a, const Axes& b) { return combine(std::ranges::set_intersection, a, b); }
  friend Axes operator-(const Axes& a, const Axes& b) { return combine(std::ranges::set_difference, a, b); }
  friend auto operator<=>(const Axes&, const Axes&) = default;

 private:
  template <class Operation>
  static Axes combine(Operation operation, const Axes& a, const Axes& b) {
    Axes result;
    operation(a.axes_, b.axes_, std::back_inserter(result.axes_));
    return result;
  }

  std::vector<Axis> axes_;
};

}  // namespace famc
