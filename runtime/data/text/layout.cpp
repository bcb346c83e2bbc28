#include "runtime/data/text/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/labels/match.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

using Fields = std::vector<std::string>;

struct Row {
  Line line;
  Fields fields;
};

bool is_blank(std::string_view line, char separator) {
  return std::ranges::all_of(line, [&](char c) { return c == separator || c == ' ' || c == '"'; });
}

bool is_comment(std::string_view line) {
  return line.starts_with('#') || line.starts_with("```") || line.starts_with("!series_matrix_table_end");
}

bool is_value(const std::string& field) { return parse_number(field) || parse_comma_number(field); }
bool is_number(const std::string& field) { return !means_missing(field) && is_value(field); }

std::size_t filled_width(const Fields& fields) {
  std::size_t width = fields.size();
  while (width > 0 && fields[width - 1].empty()) --width;
  return width;
}

/// The first lines, split by one candidate separator.
struct Reading {
  char separator = '\t';
  std::vector<Row> rows;
  std::size_t width = 0;    ///< the commonest number of fields
  std::size_t fitting = 0;  ///< the rows that have it
  std::size_t numbers = 0;  ///< the fields that are numbers
};

Reading try_separator(const std::vector<Line>& lines, char separator) {
  constexpr std::size_t most_rows = 200;
  constexpr std::size_t least_rows = 20;
  constexpr std::size_t most_bytes = 200'000;
  Reading reading;
  reading.separator = separator;
  std::map<std::size_t, std::size_t> widths;
  std::size_t counted_rows = 0;
  std::size_t bytes = 0;
  for (const Line& line : lines) {
    if (counted_rows == most_rows || (counted_rows >= least_rows && bytes > most_bytes)) break;
    if (is_blank(line.text, separator)) continue;
    reading.rows.push_back({.line = line, .fields = split_fields(line.text, separator)});
    if (is_comment(line.text)) continue;
    const Fields& fields = reading.rows.back().fields;
    ++counted_rows;
    bytes += line.text.size();
    const auto numbers = static_cast<std::size_t>(std::ranges::count_if(fields, is_number));
    reading.numbers += numbers;
    // Rows of numbers count for more, so that a long preamble does not outvote a short table.
    const std::size_t votes = widths[fields.size()] += numbers > 0 && fields.size() > 1 ? 3 : 1;
    if (votes >= widths[reading.width]) reading.width = fields.size();
  }
  reading.fitting =
      std::ranges::count(reading.rows, reading.width, [](const Row& row) { return row.fields.size(); });
  return reading;
}

/// Labels may hold commas, semicolons and spaces, and numbers commas, but neither holds a tab.
Reading choose_separator(const std::vector<Line>& lines) {
  Reading best = try_separator(lines, '\t');
  if (best.width > 1) return best;
  for (const char separator : {';', ',', '|'}) {
    Reading other = try_separator(lines, separator);
    if (other.width < 2) continue;
    if (best.width < 2 || std::pair(other.fitting, other.numbers) > std::pair(best.fitting, best.numbers)) {
      best = std::move(other);
    }
  }
  if (best.width > 1) return best;
  Reading spaces = try_separator(lines, ' ');
  return spaces.width > 1 ? spaces : best;
}

bool is_numeric_column(std::span<const Row> rows, std::size_t column) {
  int balance = 0;
  for (const Row& row : rows) {
    if (column >= row.fields.size() || means_missing(row.fields[column])) continue;
    balance += is_value(row.fields[column]) ? 1 : -1;
  }
  return balance > 0;
}

/// Whether the first row has text above numbers. The first column is no guide: labels may be numbers.
bool has_text_over_numbers(std::span<const Row> rows) {
  const Fields& top = rows[0].fields;
  for (std::size_t column = top.size() > 1 ? 1 : 0; column < top.size(); ++column) {
    if (!is_value(top[column]) && is_numeric_column(rows.subspan(1), column)) return true;
  }
  return false;
}

/// As `s1` and `s2` are.
bool is_numbered_alike(std::string a, std::string b) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return std::erase_if(a, is_digit) > 0 && std::erase_if(b, is_digit) > 0 && a == b;
}

