#include "runtime/system/platform.hpp"

#include <malloc.h>
#include <pmmintrin.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>

namespace famc {

namespace fs = std::filesystem;

namespace {

/// The rest of the first entry that starts with `key`.
std::optional<std::string> text_in(const fs::path& path, const std::string& key, char separator = '\n') {
  std::ifstream file(path);
  for (std::string entry; std::getline(file, entry, separator);) {
    if (entry.starts_with(key)) return entry.substr(key.size());
  }
  return std::nullopt;
}

/// From a line such as "MemAvailable:  1024 kB" or "anon 1048576".
std::optional<std::int64_t> bytes_in(const fs::path& path, const std::string& key) {
  const auto text = text_in(path, key);
  return text ? std::optional(std::stoll(*text) * (text->ends_with("kB") ? 1024 : 1)) : std::nullopt;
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

/// What a group's processes hold. Its own total also counts file caches, which it would give up.
std::int64_t held_in(const fs::path& group) {
  const auto stat = [&](const char* key) { return bytes_in(group / "memory.stat", key).value_or(0); };
  return std::max(stat("anon ") + stat("shmem "), stat("total_rss ") + stat("total_shmem "));
}

/// The cores of the Open MPI daemon that started this process, perhaps through scripts. None without one.
std::vector<int> launcher_cores(const fs::path& root) {
  fs::path process = root / "proc/self";
  while (text_in(process / "environ", "OMPI_COMM_WORLD_RANK=", '\0'))
    process = root / "proc" / std::to_string(std::stoi(text_in(process / "status", "PPid:").value_or("0")));
  std::vector<int> cores;
  if (process.filename() == "self") return cores;
  // As in "0-3,8".
  std::istringstream list(text_in(process / "status", "Cpus_allowed_list:").value_or(""));
  for (std::string range; std::getline(list, range, ',');) {
    const int last = std::stoi(range.substr(range.find('-') + 1));
    for (int core = std::stoi(range); core <= last; ++core) cores.push_back(core);
  }
  return cores;
}

}  // namespace

std::vector<MemoryLimit> memory_limits(int sharers, const fs::path& root) {
  const auto own = [&](const char* key) { return bytes_in(root / "proc/self/status", key).value_or(0); };
  std::vector<MemoryLimit> limits;
  if (const auto free = bytes_in(root / "proc/meminfo", "MemAvailable:"))
    limits.push_back({*free / sharers, "the machine's free memory"});
  for (const fs::path& group : control_groups(root, "memory")) {
    // Beyond `memory.high` a process is not killed, but slowed until it all but stands still.
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      for (const std::int64_t most : numbers_in(group / name))
        limits.push_back(
            {(most - std::max(held_in(group), own("RssAnon:"))) / sharers, "the job's cgroup limit"});
    }
  }
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
    limits.push_back({static_cast<std::int64_t>(address_space.rlim_cur) - own("VmSize:"), "ulimit -v"});
  return limits;
}

int usable_cores(const fs::path& root) {
  std::int64_t cores = std::ssize(launcher_cores(root));
  if (cores == 0) cores = sysconf(_SC_NPROCESSORS_ONLN);
  // Some clusters allot cores without holding a job to them.
  if (const char* allotted = std::getenv("SLURM_CPUS_ON_NODE"))
    cores = std::min<std::int64_t>(cores, std::strtol(allotted, nullptr, 10));
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::vector<std::int64_t> quota_and_period;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const std::int64_t number : numbers_in(group / name)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2) cores = std::min(cores, quota_and_period[0] / quota_and_period[1]);
  }
  return std::max(1, static_cast<int>(cores));
}

void undo_binding() {
  cpu_set_t cores{};
  for (const int core : launcher_cores("/")) CPU_SET(core, &cores);
  // If it is refused, the binding stays.
  sched_setaffinity(0, sizeof(cores), &cores);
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
