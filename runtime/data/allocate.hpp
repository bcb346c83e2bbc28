#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/system/platform.hpp"

namespace famc {

/// Throws a UserError if this machine could never hold so much. Sizes come from files, which may lie.
void require_memory(double bytes);

/// The UserError for an allocation that failed while `what` was being read.
[[noreturn]] void refuse_for_memory(const std::string& what);

/// While one exists, `require_memory` on this thread also refuses what the process has no room left for, with
/// a message that starts with `path` and ends with `advice`.
class MemoryWatch {
 public:
  MemoryWatch(std::string path, std::string advice);
  ~MemoryWatch();
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;

  std::string path;
  std::string advice;

 private:
  const MemoryWatch* outer_;
};

/// Has all threads map the pages of an array that is about to be filled.
void map_pages(void* start, std::size_t bytes);

template <class T>
void reserve_large(std::vector<T>& array, double count) {
  require_memory(count * sizeof(T));
  array.reserve(static_cast<std::size_t>(count));
  advise_huge_pages(static_cast<void*>(array.data()), array.capacity() * sizeof(T));
}

/// The count is a double so that a product of sizes cannot overflow on its way here.
template <class T>
std::vector<T> allocate(double count, const T& fill = {}) {
  std::vector<T> array;
  reserve_large(array, count);
  map_pages(static_cast<void*>(array.data()), array.capacity() * sizeof(T));
  array.resize(static_cast<std::size_t>(count), fill);
  return array;
}

}  // namespace famc
