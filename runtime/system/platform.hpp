#pragma once
// All that is particular to POSIX, to Linux or to x86.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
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

/// An open file, or none. A call that fails leaves its cause in `errno`.
class Descriptor {
 public:
  static Descriptor for_reading(const std::filesystem::path& path);
  /// An empty file that has no name, so nothing is left however the process ends.
  static Descriptor nameless_in(const std::filesystem::path& folder);
  static Descriptor copy_of(int number);
  /// Makes the file and holds its lock, if the file system has locks. None, with `EWOULDBLOCK`, if another
  /// process does.
  static Descriptor locking(const std::filesystem::path& path);

  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept { return std::swap(number_, other.number_), *this; }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  std::int64_t size() const;
  /// Both return how many bytes they moved, or -1.
  std::int64_t read(std::int64_t start, std::span<std::byte> bytes) const;
  std::int64_t write(std::int64_t start, std::span<const std::byte> bytes) const;

 private:
  explicit Descriptor(int number) : number_(number) {}
  int number_ = -1;
};

/// Waits until the disk has the file.
void flush_to_disk(const std::filesystem::path& path);
/// A new one in the system's folder for such things, if it can be made.
std::optional<std::filesystem::path> make_temporary_folder();

/// Null if it cannot be loaded, with the reason added to `failures`. It is never closed. With `is_shared`,
/// libraries that are loaded later see its symbols.
void* load_library(const std::string& name, std::string& failures, bool is_shared = false);
void* find_symbol(void* library, const char* name);

/// Of the terminal that standard error goes to: 0 if it will not say, and none if it is no terminal.
std::optional<int> terminal_width();
/// Calls `handler` in place of ending the process, when a user or a scheduler asks for that.
void catch_stop_signals(void (*handler)(int));
/// A limit on file size then fails one write, which can be cleared up and reported.
void survive_file_size_limit();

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
