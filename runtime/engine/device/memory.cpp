#include "runtime/engine/device/memory.hpp"

#include <atomic>
#include <cstdlib>

#include "runtime/system/platform.hpp"

namespace famc {

Block::Block(std::size_t bytes) : bytes_(bytes) {
  constexpr std::size_t line = 64;
  constexpr std::size_t page = 4096;
  // Large blocks all start on a page, so a loop over a dozen of them would use one set of the cache.
  static std::atomic<std::size_t> count = 0;
  const std::size_t stagger = bytes < page ? 0 : count++ * 5 * line % page;
  const std::size_t alignment = bytes < huge_page ? line : huge_page;
  std::size_t space = bytes + stagger + alignment;
  owner_.reset(std::calloc(space, 1), std::free);
  if (!owner_) throw std::bad_alloc();
  start_ = owner_.get();
  std::align(alignment, bytes + stagger, start_, space);
  advise_huge_pages(start_, bytes + stagger);
  start_ = as<char>() + stagger;
}

}  // namespace famc
