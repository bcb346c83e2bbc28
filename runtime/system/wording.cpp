#include "runtime/system/wording.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <locale>

namespace famc {

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 240;
  const std::string_view start = text.substr(0, longest);
  const bool plain = is_utf8(start) && std::ranges::none_of(start, [](unsigned char c) { return c < ' '; });
  const std::string escaped = plain ? fmt::format("'{}'", start) : fmt::format("{:?}", start);
  return fmt::format("'{}{}'", escaped.substr(1, escaped.size() - 2), text.size() > longest ? "..." : "");
}

std::string some_of(std::span<const std::string> names, std::size_t shown, std::size_t total) {
  if (names.empty()) return "none";
  total = std::max(total, names.size());
  shown = std::min(shown, names.size());
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) text += (i > 0 ? ", " : "") + in_quotes(names[i]);
  if (total > shown)
    text += fmt::format(" and {} more", with_commas(static_cast<std::int64_t>(total - shown)));
  return text;
}

std::string with_commas(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string counted(std::int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool is_utf8(std::string_view text) {
  static const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  const auto* begin = reinterpret_cast<const char8_t*>(text.data());
  return static_cast<std::size_t>(utf8.length(state, begin, begin + text.size(), text.size())) == text.size();
}

}  // namespace famc
