#include "runtime/data/allocate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/memory.hpp"

namespace famc {
namespace {

thread_local const MemoryWatch* watching = nullptr;

}  // namespace

MemoryWatch::MemoryWatch(std::string path, std::string advice)
    : path(std::move(path)), advice(std::move(advice)), outer_(std::exchange(watching, this)) {}

MemoryWatch::~MemoryWatch() { watching = outer_; }

void require_memory(double bytes) {
  // Asking the system takes longer than filling a small array.
  if (bytes < huge_page) return;
  if (watching != nullptr) require_room(Work::Hold, bytes, watching->path + ": this", watching->advice);
  if (bytes > static_cast<double>(installed_bytes())) {
    throw UserError(fmt::format("the data would take {} of memory, and this machine has {}",
                                format_bytes(bytes), format_bytes(installed_bytes())));
  }
}

void refuse_for_memory(const std::string& what) {
  throw UserError(
      fmt::format("{}: there is not enough memory to read this, within {}", what, available_memory().source),
      "ask for more, or save a large matrix as h5ad, which a fit can stream from disk");
}

void map_pages(void* start, std::size_t bytes) {
  constexpr std::size_t page = 4096;
  auto* memory = static_cast<volatile char*>(start);
#pragma omp parallel for if (bytes > 4 * huge_page)
  for (std::size_t at = 0; at < bytes; at += page) memory[at] = 0;
}

}  // namespace famc
