#pragma once
// All that is particular to Linux or to x86.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace famc {

struct MemoryLimit {
  std::int64_t bytes = 0;  ///< that can still be allocated
  std::string source;      ///< what sets the limit, in words
};

// Under Slurm or in a container, a process may use less than the machine has. `root` holds `proc` and `sys`.

/// So many `sharers` each get an equal part of what is left.
std::vector<MemoryLimit> memory_limits(int sharers, const std::filesystem::path& root = "/");
/// Those of the whole job on this machine, whichever of them `mpirun` has bound this rank to.
int usable_cores(const std::filesystem::path& root = "/");
/// Lets this thread, and those that it starts, run wherever `mpirun` itself may.
void undo_binding();
std::int64_t resident_bytes();
std::int64_t installed_bytes();

/// Hands freed memory back to the system, which the allocator would not do for many small buffers.
void trim_heap();
inline constexpr std::size_t huge_page = std::size_t{1} << 21U;
/// Makes the first writes to a large array several times faster.
void advise_huge_pages(void* start, std::size_t bytes);

/// Denormal numbers take a hundred times as long on some processors.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  unsigned saved_;
};

}  // namespace famc
