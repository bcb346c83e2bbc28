#pragma once

// The folder named by `--out`.

#include <cstdint>
#include <filesystem>

namespace famc {

inline constexpr const char* fit_file = "fit.h5";
inline constexpr const char* summary_file = "summary.json";
inline constexpr const char* variance_file = "variance_explained.tsv";

enum class IfExists : std::uint8_t { Refuse, Overwrite, Resume };

/// Holds a folder for one fit. Whatever would stop the results from being saved there is a UserError now,
/// and not a loss hours later.
class OutputFolder {
 public:
  OutputFolder(std::filesystem::path path, IfExists if_exists);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  /// Removes the folder if it made it and nothing was saved.
  ~OutputFolder();

  void require_space(std::int64_t bytes) const;

 private:
  void claim(IfExists if_exists);
  void release();

  std::filesystem::path path_;
  bool created_ = false;
  int lock_ = -1;
};

/// Makes it the scratch folder unless `TMPDIR` is set, as the system's own is often small, or in memory.
std::filesystem::path scratch_beside(const std::filesystem::path& folder);

/// The saved fit in the folder `path`, or `path` itself if it is a file. A UserError if there is none.
std::filesystem::path find_fit(const std::filesystem::path& path);

}  // namespace famc
