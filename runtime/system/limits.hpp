#pragma once

// What this process may use. Under Slurm or in a container that is less than the machine has.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace famc {

struct MemoryLimit {
  std::int64_t bytes = 0;  ///< that can still be allocated
  std::string source;      ///< what sets the limit, in words
};

/// From `--memory`: the most that this process may hold.
void set_memory_budget(std::int64_t bytes);

/// Where data that do not fit in memory are put, in files that have no name. `TMPDIR` until it is set.
void set_scratch_folder(const std::filesystem::path& folder);
std::filesystem::path scratch_folder();

/// `root` holds `proc` and `sys`. Ranks on one machine each get an equal part of what they share.
MemoryLimit available_memory(const std::filesystem::path& root = "/");

/// The control group's share of the processors, in whole cores, if it has a quota.
std::optional<int> core_quota(const std::filesystem::path& root = "/");

/// As in "1.5 GB".
std::string format_bytes(std::int64_t bytes);

}  // namespace famc
