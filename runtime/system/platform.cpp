#include "runtime/system/platform.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pmmintrin.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>
#include <system_error>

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

Descriptor Descriptor::for_reading(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

Descriptor Descriptor::nameless_in(const fs::path& folder) {
  std::string path = folder / ".famc-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

Descriptor Descriptor::copy_of(int number) { return Descriptor(fcntl(number, F_DUPFD_CLOEXEC, 0)); }

/// NFS tells other machines only of a lock on a regular file that is open for writing.
Descriptor Descriptor::locking(const fs::path& path) {
  while (true) {
    Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file) return file;
    if (flock(file.number_, LOCK_EX | LOCK_NB) != 0)
      return errno == EWOULDBLOCK ? Descriptor() : std::move(file);
    // Its last holder may have removed the file since it was opened here.
    struct stat held{};
    struct stat named{};
    if (fstat(file.number_, &held) != 0 || (stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino))
      return file;
  }
}

Descriptor::~Descriptor() {
  const int error = errno;
  if (*this) close(number_);
  errno = error;
}

std::int64_t Descriptor::size() const { return lseek(number_, 0, SEEK_END); }

std::int64_t Descriptor::read(std::int64_t start, std::span<std::byte> bytes) const {
  return pread(number_, bytes.data(), bytes.size(), start);
}

std::int64_t Descriptor::write(std::int64_t start, std::span<const std::byte> bytes) const {
  return pwrite(number_, bytes.data(), bytes.size(), start);
}

void flush_to_disk(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  const int error = descriptor < 0 || fdatasync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

std::optional<fs::path> make_temporary_folder() {
  std::string path = fs::temp_directory_path() / "famc-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return std::nullopt;
  return path;
}

void* load_library(const std::string& name, std::string& failures, bool is_shared) {
  void* library = dlopen(name.c_str(), is_shared ? RTLD_NOW | RTLD_GLOBAL : RTLD_NOW);
  if (library == nullptr) failures += std::string("\n  ") + dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::optional<int> terminal_width() {
  if (isatty(STDERR_FILENO) == 0) return std::nullopt;
  winsize window{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

void catch_stop_signals(void (*handler)(int)) {
  // Schedulers warn of a time limit with the last three. Open MPI passes USR1 and USR2 on to every rank.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    const auto before = std::signal(number, handler);
    if (number != SIGINT && number != SIGTERM && before == SIG_IGN)
      std::signal(number, SIG_IGN);  // as by nohup
  }
  // A closed log becomes the error of one write, and no longer ends the process.
  std::signal(SIGPIPE, SIG_IGN);
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }

}  // namespace famc
