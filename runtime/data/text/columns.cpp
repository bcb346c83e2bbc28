#include "runtime/data/text/columns.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <span>

#include "compiler/error.hpp"
#include "runtime/data/allocate.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/sparse_rows.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// Which decimal marks the numbers have used. Only the whole file shows what a comma means.
struct Marks {
  std::int64_t point_line = 0;
  std::int64_t comma_line = 0;
  std::size_t comma_column = 0;
  std::string comma_text;
  bool comma_is_decimal = false;  ///< some comma cannot have been grouping thousands

  void merge(const Marks& later) {
    if (point_line == 0) point_line = later.point_line;
    if (comma_line == 0) {
      comma_line = later.comma_line;
      comma_column = later.comma_column;
      comma_text = later.comma_text;
    }
    comma_is_decimal = comma_is_decimal || later.comma_is_decimal;
  }
};

/// The usual field: a bare number, then the separator or the end. Returns where it stops, or null.
/// `end` must point at a readable byte that is no part of a number.
const char* take_plain_number(const char* start, const char* end, char separator, float& value,
                              bool& has_point) {
  const char* digits = start + static_cast<int>(*start == '-');
  const char* at = digits;
  unsigned whole = 0;
  for (; *at >= '0' && *at <= '9'; ++at) whole = (whole * 10) + static_cast<unsigned>(*at - '0');
  if (at == digits) return nullptr;
  if (*at == separator && at - digits < 8) {
    value = digits == start ? static_cast<float>(whole) : -static_cast<float>(whole);
    return at;
  }
  has_point = has_point || *at == '.';
  const auto result = fast_float::from_chars(start, end, value);
  return result.ec == std::errc() && (result.ptr == end || *result.ptr == separator) ? result.ptr : nullptr;
}

class RowParser {
 public:
  RowParser(const LineReader& lines, const Layout& layout, const ColumnPlan& plan)
      : lines_(&lines), layout_(&layout), slots_(layout.width), may_have_levels_(plan.may_have_levels) {
    for (std::size_t i = 0; i < plan.texts.size(); ++i) slots_[plan.texts[i]].text = static_cast<int>(i);
    for (std::size_t i = 0; i < plan.numbers.size(); ++i)
      slots_[plan.numbers[i]].number = static_cast<int>(i);
  }

  void parse(const Line& line, Field* texts, float* numbers, Marks& marks) const {
    const char separator = layout_->separator;
    const char* end = line.text.data() + line.text.size();
    const char* at = line.text.data();  // null after the last field
    bool has_point = false;
    for (std::size_t column = 0; column < slots_.size(); ++column) {
      if (at == nullptr) refuse_width(line);
      const Slot slot = slots_[column];
      if (slot.number >= 0 && slot.text < 0) {
        if (const char* stop = take_plain_number(at, end, separator, numbers[slot.number], has_point)) {
          at = stop == end ? nullptr : stop + 1;
          continue;
        }
      }
      std::optional rest = std::string_view(at, end);
      const Field field = take_field(rest, separator);
      at = rest ? rest->data() : nullptr;
      if (field.broken) fail(line.number, column, "a quote is never closed");
      if (slot.text >= 0) texts[slot.text] = field;
      if (slot.number >= 0) numbers[slot.number] = parse_unusual(field.raw, line, column, marks);
    }
    if (has_point && marks.point_line == 0) marks.point_line = line.number;
    const auto is_padding = [&](char c) { return c == separator || c == ' ' || c == '"'; };
    if (at != nullptr && !std::all_of(at, end, is_padding)) refuse_width(line);
  }

  [[noreturn]] void refuse_width(const Line& line) const {
    lines_->fail(line.number,
                 fmt::format("this row has {} where the table has {}: {}",
                             counted(std::ssize(split_fields(line.text, layout_->separator)), "field"),
                             layout_->width, in_quotes(trimmed(line.text.substr(0, 100)))));
  }

  [[noreturn]] void fail(std::int64_t line, std::size_t column, const std::string& fault) const {
    const std::string name = layout_->has_header ? " (" + in_quotes(layout_->names[column]) + ")" : "";
    throw UserError(
        fmt::format("{}: line {}, column {}{}: {}", lines_->path(), line, column + 1, name, fault));
  }

 private:
  struct Slot {
    int text = -1;
    int number = -1;
  };

