#pragma once

// How messages show what came from a user's file.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace famc {

/// In single quotes, with control characters and broken bytes escaped, and cut short if very long.
std::string in_quotes(std::string_view text);

/// The first few, as in `'a', 'b' and 7 more`. `total` counts names beyond those given, if there are any.
std::string some_of(std::span<const std::string> names, std::size_t shown = 5, std::size_t total = 0);

/// As in `4,218`.
std::string with_commas(std::int64_t number);

/// As in `1 line` and `2 lines`.
std::string counted(std::int64_t number, std::string_view noun);

std::string lower_case(std::string_view text);

bool is_utf8(std::string_view text);

}  // namespace famc
