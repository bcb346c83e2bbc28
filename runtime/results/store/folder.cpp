#include "runtime/results/store/folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/memory.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

UserError unwritable(const fs::path& path, const std::error_code& error) {
  return UserError{fmt::format("cannot write to the folder {}: {}", path.string(), error.message())};
}

/// Permissions alone do not tell: the file system may be read-only, or over its quota.
void try_writing(const fs::path& folder) {
  std::string probe = folder / ".famc-XXXXXX";
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) throw unwritable(folder, {errno, std::generic_category()});
  close(descriptor);
  unlink(probe.c_str());
}

void refuse_earlier_results(const fs::path& folder, IfExists if_exists) {
  const bool has_fit = fs::exists(folder / fit_file);
  if (has_fit && if_exists == IfExists::Refuse) {
    throw UserError(fmt::format(
        "{} already holds a fit\n  continue it with --resume, replace it with --overwrite, or choose "
        "another --out",
        folder.string()));
  }
  for (const char* name : {fit_file, summary_file, variance_file}) {
    const fs::path file = folder / name;
    if (fs::is_directory(file)) throw unwritable(folder, std::make_error_code(std::errc::is_a_directory));
    if (fs::exists(file) && !has_fit && if_exists != IfExists::Overwrite) {
      throw UserError(fmt::format(
          "the fit would replace {}\n  allow that with --overwrite, or choose another --out", file.string()));
    }
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, IfExists if_exists) : path_(std::move(path)) {
  try {
    claim(if_exists);
  } catch (...) {
    release();
    throw;
  }
}

OutputFolder::~OutputFolder() { release(); }

void OutputFolder::claim(IfExists if_exists) {
  std::error_code error;
  created_ = fs::create_directories(path_, error);
  if (error) throw unwritable(path_, error);
  try_writing(path_);
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems have no locks. That is no reason to refuse a fit.
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    created_ = false;
    throw UserError(fmt::format("another famc is writing to {}", path_.string()));
  }
  refuse_earlier_results(path_, if_exists);
}

void OutputFolder::release() {
  if (created_) rmdir(path_.c_str());
  if (lock_ >= 0) close(lock_);
}

void OutputFolder::require_space(std::int64_t bytes) const {
  std::error_code error;
  const fs::space_info space = fs::space(path_, error);
  if (error || space.capacity == 0 || std::cmp_less_equal(bytes, space.available)) return;
  throw UserError(fmt::format("saving this fit takes at least {}, and {} has {} free", format_bytes(bytes),
                              path_.string(), format_bytes(static_cast<std::int64_t>(space.available))));
}

fs::path scratch_beside(const fs::path& folder) { return std::getenv("TMPDIR") == nullptr ? folder : ""; }

fs::path find_fit(const fs::path& path) {
  std::error_code error;
  fs::path file = fs::is_directory(path, error) ? path / fit_file : path;
  if (!fs::exists(file, error)) {
    throw UserError(fmt::format("there is no fit at {}\n  give the folder that was the --out of famc fit",
                                path.string()));
  }
  return file;
}

}  // namespace famc
