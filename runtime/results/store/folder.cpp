#include "runtime/results/store/folder.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/atomic_file.hpp"
#include "runtime/system/memory.hpp"
#include "runtime/system/team.hpp"

namespace famc {

namespace fs = std::filesystem;

namespace {

constexpr const char* lock_file = ".famc.lock";
/// Checkpoints of a large fit are spaced out, so that they take no more than this share of its time.
constexpr double checkpoint_share = 0.05;

UserError unwritable(const fs::path& path, const std::error_code& error) {
  return UserError{fmt::format("cannot write to the folder {}: {}", path.string(), error.message())};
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

/// Other tools write a `report.html` too.
bool is_our_report(const fs::path& file) {
  std::string start(1024, ' ');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return start.find("<title>famc report</title>") != std::string::npos;
}

/// What has been made from the results in a folder.
void list_products(const fs::path& folder, std::vector<fs::path>& files) {
  if (is_our_report(folder / report_file)) files.push_back(folder / report_file);
  if (!fs::exists(folder / fit_file)) return;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(cache_of(folder / fit_file), absent))
    files.push_back(file);
  files.push_back(cache_of(folder / fit_file));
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
  // Permissions alone do not tell: the file system may be read-only, or over its quota.
  if (Descriptor::nameless_in(path)) lock_ = Descriptor::locking(path / lock_file);
  if (!lock_ && errno != EWOULDBLOCK) throw unwritable(path, {errno, std::generic_category()});
  if (!lock_) {
    created_ = false;
    throw UserError(fmt::format("another famc is writing to {}", path.string()));
  }
  refuse_earlier_results(path, if_exists, others);
  if (if_exists != IfExists::Refuse) list_earlier(others);
}

void OutputFolder::list_earlier(const std::vector<std::string>& others) {
  list_products(path, earlier_);
  if (if_exists != IfExists::Overwrite || others.empty()) return;
  for (const std::string& name : others)
    fs::path(name).has_extension() ? earlier_.push_back(path / name) : replace_too(name);
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(path / runs_folder, absent)) {
    // A search names each by 16 hexadecimal digits.
    if (file.filename().string().find_first_not_of("0123456789abcdef") == 16) earlier_.push_back(file);
  }
}

void OutputFolder::replace_too(const std::string& subfolder) const {
  const fs::path inner = path / subfolder;
  if (!fs::exists(inner / fit_file)) return;
  list_products(inner, earlier_);
  for (const char* name : {fit_file, summary_file, variance_file, activity_file})
    earlier_.push_back(inner / name);
  earlier_.push_back(inner);
}

void OutputFolder::remove_earlier() const {
  // A folder comes after its files, and stays if it holds others.
  std::error_code ignored;
  for (const fs::path& file : std::exchange(earlier_, {})) fs::remove(file, ignored);
}

void OutputFolder::release() {
  std::error_code ignored;
  if (lock_) fs::remove(path / lock_file, ignored);
  lock_ = {};
  if (created_) fs::remove(path, ignored);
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

CheckpointClock::CheckpointClock(const OutputFolder* folder)
    : interval_(folder == nullptr ? HUGE_VAL : folder->checkpoint_seconds.value_or(60)),
      may_grow_(folder != nullptr && !folder->checkpoint_seconds) {}

bool CheckpointClock::is_due() {
  since_asked_.restart();
  return since_saved_.seconds() >= interval_;
}

void CheckpointClock::restart() {
  if (may_grow_) interval_ = std::max(interval_, since_asked_.seconds() / checkpoint_share);
  since_saved_.restart();
}

void keep_in_cache(const fs::path& file, const std::string& what,
                   const std::function<void(const std::function<void(std::string_view)>&)>& write) {
  try {
    fs::create_directory(file.parent_path());
    replace_text(file, write);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    if (fs::is_directory(fs::symlink_status(file.parent_path(), ignored)))
      fs::remove(file.parent_path(), ignored);
    notify(fmt::format("note: {} will be computed again, for want of a place in {}: {}", what,
                       file.parent_path().string(), error.code().message()));
  }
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
