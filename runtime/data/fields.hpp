#pragma once

// The fields of one line, and what a field's text means.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace famc {

std::string_view trimmed(std::string_view text);

/// The position of the quote that closes the one at `open`, or npos. A doubled quote closes nothing.
std::size_t closing_quote(std::string_view text, std::size_t open);

struct Field {
  std::string_view raw;  ///< without its quotes, or the spaces around it
  bool quoted = false;
  bool broken = false;  ///< it opens a quote that does not close where the field ends

  /// With doubled quotes made single.
  std::string text() const;
};

/// Removes the first field and its separator from `rest`, which becomes nullopt after the last one.
/// The separator ' ' stands for any run of spaces.
Field take_field(std::optional<std::string_view>& rest, char separator);

std::vector<std::string> split_fields(std::string_view line, char separator);

/// Empty, `NA`, `NaN` and their usual spellings.
bool means_missing(std::string_view text);

/// The value of a number with a decimal point or of TRUE or FALSE; NaN if it means missing; else nothing.
std::optional<float> parse_number(std::string_view text);

/// The same for a number with a decimal comma.
std::optional<float> parse_comma_number(std::string_view text);

/// As in `1,234`, which may be a thousand or just over one.
bool could_group_thousands(std::string_view text);

/// Digits and nothing else.
bool is_digits(std::string_view text);

}  // namespace famc
