#pragma once

// The folder named by `--out`.

#include <cstdint>
#include <filesystem>

#include "runtime/system/context.hpp"

namespace famc {

inline constexpr const char* fit_file = "fit.h5";
inline constexpr const char* summary_file = "summary.json";
inline constexpr const char* variance_file = "variance_explained.tsv";
inline constexpr const char* runs_folder = "runs";         ///< the finished fits of a search
inline constexpr const char* tables_file = "tables.json";  ///< its results, for the report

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

  const std::filesystem::path path;
  const IfExists if_exists;
  std::optional<double> checkpoint_seconds;  ///< by default 60, or more if saving is slow

 private:
  void claim(const std::vector<std::string>& others);
  void release();

  bool created_ = false;
  int lock_ = -1;
};

/// The saved fit in the folder `path`, or `path` itself if it is a file. A UserError if there is none.
std::filesystem::path find_fit(const std::filesystem::path& path);

}  // namespace famc
