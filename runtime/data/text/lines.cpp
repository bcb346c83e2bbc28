#include "runtime/data/text/lines.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/fields.hpp"

namespace famc {
namespace {

constexpr std::size_t npos = std::string_view::npos;

/// Enough lines to tell a table's layout from, however wide it is.
constexpr std::size_t least_lines = 40;
constexpr std::size_t longest_line = std::size_t{1} << 30U;
constexpr std::size_t longest_quoted_field = std::size_t{1} << 16U;

/// The separator is not known yet, so a quote after any usual one opens a field.
bool opens_field(std::string_view text, std::size_t quote) {
  const std::size_t before = text.substr(0, quote).find_last_not_of(' ');
  return before == npos || std::string_view("\t,;|").find(text[before]) != npos;
}

/// Where the line at the start of `text` ends, passing over line ends in quotes; npos if `text` stops first.
std::size_t end_of_line(std::string_view text, bool complete) {
  std::size_t end = text.find('\n');
  if (text.starts_with('#') || text.starts_with('!')) return end;
  for (std::size_t at = 0; end != npos;) {
    const std::size_t open = text.substr(0, end).find('"', at);
    if (open == npos) break;
    at = open + 1;
    if (!opens_field(text, open)) continue;
    const std::size_t close = closing_quote(text.substr(0, open + longest_quoted_field), open);
    // A quote that never closes is reported later, by whoever splits the line.
    if (close == npos) return complete || text.size() > open + longest_quoted_field ? end : npos;
    at = close + 1;
    if (close > end) end = text.find('\n', close);
  }
  return end;
}

}  // namespace

LineReader::LineReader(std::string path, ProgressMeter* progress, std::size_t block_bytes)
    : path_(std::move(path)),
      progress_(progress),
      block_bytes_(block_bytes),
      file_(gzopen(path_.c_str(), "rb"), gzclose) {
  if (!file_) throw UserError(fmt::format("{}: {}", path_, std::generic_category().message(errno)));
  gzbuffer(file_.get(), 1U << 17U);
  std::error_code not_a_file;
  const auto bytes = std::filesystem::file_size(path_, not_a_file);
  if (!not_a_file) file_bytes_ = static_cast<double>(bytes);
  read_more(4096);
  if (buffer_.find('\0') != npos) {
    if (buffer_.starts_with("PAR1")) {
      throw UserError(path_ +
                      ": this is a parquet file, which famc does not read\n"
                      "  save it as CSV, as with pandas.read_parquet(PATH).to_csv(NEW_PATH, index=False)");
    }
    throw UserError(path_ +
                    ": this is neither UTF-8 text nor another format that famc reads\n"
                    "  save a workbook, an R object or UTF-16 text as a UTF-8 CSV file");
  }
  if (buffer_.starts_with("\xEF\xBB\xBF")) consumed_ = 3;
  advance();
}

void LineReader::read_more(std::size_t bytes) {
  if (at_end_) return;
  const std::size_t old_size = buffer_.size();
  buffer_.resize(old_size + bytes);
  const int got = gzread(file_.get(), &buffer_[old_size], static_cast<unsigned>(bytes));
  int status = Z_OK;
  const char* reason = gzerror(file_.get(), &status);
  if (got < 0 || status != Z_OK) throw UserError(fmt::format("{}; the file is damaged or cut short", reason));
  buffer_.resize(old_size + got);
  at_end_ = std::cmp_less(got, bytes);
  if (at_end_) buffer_ += '\n';

  // Every ending becomes LF. The CR of a CRLF becomes a space, which is trimmed, so nothing has to move.
  // A CR at the very end waits for the next byte.
  for (std::size_t at = buffer_.find('\r', std::max<std::size_t>(old_size, 1) - 1);
       at != npos && at + 1 < buffer_.size(); at = buffer_.find('\r', at + 1)) {
    buffer_[at] = buffer_[at + 1] == '\n' ? ' ' : '\n';
  }
}

void LineReader::split_lines() {
  lines_.clear();
  consumed_ = 0;
  std::int64_t number = next_number_;
  while (consumed_ < buffer_.size()) {
    const std::string_view rest = std::string_view(buffer_).substr(consumed_);
    std::size_t end = end_of_line(rest, at_end_);
    if (end == npos && !at_end_) break;
    end = std::min(end, rest.size() - 1);
    const std::string_view text = trimmed(rest.substr(0, end));
    if (!text.empty()) lines_.push_back({.text = text, .number = number});
    number += 1 + (text.find('\n') == npos ? 0 : std::ranges::count(text, '\n'));
    consumed_ += end + 1;
  }
  if (at_end_ || lines_.size() >= least_lines || (!lines_.empty() && buffer_.size() >= longest_line / 4)) {
    next_number_ = number;
  } else {
    lines_.clear();
  }
}

void LineReader::advance() {
  buffer_.erase(0, consumed_);
  do {
    if (buffer_.size() >= longest_line) fail(next_number_, "this line is longer than 1 GB");
    read_more(std::max(block_bytes_, buffer_.size()));
    split_lines();
  } while (lines_.empty() && !at_end_);
  if (progress_ != nullptr) progress_->update(share_read());
}

void LineReader::skip_through(std::string_view start) {
  for (; !lines_.empty(); advance()) {
    const auto found =
        std::ranges::find_if(lines_, [&](const Line& line) { return line.text.starts_with(start); });
    if (found == lines_.end()) continue;
    consumed_ = found->text.data() + found->text.size() - buffer_.data();
    next_number_ = found->number;
    advance();
    return;
  }
}

double LineReader::share_read() const {
  if (at_end_) return 1;
  return file_bytes_ > 0 ? static_cast<double>(gzoffset(file_.get())) / file_bytes_ : 0;
}

void LineReader::fail(std::int64_t line, const std::string& fault) const {
  throw UserError(fmt::format("{}: line {}: {}", path_, line, fault));
}

}  // namespace famc
