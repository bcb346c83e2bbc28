#pragma once

#include <cstddef>
#include <memory>

namespace famc {

/// Zeroed memory that starts on a cache line.
class Block {
 public:
  Block() = default;
  explicit Block(std::size_t bytes);

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }

 private:
  std::shared_ptr<void> owner_;
  void* start_ = nullptr;
};

}  // namespace famc
