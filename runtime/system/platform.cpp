#include "runtime/system/platform.hpp"

#include <malloc.h>
#include <pmmintrin.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <optional>

namespace famc {

namespace fs = std::filesystem;

namespace {

/// From a line such as "MemAvailable:  1024 kB".
std::optional<std::int64_t> bytes_in(const fs::path& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  return std::nullopt;
}

/// The positive numbers that a control file starts with; "max" and -1 both mean no limit.
std::vector<std::int64_t> numbers_in(const fs::path& path) {
  std::ifstream file(path);
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; file >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

/// The folders of this process's control groups, version 1 or 2, and of their ancestors, which bind it too.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

std::vector<MemoryLimit> memory_limits(int sharers, const fs::path& root) {
  const auto own = [&](const char* key) { return bytes_in(root / "proc/self/status", key).value_or(0); };
  std::vector<MemoryLimit> limits;
  if (const auto free = bytes_in(root / "proc/meminfo", "MemAvailable:"))
    limits.push_back({*free / sharers, "the machine's free memory"});
  // A group's own count of its use includes file caches that it would give up, so subtract ours instead.
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const std::int64_t most : numbers_in(group / name))
        limits.push_back({(most / sharers) - own("RssAnon:"), "the job's cgroup limit"});
    }
  }
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
    limits.push_back({static_cast<std::int64_t>(address_space.rlim_cur) - own("VmSize:"), "ulimit -v"});
  return limits;
}

int usable_cores(const fs::path& root) {
  std::int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::vector<std::int64_t> quota_and_period;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const std::int64_t number : numbers_in(group / name)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2) cores = std::min(cores, quota_and_period[0] / quota_and_period[1]);
  }
  return std::max(1, static_cast<int>(cores));
}

std::int64_t resident_bytes() { return bytes_in("/proc/self/status", "VmRSS:").value_or(0); }
std::int64_t installed_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

void trim_heap() { malloc_trim(0); }

void advise_huge_pages(void* start, std::size_t bytes) {
  if (std::align(huge_page, huge_page, start, bytes) != nullptr) madvise(start, bytes, MADV_HUGEPAGE);
}

FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }

}  // namespace famc
