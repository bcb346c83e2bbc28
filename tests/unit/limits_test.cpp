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
    unsetenv("SLURM_CPUS_ON_NODE");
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

TEST_CASE("limits: memory.high binds, and the job's other processes count but its file caches do not") {
  const System system("0::/job/step\n");
  system.write("sys/fs/cgroup/job/memory.max", "7000000\n");
  system.write("sys/fs/cgroup/job/memory.high", "6000000\n");
  CHECK(available_memory(system.root).bytes == 6000000 - 1024000);
  system.write("sys/fs/cgroup/job/memory.stat",
               "anon_thp 9\nanon 3000000\nfile 2900000\nshmem_thp 9\nshmem 500000\n");
  CHECK(available_memory(system.root).bytes == 2500000);
  CHECK(memory_limits(2, system.root).at(2).bytes == 1250000);

  const System older("3:memory:/job\n");
  older.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000000\n");
  older.write("sys/fs/cgroup/memory/job/memory.stat",
              "cache 5\nrss 7\nshmem 0\ntotal_cache 2900000\ntotal_rss 3000000\ntotal_rss_huge "
              "9\ntotal_shmem 500000\n");
  CHECK(available_memory(older.root).bytes == 2500000);
}

TEST_CASE("limits: a rank's job has the cores of its launcher, through any script between them") {
  using namespace std::string_literals;
  const System system("0::/job\n");
  system.write("proc/self/environ", "HOME=/\0OMPI_COMM_WORLD_RANK=1\0"s);
  system.write("proc/self/status", "PPid:\t20\nCpus_allowed_list:\t9\n");
  system.write("proc/20/environ", "OMPI_COMM_WORLD_RANK=1\0"s);
  system.write("proc/20/status", "PPid:\t10\nCpus_allowed_list:\t9\n");
  system.write("proc/10/environ", "HOME=/\0"s);
  system.write("proc/10/status", "PPid:\t1\nCpus_allowed_list:\t8-15,40,72-78\n");
  system.write("proc/1/status", "PPid:\t0\nCpus_allowed_list:\t0-127\n");
  CHECK(usable_cores(system.root) == 16);
  system.write("sys/fs/cgroup/job/cpu.max", "1200000 100000\n");
  CHECK(usable_cores(system.root) == 12);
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
