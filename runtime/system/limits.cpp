#include "runtime/system/limits.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include "runtime/system/team.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

std::optional<std::int64_t> memory_budget;
fs::path scratch;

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

void set_memory_budget(std::int64_t bytes) { memory_budget = bytes; }

void set_scratch_folder(const fs::path& folder) { scratch = folder; }

fs::path scratch_folder() { return scratch.empty() ? fs::temp_directory_path() : scratch; }

MemoryLimit available_memory(const fs::path& root) {
  MemoryLimit limit{std::numeric_limits<std::int64_t>::max(), "nothing"};
  const auto lower = [&](std::int64_t bytes, const char* source) {
    if (bytes < limit.bytes) limit = {std::max<std::int64_t>(bytes, 0), source};
  };
  if (const auto free = bytes_in(root / "proc/meminfo", "MemAvailable:"))
    lower(*free / team::on_this_machine(), "the machine's free memory");

  // A group's own count of its use includes file caches that it would give up, so subtract ours instead.
  const std::int64_t resident = bytes_in(root / "proc/self/status", "RssAnon:").value_or(0);
  for (const fs::path& group : control_groups(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const std::int64_t most : numbers_in(group / name))
        lower((most / team::on_this_machine()) - resident, "the job's cgroup limit");
    }
  }

  if (memory_budget)
    lower(*memory_budget - bytes_in(root / "proc/self/status", "VmRSS:").value_or(0), "--memory");

  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    const std::int64_t mapped = bytes_in(root / "proc/self/status", "VmSize:").value_or(0);
    lower(static_cast<std::int64_t>(address_space.rlim_cur) - mapped, "ulimit -v");
  }
  return limit;
}

std::optional<int> core_quota(const fs::path& root) {
  std::optional<int> cores;
  for (const fs::path& group : control_groups(root, "cpu")) {
    std::vector<std::int64_t> quota_and_period;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const std::int64_t number : numbers_in(group / name)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() != 2) continue;
    const int share = std::max(1, static_cast<int>(quota_and_period[0] / quota_and_period[1]));
    cores = std::min(cores.value_or(share), share);
  }
  return cores;
}

std::string format_bytes(std::int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (value >= 1e9) return fmt::format("{:.1f} GB", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.0f} MB", value / 1e6);
  return fmt::format("{:.0f} kB", value / 1e3);
}

}  // namespace famc
