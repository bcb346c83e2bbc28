#include "runtime/data/fields.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>

#include "runtime/data/labelled.hpp"

namespace famc {
namespace {

constexpr std::size_t npos = std::string_view::npos;

std::optional<float> parse_with(std::string_view text, char decimal_mark) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  float value = 0;
  const char* end = text.data() + text.size();
  const char* begin = end - text.size();
  const auto result = fast_float::from_chars_advanced(
      begin, end, value, fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  // A value out of range comes back as zero or infinity, and infinity is refused with its row and column.
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != npos && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

std::string Field::text() const {
  if (!quoted || raw.find('"') == npos) return std::string(raw);
  std::string plain;
  for (std::size_t i = 0; i < raw.size(); i += raw[i] == '"' ? 2 : 1) plain += raw[i];
  return plain;
}

Field take_field(std::optional<std::string_view>& rest, char separator) {
  const std::string_view text = trimmed(rest.value_or(""));
  const std::size_t close = text.starts_with('"') ? closing_quote(text, 0) : npos;
  const std::size_t end = text.find(separator, close == npos ? 0 : close);
  Field field{.raw = trimmed(text.substr(0, end))};
  if (close != npos && close + 1 == field.raw.size()) {
    field.raw = field.raw.substr(1, close - 1);
    field.quoted = true;
  } else if (text.starts_with('"')) {
    // Text may follow a closed quote, as in `"wild" type`, unless the quote swallowed other fields or lines.
    field.broken = close == npos || field.raw.find_first_of(std::string{separator, '\n'}) != npos;
  }
  rest = end == npos ? std::nullopt : std::optional(text.substr(end + 1));
  return field;
}

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields;
  for (std::optional rest = line; rest;) fields.push_back(take_field(rest, separator).text());
  return fields;
}

bool means_missing(std::string_view text) {
  static constexpr std::array<std::string_view, 12> spellings = {
      "", "NA", "NaN", "nan", "NAN", "na", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null"};
  return text.size() <= 4 && std::ranges::find(spellings, text) != spellings.end();
}

std::optional<float> parse_number(std::string_view text) {
  text = trimmed(text);
  if (means_missing(text)) return not_available;
  if (const auto value = parse_with(text, '.')) return value;
  if (text == "TRUE" || text == "True" || text == "true") return 1.0F;
  if (text == "FALSE" || text == "False" || text == "false") return 0.0F;
  return std::nullopt;
}

std::optional<float> parse_comma_number(std::string_view text) { return parse_with(trimmed(text), ','); }

bool could_group_thousands(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const std::size_t comma = text.find(',');
  return comma >= 1 && comma <= 3 && text[0] != '0' && text.size() == comma + 4 &&
         is_digits(text.substr(comma + 1));
}

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace famc
