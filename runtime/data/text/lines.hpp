#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/progress.hpp"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace famc {

/// A line without its ending or outer spaces. It runs over several of the file's lines where a quoted field
/// does.
struct Line {
  std::string_view text;
  std::int64_t number = 0;  ///< from 1
};

/// Reads a text file, plain or gzip and with any line ends, a block of whole lines at a time.
class LineReader {
 public:
  /// Reads the first block. `progress` may be null.
  LineReader(std::string path, ProgressMeter* progress, std::size_t block_bytes = std::size_t{1} << 22U);

  /// Empty at the end of the file. Valid until `advance`.
  const std::vector<Line>& block() const { return lines_; }
  void advance();
  /// Passes over all lines up to and including the first that starts with `start`, or to the end.
  void skip_through(std::string_view start);

  const std::string& path() const { return path_; }
  /// The share of the file up to the end of this block, or 0 for a pipe.
  double share_read() const;
  [[noreturn]] void fail(std::int64_t line, const std::string& fault) const;

 private:
  void read_more(std::size_t bytes);
  void split_lines();

  std::string path_;
  ProgressMeter* progress_;
  std::size_t block_bytes_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  double file_bytes_ = 0;
  bool at_end_ = false;
  std::string buffer_;
  std::size_t consumed_ = 0;  ///< of the buffer, by `lines_`
  std::int64_t next_number_ = 1;
  std::vector<Line> lines_;
};

}  // namespace famc
