#include "runtime/system/keys.hpp"
#include "runtime/system/memory.hpp"

#include <doctest/doctest.h>

#include <unistd.h>
#include <cstdlib>
#include <fstream>

namespace famc {

namespace {

namespace fs = std::filesystem;

/// A made-up /proc and /sys, for a process that holds 1,024,000 bytes on a machine with 8,192,000 free.
class System {
 public:
  explicit System(const std::string& groups) {
    std::string name = fs::temp_directory_path() / "famc-limits-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    root = name;
    write("proc/meminfo", "MemTotal:   16000 kB\nMemFree:   100 kB\nMemAvailable:    8000 kB\n");
    write("proc/self/status", "Name:\tfamc\nRssAnon:\t    1000 kB\n");
    write("proc/self/cgroup", groups);
  }
  ~System() { fs::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  fs::path root;
};

}  // namespace

TEST_CASE("keys: the hash is XXH3") {
  CHECK(hash_of(std::string()) == 0x2d06800538d394c2U);
  CHECK(hash_of(std::string("abc")) == 0x78af5f94892f3950U);
}

TEST_CASE("limits: with no control group limit, the machine's free memory counts") {
  const System system("0::/user\n");
  system.write("sys/fs/cgroup/user/memory.max", "max\n");
  system.write("sys/fs/cgroup/user/cpu.max", "max 100000\n");
  CHECK(available_memory(system.root).bytes == 8192000);
  CHECK(usable_cores(system.root) == sysconf(_SC_NPROCESSORS_ONLN));
}

TEST_CASE("limits: an ancestor's limit binds a version 2 control group") {
  const System system("0::/slurm/job_7/step_0\n");
  system.write("sys/fs/cgroup/slurm/job_7/memory.max", "4000000\n");
  system.write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
  system.write("sys/fs/cgroup/slurm/job_8/memory.max", "2000000\n");
  system.write("sys/fs/cgroup/slurm/cpu.max", "350000 100000\n");
  CHECK(available_memory(system.root).bytes == 4000000 - 1024000);
  CHECK(available_memory(system.root).source == "the job's cgroup limit");
  CHECK(usable_cores(system.root) == std::min(3L, sysconf(_SC_NPROCESSORS_ONLN)));
}

TEST_CASE("limits: version 1 keeps each controller in its own tree") {
  const System system("5:cpuset:/other\n4:cpu,cpuacct:/box\n3:memory:/box\n");
  system.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  system.write("sys/fs/cgroup/memory/box/memory.limit_in_bytes", "3000000\n");
  system.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  system.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  CHECK(available_memory(system.root).bytes == 3000000 - 1024000);
  CHECK(usable_cores(system.root) == sysconf(_SC_NPROCESSORS_ONLN));

  system.write("sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "50000\n");
  system.write("sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n");
  CHECK(usable_cores(system.root) == 1);
}

}  // namespace famc
