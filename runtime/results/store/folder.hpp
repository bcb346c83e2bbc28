#pragma once

// The folder named by `--out`.

#include <cstdint>
#include <filesystem>
#include <span>

#include "runtime/system/context.hpp"
#include "runtime/system/platform.hpp"

namespace famc {

inline constexpr const char* fit_file = "fit.h5";
inline constexpr const char* summary_file = "summary.json";
inline constexpr const char* variance_file = "variance_explained.tsv";
inline constexpr const char* report_file = "report.html";
inline constexpr const char* activity_file = "activity.tsv";  ///< beside the fit of a network
inline constexpr const char* runs_folder = "runs";            ///< the fits of a search, finished or not
inline constexpr const char* tables_file = "tables.json";     ///< its results, for the report

enum class IfExists : std::uint8_t { Refuse, Overwrite, Resume };

/// Holds a folder for one fit. Whatever would stop the results from being saved there is a UserError now,
/// and not a loss hours later. Of a team, the leader holds it.
class OutputFolder {
 public:
  /// `others` name more files and folders that will be written in it, which only the same kind of work
  /// resumes.
  OutputFolder(std::filesystem::path path, IfExists if_exists, const std::vector<std::string>& others = {});
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  /// Removes the folder if it made it and nothing was saved.
  ~OutputFolder();

  void require_space(double bytes) const;
  /// The context with this as its scratch folder, unless it or `TMPDIR` names one: the system's own is often
  /// small, or in memory.
  Context with_scratch(Context context) const;

  /// Removes the earlier results that this work replaces, and what was made from them. It is called once
  /// there is something new to save, so that a mistake loses nothing. Later calls do nothing.
  void remove_earlier() const;
  /// Counts the fit in this subfolder among them.
  void replace_too(const std::string& subfolder) const;

  const std::filesystem::path path;
  const IfExists if_exists;
  std::optional<double> checkpoint_seconds;  ///< by default 60, or more if saving is slow

 private:
  void claim(const std::vector<std::string>& others);
  void list_earlier(const std::vector<std::string>& others);
  void release();

  bool created_ = false;
  Descriptor lock_;
  mutable std::vector<std::filesystem::path> earlier_;
};

/// Says when a checkpoint is due, which without a folder is never.
class CheckpointClock {
 public:
  explicit CheckpointClock(const OutputFolder* folder);
  bool is_due();
  /// The one that was due has been saved.
  void restart();

 private:
  double interval_;
  bool may_grow_;
  Stopwatch since_saved_;
  Stopwatch since_asked_;
};

/// The folder for the kept summaries of a saved fit.
inline std::filesystem::path cache_of(std::filesystem::path file) { return file.replace_extension(".cache"); }

/// Writes `file` of such a folder. If that cannot be done, a note says that `what` will be computed again.
void keep_in_cache(const std::filesystem::path& file, const std::string& what,
                   const std::function<void(const std::function<void(std::string_view)>&)>& write);

template <class Value>
std::string_view bytes_in(std::span<const Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// The saved fit in the folder `path`, or `path` itself if it is a file. A UserError if there is none.
std::filesystem::path find_fit(const std::filesystem::path& path);

}  // namespace famc
