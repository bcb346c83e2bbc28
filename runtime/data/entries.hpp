#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

namespace famc {

/// A list of numbers that may lie in memory that others hold too, such as the caller's array. That memory is
/// never written: `own` copies it first.
template <class Value>
class Entries {
 public:
  Entries() = default;
  Entries(std::vector<Value> values) : own_(std::move(values)) {}
  Entries(std::initializer_list<Value> values) : own_(values) {}
  /// `keeper` keeps the values alive. Without one they must outlive every copy of this.
  Entries(std::span<const Value> values, std::shared_ptr<const void> keeper)
      : shared_(values), keeper_(std::move(keeper)) {}

  const Value* data() const { return shared_.empty() ? own_.data() : shared_.data(); }
  std::size_t size() const { return own_.size() + shared_.size(); }
  bool empty() const { return size() == 0; }
  const Value* begin() const { return data(); }
  const Value* end() const { return data() + size(); }
  const Value& operator[](std::size_t at) const { return data()[at]; }
  bool operator==(const Entries& other) const { return std::ranges::equal(*this, other); }

  std::vector<Value>& own() {
    if (!shared_.empty()) *this = std::vector(shared_.begin(), shared_.end());
    return own_;
  }

  /// From now on, copies cost nothing.
  void share() {
    if (own_.empty()) return;
    const auto held = std::make_shared<const std::vector<Value>>(std::move(own_));
    *this = {*held, held};
  }

 private:
  std::vector<Value> own_;
  std::span<const Value> shared_;
  std::shared_ptr<const void> keeper_;
};

}  // namespace famc