  float parse_unusual(std::string_view text, const Line& line, std::size_t column, Marks& marks) const {
    if (const auto value = parse_number(text)) {
      if (marks.point_line == 0 && text.find('.') != std::string_view::npos) marks.point_line = line.number;
      return *value;
    }
    const auto value = parse_comma_number(text);
    if (!value)
      fail(line.number, column, in_quotes(text) + " is not a number\n  " + remedy(text, line, column));
    if (marks.comma_line == 0) {
      marks.comma_line = line.number;
      marks.comma_column = column;
      marks.comma_text = text;
    }
    marks.comma_is_decimal = marks.comma_is_decimal || !could_group_thousands(text);
    return *value;
  }

  std::string remedy(std::string_view text, const Line& line, std::size_t column) const {
    if (!text.empty() && is_digits(text.substr(text.size() - 1)) &&
        text.find(',') != std::string_view::npos) {
      return "save the numbers without thousands separators";
    }
    if (may_have_levels_) {
      return "write NA for a missing number or, if the column holds categories, pick it as factor(" +
             layout_->names[column] + ")";
    }
    if (is_text_column(*layout_, column)) {
      return "this column holds text: pick the columns to use, as in PATH:age,weight or PATH:3-,\n"
             "  or read a long table as PATH:AXIS=COLUMN,AXIS=COLUMN,VALUES";
    }
    if (line.number == layout_->first_row && text.find_first_of("0123456789#") == std::string_view::npos)
      return "if this line is a second header or holds units, remove it";
    return "write plain numbers, such as -1234.5, and NA for a missing one";
  }

  const LineReader* lines_;
  const Layout* layout_;
  std::vector<Slot> slots_;
  bool may_have_levels_;
};

/// Faults and marks are gathered in the order of the lines, so that no thread count changes a message.
void parse_block(const RowParser& parser, const std::vector<Line>& rows, std::span<Field> texts,
                 std::span<float> numbers, Marks& marks) {
  constexpr std::size_t pieces = 64;
  const std::size_t text_width = texts.size() / rows.size();
  const std::size_t number_width = numbers.size() / rows.size();
  std::vector<Marks> piece_marks(pieces);
  std::vector<std::exception_ptr> faults(pieces);
#pragma omp parallel for schedule(dynamic) if (numbers.size() + texts.size() > 50'000)
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    try {
      for (std::size_t i = piece * rows.size() / pieces; i < (piece + 1) * rows.size() / pieces; ++i) {
        parser.parse(rows[i], texts.data() + (i * text_width), numbers.data() + (i * number_width),
                     piece_marks[piece]);
      }
    } catch (...) {
      faults[piece] = std::current_exception();
    }
  }
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    if (faults[piece]) std::rethrow_exception(faults[piece]);
    marks.merge(piece_marks[piece]);
  }
}

void check_marks(const Marks& marks, const RowParser& parser, Columns& columns) {
  if (marks.comma_line == 0) return;
  const std::string value = in_quotes(marks.comma_text);
  if (marks.point_line != 0) {
    parser.fail(marks.comma_line, marks.comma_column,
                fmt::format("{} has a comma, but line {} has a number with a point\n"
                            "  save the numbers with one decimal mark and without thousands separators",
                            value, marks.point_line));
  }
  if (!marks.comma_is_decimal) {
    parser.fail(marks.comma_line, marks.comma_column,
                fmt::format("the comma in {} could be a decimal mark or a thousands separator\n"
                            "  save the numbers with decimal points and without thousands separators",
                            value));
  }
  columns.notes.emplace_back("the numbers have decimal commas");
}

std::size_t count_non_zeros(const std::vector<float>& numbers) {
  const float* values = numbers.data();
  const std::size_t size = numbers.size();
  std::uint32_t count = 0;
#pragma omp simd reduction(+ : count)
  for (std::size_t i = 0; i < size; ++i) count += static_cast<std::uint32_t>(values[i] != 0);
  return count;
}

