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
#include "runtime/system/team.hpp"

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

void refuse_earlier_results(const fs::path& folder, IfExists if_exists, std::vector<std::string> names) {
  // Without saved work there is nothing to resume, and these files are somebody else's.
  const fs::path work = folder / (names.empty() ? fit_file : runs_folder);
  if (names.empty()) names = {summary_file, variance_file};
  names.insert(names.begin(), work.filename());
  for (const std::string& name : names) {
    const fs::path file = folder / name;
    if (file.has_extension() && fs::is_directory(file))
      throw unwritable(folder, std::make_error_code(std::errc::is_a_directory));
    if (!fs::exists(file) || if_exists == IfExists::Overwrite ||
        (if_exists == IfExists::Resume && fs::exists(work)))
      continue;
    throw UserError(
        name == fit_file ? folder.string() + " already holds a fit" : file.string() + " already exists",
        fmt::format("{}replace it with {}, or choose another {}",
                    fs::exists(work) ? "continue it with " + option("resume") + ", " : "",
                    option("overwrite"), option("out")));
  }
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, IfExists if_exists, const std::vector<std::string>& others)
    : path(std::move(path)), if_exists(if_exists) {
  try {
    team::lead([&] { claim(others); });
  } catch (...) {
    release();
    throw;
  }
}

OutputFolder::~OutputFolder() { release(); }

void OutputFolder::claim(const std::vector<std::string>& others) {
  std::error_code error;
  created_ = fs::create_directories(path, error);
  if (error) throw unwritable(path, error);
  try_writing(path);
  lock_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems have no locks. That is no reason to refuse a fit.
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    created_ = false;
    throw UserError(fmt::format("another famc is writing to {}", path.string()));
  }
  refuse_earlier_results(path, if_exists, others);
}

void OutputFolder::release() {
  if (created_) rmdir(path.c_str());
  if (lock_ >= 0) close(lock_);
}

void OutputFolder::require_space(double bytes) const {
  std::error_code error;
  const fs::space_info space = fs::space(path, error);
  if (error || space.capacity == 0 || bytes <= static_cast<double>(space.available)) return;
  throw UserError(fmt::format("saving this fit takes at least {}, and {} has {} free", format_bytes(bytes),
                              path.string(), format_bytes(space.available)));
}

Context OutputFolder::with_scratch(Context context) const {
  std::error_code unknown;
  if (context.scratch.empty() && std::getenv("TMPDIR") == nullptr && fs::is_directory(path, unknown))
    context.scratch = path;
  return context;
}

fs::path find_fit(const fs::path& path) {
  std::error_code error;
  fs::path file = fs::is_directory(path, error) ? path / fit_file : path;
  if (!fs::exists(file, error)) {
    throw UserError(fmt::format("there is no fit at {}\n  give the folder that was the {} of a fit",
                                path.string(), option("out")));
  }
  return file;
}

}  // namespace famc
