#include "runtime/data/allocate.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "compiler/error.hpp"

namespace famc {
namespace {

constexpr std::size_t huge_page = std::size_t{1} << 21U;

}  // namespace

void require_memory(double bytes) {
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