/// Makes room for a block's rows and, if anything must grow for them, for a whole file like the `share` so
/// far. Reserved memory does not count as used until it is filled, so all of it is weighed together.
void make_room(Columns& columns, std::size_t rows, std::size_t entries, double share) {
  const auto for_each_list = [&](auto visit) {
    visit(columns.lines, rows);
    for (TextColumn& column : columns.texts) visit(column.codes, rows);
    if (!columns.sparse) return visit(columns.dense, entries);
    visit(columns.sparse->columns.own(), entries);
    visit(columns.sparse->values.own(), entries);
  };
  const double growth = share == 0 ? 2 : share < 1 ? 1.1 / share : 1;
  double bytes = 0;
  bool is_full = false;
  for_each_list([&](const auto& list, std::size_t added) {
    is_full = is_full || list.size() + added > list.capacity();
    bytes += growth * static_cast<double>((list.size() + added) * sizeof(list[0]));
  });
  if (!is_full) return;
  require_memory(bytes);
  for_each_list([&](auto& list, std::size_t added) {
    if (list.size() + added > list.capacity())
      reserve_large(list, growth * static_cast<double>(list.size() + added));
  });
}

}  // namespace

Columns read_columns(LineReader& lines, const Layout& layout, const ColumnPlan& plan) {
  const RowParser parser(lines, layout, plan);
  Columns columns;
  columns.texts.resize(plan.texts.size());
  Marks marks;
  std::vector<Line> rows;
  std::vector<Field> texts;
  std::vector<float> numbers;
  for (; !lines.block().empty(); lines.advance()) {
    rows.clear();
    for (const Line& line : lines.block()) {
      if (line.number < layout.first_row || !holds_data(line.text, layout)) continue;
      // Refused here, before room is made for fields that the line is too short to hold.
      if (line.text.size() + 1 < layout.width) parser.refuse_width(line);
      rows.push_back(line);
    }
    if (rows.empty()) continue;
    texts.resize(rows.size() * plan.texts.size());
    numbers.resize(rows.size() * plan.numbers.size());
    parse_block(parser, rows, texts, numbers, marks);

    const bool is_first = columns.lines.empty();
    const std::size_t non_zeros = is_first || columns.sparse ? count_non_zeros(numbers) : 0;
    if (is_first && plan.may_be_sparse &&
        prefers_sparse(static_cast<double>(numbers.size()), static_cast<double>(non_zeros)))
      columns.sparse.emplace();
    make_room(columns, rows.size(), columns.sparse ? non_zeros : numbers.size(), lines.share_read());
    if (columns.sparse) {
      append_rows(*columns.sparse, numbers, plan.numbers.size());
    } else {
      columns.dense.insert(columns.dense.end(), numbers.begin(), numbers.end());
    }
    for (const Line& row : rows) columns.lines.push_back(row.number);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      TextColumn& column = columns.texts[i % plan.texts.size()];
      if (texts[i].quoted) {
        column.add(texts[i].text());
      } else {
        column.add(texts[i].raw);
      }
    }
  }
  if (columns.lines.empty()) {
    throw UserError(fmt::format("{}: there are no rows of data below the header {}", lines.path(),
                                in_quotes(layout.first_line)));
  }
  check_marks(marks, parser, columns);
  return columns;
}

std::optional<std::string> name_in_factor(const std::string& item) {
  constexpr std::string_view start = "factor(";
  if (!item.starts_with(start) || !item.ends_with(')')) return std::nullopt;
  return item.substr(start.size(), item.size() - start.size() - 1);
}

bool holds_categories(const TextColumn& column) {
  int balance = 0;
  for (const std::string& name : column.names) {
    if (!means_missing(name)) balance += parse_number(name) || parse_comma_number(name) ? -1 : 1;
  }
  return balance > 0;
}

void put_categories(LabelledArray& matrix, std::size_t column, const TextColumn& texts) {
  Dimension& across = matrix.dimensions[1];
  TextColumn marked = with_missing_marked(texts);
  std::vector<float>& entries = matrix.dense.own();
  for (std::size_t row = 0; row < marked.codes.size(); ++row) {
    const std::int32_t code = marked.codes[row];
    entries[(row * across.labels.size()) + column] = code < 0 ? not_available : static_cast<float>(code);
  }
  across.levels.resize(across.labels.size());
  across.levels[column] = std::move(marked.names);
}

TextColumn with_missing_marked(const TextColumn& column) {
  TextColumn marked;
  for (const std::int32_t code : column.codes) {
    if (code < 0 || means_missing(trimmed(column.names[code]))) {
      marked.add_missing();
    } else {
      marked.add(column.names[code]);
    }
  }
  return marked;
}

}  // namespace famc
