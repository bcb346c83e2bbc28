#pragma once

#include <cstddef>
#include <memory>

namespace famc {

/// Memory that lasts as long as any copy of the block.
class Block {
 public:
  Block() = default;
  /// On the host, zeroed, and starting on a cache line.
  explicit Block(std::size_t bytes);
  /// On any processor.
  Block(std::shared_ptr<void> owner, std::size_t bytes)
      : owner_(std::move(owner)), start_(owner_.get()), bytes_(bytes) {}

  std::size_t bytes() const { return bytes_; }
  /// The same memory, cut short.
  Block first(std::size_t bytes) const { return {std::shared_ptr<void>(owner_, start_), bytes}; }

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }

 private:
  std::shared_ptr<void> owner_;
  void* start_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace famc