/// Whether a first row of numbers names the columns, as time points and numeric sample names do.
bool numbers_are_header(const LineReader& lines, std::span<const Row> rows, std::size_t width,
                        bool by_number) {
  const std::span<const std::string> top = std::span(rows[0].fields).first(width);
  const std::span<const std::string> rest = top.subspan(1);
  if (is_value(top[0])) {
    // pandas numbers unnamed columns from zero.
    std::size_t next = 0;
    return width > 2 &&
           std::ranges::all_of(top, [&](const auto& name) { return name == std::to_string(next++); });
  }
  if (names_labels(top[0]) || is_numeric_column(rows.subspan(1), 0)) return true;
  const bool could_be_names =
      std::set(rest.begin(), rest.end()).size() == rest.size() && std::ranges::none_of(rest, means_missing);
  if (!could_be_names || by_number || rows.size() < 2) return false;
  const Fields& below = rows[1].fields;
  if (is_numbered_alike(top[0], below[0])) return false;
  const bool whole = std::ranges::all_of(rest, is_digits);
  const auto fractions_below = std::ranges::count_if(
      below, [](const std::string& field) { return is_number(field) && !is_digits(field); });
  if (whole && width > 3 && std::cmp_greater(2 * fractions_below, width)) return true;
  const auto value = [](const std::string& field) { return parse_number(field).value_or(0); };
  if (!whole && (width < 3 || !std::ranges::is_sorted(rest, {}, value))) return false;
  lines.fail(rows[0].line.number,
             fmt::format("this line could be a header or a row of data: {}\n"
                         "  if it is the header, leave its first cell empty; if not, add a header above it",
                         in_quotes(rows[0].line.text)));
}

/// Decides about a first row that is as wide as the others.
bool is_header(const LineReader& lines, std::span<const Row> rows, std::size_t width, const Fields& picked) {
  const Fields& top = rows[0].fields;
  const auto is_named = [&](const std::string& name) {
    return !is_digits(name) && std::ranges::count(top, name) > 0;
  };
  if (top[0].empty() || has_text_over_numbers(rows) || std::ranges::any_of(picked, is_named)) return true;
  const bool by_number = !picked.empty() && std::ranges::all_of(picked, is_digits);
  const std::span<const std::string> rest = std::span(top).first(width).subspan(1);
  if (std::ranges::all_of(rest, is_value) && (width > 1 || is_value(top[0]))) {
    return numbers_are_header(lines, rows, width, by_number);
  }
  // Among text, a name is what is not numbered like the labels below and does not come again in its column.
  if (rows.size() > 1 && is_numbered_alike(top[0], rows[1].fields[0])) return false;
  for (std::size_t column = 0; column < width; ++column) {
    const auto repeats = [&](const Row& row) {
      return column < row.fields.size() && row.fields[column] == top[column];
    };
    if (std::ranges::any_of(rows.subspan(1), repeats)) return false;
  }
  return true;
}

enum class Start : std::uint8_t { Preamble, ShortHeader, FullRow };

Start classify(std::span<const Row> rows, std::size_t raw_width, std::size_t width) {
  const Fields& fields = rows[0].fields;
  const std::size_t filled = filled_width(fields);
  const bool header_follows = rows.size() > 1 && filled_width(rows[1].fields) == width &&
                              (rows[1].fields[0].empty() || has_text_over_numbers(rows.subspan(1)));
  const bool last_comment = rows.size() > 1 && !is_comment(rows[1].line.text);
  // BIOM and VCF mark the header itself with a '#'.
  if (is_comment(rows[0].line.text) && (header_follows || filled != width || width == 1 || !last_comment)) {
    return Start::Preamble;
  }
  const auto gapless = [&](std::size_t from) {
    return std::none_of(fields.begin() + static_cast<std::ptrdiff_t>(from),
                        fields.begin() + static_cast<std::ptrdiff_t>(filled),
                        [](const auto& f) { return f.empty(); });
  };
  if (filled == width && width > 0 && gapless(1)) return Start::FullRow;
  if (filled + 1 == width && fields.size() < raw_width && gapless(0) && !header_follows)
    return Start::ShortHeader;
  // A row of data with gaps, in a table without a header.
  const bool gappy_data = fields.size() == raw_width && !fields[0].empty() && !header_follows &&
                          std::all_of(fields.begin() + 1, fields.end(), is_value) &&
                          std::any_of(fields.begin() + 1, fields.end(), is_number);
  return gappy_data ? Start::FullRow : Start::Preamble;
}

[[noreturn]] void refuse_header(const LineReader& lines, const Row& row, std::size_t width) {
  const auto unnamed = std::find(row.fields.begin() + 1, row.fields.end(), "");
  const std::string fault = row.fields.size() >= width && unnamed != row.fields.end()
                                ? fmt::format("column {} has no name", unnamed - row.fields.begin() + 1)
                                : fmt::format("it has {} where the rows below have {}",
                                              counted(std::ssize(row.fields), "field"), width);
  lines.fail(row.line.number,
             fmt::format("this line cannot be the header, because {}: {}", fault, in_quotes(row.line.text)));
}

}  // namespace

