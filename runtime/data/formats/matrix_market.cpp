// Matrix Market: a banner, comments, a line of sizes, and then one entry a line.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/formats/formats.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// Removes and returns the first word; empty if there is none.
std::string_view take_word(std::string_view& text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  while (!text.empty() && is_space(text[0])) text.remove_prefix(1);
  std::size_t length = 0;
  while (length < text.size() && !is_space(text[length])) ++length;
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(length);
  return word;
}

struct Banner {
  bool coordinate = true;
  bool pattern = false;
  float mirror = 0;  ///< the factor from an entry to the one across the diagonal; 0 for a general matrix
};

Banner parse_banner(const LineReader& lines) {
  const Line& line = lines.block()[0];
  const std::string lower = lower_case(line.text);
  std::string_view rest = lower;
  std::array<std::string_view, 5> words;
  for (std::string_view& word : words) word = take_word(rest);
  const auto [magic, object, format, field, symmetry] = words;
  Banner banner{.coordinate = format == "coordinate", .pattern = field == "pattern"};
  if (symmetry == "symmetric") banner.mirror = 1;
  if (symmetry == "skew-symmetric") banner.mirror = -1;
  const bool known_field = field == "real" || field == "double" || field == "integer" ||
                           field == "unsigned-integer" || (banner.pattern && banner.coordinate);
  if (object != "matrix" || (!banner.coordinate && format != "array") || !known_field ||
      (banner.mirror == 0 && symmetry != "general")) {
    lines.fail(line.number, in_quotes(line.text) + " is not a matrix of real numbers");
  }
  return banner;
}

class EntryReader {
 public:
  explicit EntryReader(const LineReader& lines) : lines_(&lines), banner_(parse_banner(lines)) {}

  void read(const Line& line) {
    line_ = line;
    rest_ = line.text;
    if (expected_ < 0) {
      read_sizes();
    } else {
      read_entry();
    }
    if (!take_word(rest_).empty()) fail("this line has too many fields");
  }

  /// Stored by column, which is how 10x files are sorted and has their cells first.
  LabelledArray finish() {
    if (expected_ < 0) throw UserError(lines_->path() + ": the line with the matrix's size is missing");
    if (seen_ < expected_) {
      throw UserError(fmt::format("{}: the file is cut short: it promises {} entries and has {}",
                                  lines_->path(), with_commas(expected_), with_commas(seen_)));
    }
    LabelledArray matrix;
    matrix.format = "Matrix Market";
    matrix.dimensions = {numbered_dimension("column", width_), numbered_dimension("row", height_)};
    matrix.reversed = true;
    matrix.sparse = from_entries(width_, columns_, std::move(rows_), std::move(values_));
    return matrix;
  }

 private:
  [[noreturn]] void fail(const std::string& fault) const {
    lines_->fail(line_.number, fault + ": " + in_quotes(line_.text));
  }

  std::int64_t take_integer(const char* what, std::int64_t least, std::int64_t most) {
    const std::string_view word = take_word(rest_);
    std::int64_t value = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || stop != word.data() + word.size() || value < least || value > most) {
      fail(fmt::format("the {} must be a whole number from {} to {}", what, least, most));
    }
    return value;
  }

  void read_sizes() {
    constexpr std::int64_t longest_side = std::numeric_limits<std::int32_t>::max();
    height_ = take_integer("number of rows", 1, longest_side);
    width_ = take_integer("number of columns", 1, longest_side);
    if (banner_.mirror != 0 && height_ != width_) fail("a symmetric matrix must be square");
    if (banner_.coordinate) {
      expected_ = take_integer("number of entries", 0, std::numeric_limits<std::int64_t>::max());
      // Each row and column gets a label, so a few bytes could otherwise claim all the memory.
      if (std::max(height_, width_) - 10'000'000 > expected_)
        fail("a side is over 10,000,000 longer than the list of entries");
      const double room = static_cast<double>(expected_) * (banner_.mirror == 0 ? 1 : 2);
      require_memory(room * (sizeof(rows_[0]) + sizeof(columns_[0]) + sizeof(values_[0])));
      reserve_large(rows_, room);
      reserve_large(columns_, room);
      reserve_large(values_, room);
    } else {
      row_ = first_row(0);
      expected_ = banner_.mirror == 0 ? height_ * width_ : (height_ - row_) * (height_ - row_ + 1) / 2;
    }
  }

  /// An array lists each column from the top, or only what lies on or below the diagonal.
  std::int64_t first_row(std::int64_t column) const {
    if (banner_.mirror == 0) return 0;
    return banner_.mirror > 0 ? column : column + 1;
  }

  void read_entry() {
    if (++seen_ > expected_) fail(fmt::format("the file promises only {} entries", with_commas(expected_)));
    if (banner_.coordinate) {
      row_ = take_integer("row", 1, height_) - 1;
      column_ = take_integer("column", 1, width_) - 1;
    }
    const std::string_view word = banner_.pattern ? "1" : take_word(rest_);
    const auto value = parse_number(word);
    if (word.empty() || !value) fail("the value is not a number");
    add(row_, column_, *value);
    if (banner_.mirror != 0 && row_ != column_) add(column_, row_, banner_.mirror * *value);
    if (!banner_.coordinate && ++row_ == height_) row_ = first_row(++column_);
  }

  void add(std::int64_t down, std::int64_t across, float value) {
    if (value == 0) return;
    rows_.push_back(static_cast<std::int32_t>(down));
    columns_.push_back(static_cast<std::int32_t>(across));
    values_.push_back(value);
  }

  const LineReader* lines_;
  Banner banner_;
  Line line_;
  std::string_view rest_;
  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  std::int64_t expected_ = -1;
  std::int64_t seen_ = 0;
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> columns_;
  std::vector<float> values_;
};

}  // namespace

LabelledArray read_matrix_market(LineReader& lines, const ReadRequest& request) {
  EntryReader entries(lines);
  for (; !lines.block().empty(); lines.advance()) {
    for (const Line& line : lines.block()) {
      if (!line.text.starts_with('%')) entries.read(line);
    }
  }
  LabelledArray matrix = entries.finish();
  if (add_tenx_labels(matrix, request)) return matrix;
  if (!request.selector.empty())
    throw UserError(request.path + ": this matrix has no parts for a selector to pick");
  matrix.notes.emplace_back(
      "no barcodes.tsv and features.tsv lie beside it, so its rows and columns are numbered");
  return matrix;
}

}  // namespace famc
