#include "runtime/data/allocate.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/limits.hpp"

namespace famc {
namespace {

constexpr std::size_t huge_page = std::size_t{1} << 21U;

thread_local const MemoryWatch* watching = nullptr;

}  // namespace

MemoryWatch::MemoryWatch(std::string path, std::string advice)
    : path_(std::move(path)), advice_(std::move(advice)), outer_(std::exchange(watching, this)) {}

MemoryWatch::~MemoryWatch() { watching = outer_; }

void MemoryWatch::check(double bytes) const {
  // Asking the system takes longer than filling a small array.
  if (bytes < huge_page) return;
  const MemoryLimit limit = available_memory();
  if (bytes <= static_cast<double>(limit.bytes)) return;
  throw UserError(fmt::format("{}: this would take at least {} of memory, and {} leaves {}{}", path_,
                              format_bytes(static_cast<std::int64_t>(std::min(bytes, 1e18))), limit.source,
                              format_bytes(limit.bytes), advice_.empty() ? "" : "\n  " + advice_));
}

void require_memory(double bytes) {
  if (watching != nullptr) watching->check(bytes);
  static const double installed =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes > installed) {
    throw UserError(fmt::format("the data would take {:.1f} GB of memory, and this machine has {:.1f} GB",
                                bytes / 1e9, installed / 1e9));
  }
}

void advise_huge_pages(void* start, std::size_t bytes) {
  if (std::align(huge_page, huge_page, start, bytes) != nullptr) {
    madvise(start, bytes - (bytes % huge_page), MADV_HUGEPAGE);
  }
}

void map_pages(void* start, std::size_t bytes) {
  constexpr std::size_t page = 4096;
  auto* memory = static_cast<volatile char*>(start);
#pragma omp parallel for if (bytes > 4 * huge_page)
  for (std::size_t at = 0; at < bytes; at += page) memory[at] = 0;
}

}  // namespace famc