Layout find_layout(const LineReader& lines, const Fields& picked) {
  const Reading reading = choose_separator(lines.block());
  Layout layout;
  layout.separator = reading.separator;
  layout.first_line = lines.block()[0].text;
  for (const Row& row : reading.rows) {
    if (row.fields.size() == reading.width) layout.width = std::max(layout.width, filled_width(row.fields));
  }
  if (layout.width == 0) throw UserError(lines.path() + ": there are no rows of data");

  std::span<const Row> rows = reading.rows;
  const Row* title = nullptr;
  Start start = Start::Preamble;
  for (; !rows.empty(); rows = rows.subspan(1)) {
    start = classify(rows, reading.width, layout.width);
    if (start != Start::Preamble) break;
    if (!is_comment(rows[0].line.text)) title = rows.data();
  }
  if (rows.empty()) refuse_header(lines, title != nullptr ? *title : reading.rows[0], layout.width);
  layout.has_header = start == Start::ShortHeader || is_header(lines, rows, layout.width, picked);
  // What was passed over as a title must have been a faulty header, if no sound one follows it.
  if (title != nullptr && !layout.has_header) refuse_header(lines, *title, layout.width);
  if (const auto skipped = std::ssize(reading.rows) - std::ssize(rows); skipped > 0) {
    layout.notes.push_back(fmt::format("passed over {} above the table, which starts on line {}",
                                       counted(skipped, "line"), rows[0].line.number));
  }

  layout.first_row = rows[0].line.number;
  if (layout.has_header) {
    layout.names = rows[0].fields;
    if (start == Start::ShortHeader) layout.names.insert(layout.names.begin(), "");
    layout.names.resize(layout.width);
    for (std::optional rest = rows[0].line.text; rest;) {
      if (take_field(rest, layout.separator).broken) lines.fail(layout.first_row, "a quote is never closed");
    }
    ++layout.first_row;
    rows = rows.subspan(1);
  } else {
    for (std::size_t column = 1; column <= layout.width; ++column)
      layout.names.push_back(std::to_string(column));
    layout.notes.emplace_back("there is no header, so the columns are numbered");
  }
  for (const Row& row : rows) {
    if (row.fields.size() >= layout.width) layout.sample.push_back(row.fields);
  }
  return layout;
}

bool holds_data(std::string_view line, const Layout& layout) {
  if (is_blank(line, layout.separator)) return false;
  if (!is_comment(line)) return true;
  // A label may start with '#'.
  const Fields fields = split_fields(line, layout.separator);
  return layout.width > 1 && fields.size() >= layout.width && filled_width(fields) > 1;
}

bool is_text_column(const Layout& layout, std::size_t column) {
  int balance = 0;
  for (const Fields& row : layout.sample) {
    if (!means_missing(row[column])) balance += is_value(row[column]) ? -1 : 1;
  }
  return balance > 0;
}

std::size_t column_called(const Layout& layout, std::string_view name) {
  const auto& names = layout.names;
  const auto is_it = [&](const std::string& own) {
    return own.size() == name.size() && lower_case(own) == name;
  };
  return std::ranges::count_if(names, is_it) == 1 ? std::ranges::find_if(names, is_it) - names.begin()
                                                  : layout.width;
}

std::size_t find_column(const LineReader& lines, const Layout& layout, const std::string& name) {
  const auto& names = layout.names;
  if (std::ranges::count(names, name) > 1) {
    throw UserError(
        fmt::format("{}: several columns are called {}; pick one by number", lines.path(), in_quotes(name)));
  }
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  if (is_digits(name) && name.size() < 10) {
    if (const std::size_t number = std::stoul(name); number >= 1 && number <= layout.width) return number - 1;
  }
  if (const std::size_t called = column_called(layout, lower_case(name)); called < layout.width)
    return called;
  if (const std::int32_t near = match_labels({&name, 1}, names).places[0]; near >= 0) return near;
  throw UserError(fmt::format("{}: there is no column {}\n  the columns are {}", lines.path(),
                              in_quotes(name), some_of(names, 20)));
}

std::string describe(const Layout& layout, std::string_view noun) {
  static const std::map<char, std::string_view> words = {
      {'\t', "tab"}, {',', "comma"}, {';', "semicolon"}, {'|', "bar"}, {' ', "space"}};
  return fmt::format("{}-separated {}", words.at(layout.separator), noun);
}

}  // namespace famc
