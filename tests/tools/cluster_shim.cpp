// Preloaded into famc, it gives the answers of file systems and clocks that a test machine does not have.
//
//   SHIM_FLOCK=N     flock fails with that errno, as 37 on NFS without its lock daemon and 524 on DVS
//   SHIM_FLOCK=nfs   locks are as another NFS client sees them: none on a folder, and a file must be writable
//   SHIM_READ_ONLY   no folder can be made
//   SHIM_SLOW        each reading of the monotonic clock finds it ten seconds further on

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace {

int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved names
extern "C" {

int flock(int descriptor, int operation) noexcept {
  if (const char* mode = std::getenv("SHIM_FLOCK")) {
    if (mode != std::string_view("nfs")) return fail(static_cast<int>(std::strtol(mode, nullptr, 10)));
    struct stat file{};
    if (fstat(descriptor, &file) == 0 && S_ISDIR(file.st_mode)) return 0;
    if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) return fail(EBADF);
  }
  return static_cast<int>(syscall(SYS_flock, descriptor, operation));
}

int mkdir(const char* path, mode_t mode) noexcept {
  return std::getenv("SHIM_READ_ONLY") != nullptr ? fail(EROFS) : mkdirat(AT_FDCWD, path, mode);
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static std::atomic<int> readings = 0;
  const auto status = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  if (clock == CLOCK_MONOTONIC && std::getenv("SHIM_SLOW") != nullptr) time->tv_sec += 10 * readings++;
  return status;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
