#include "compiler/syntax/diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "compiler/error.hpp"
#include "compiler/syntax/limits.hpp"

namespace famc::language {
namespace {

std::size_t count_characters(std::string_view utf8) {
  return static_cast<std::size_t>(std::ranges::count_if(
      utf8, [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }));
}

std::size_t line_number(Span span) {
  const std::string& text = span.file->text;
  std::size_t line = 1;
  for (std::size_t i = 0; i < span.begin; ++i) {
    if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n')) ++line;
  }
  return line;
}

std::string render(const Diagnostic& fault) {
  constexpr std::size_t context_width = 100;
  const std::string_view text = fault.span.file->text;
  const std::size_t at = fault.span.begin;
  const std::size_t line_begin = text.substr(0, at).find_last_of("\r\n") + 1;
  const std::size_t line_end = std::min(text.find_first_of("\r\n", at), text.size());
  const std::size_t indented = std::min(text.find_first_not_of(" \t", line_begin), at);
  const std::size_t begin = std::max(indented, at - std::min(at, context_width));
  const std::size_t end = std::min(line_end, at + context_width);

  std::string line(text.substr(begin, end - begin));
  std::ranges::replace_if(line, [](unsigned char byte) { return std::iscntrl(byte) != 0; }, ' ');
  const std::size_t marked = count_characters(text.substr(at, std::min(fault.span.end, end) - at));
  std::string result =
      fmt::format("{}:{}: error: {}\n  {}\n  {}^{}", place_of(fault.span),
                  count_characters(text.substr(line_begin, at - line_begin)) + 1, fault.message, line,
                  std::string(count_characters(text.substr(begin, at - begin)), ' '),
                  std::string(std::max<std::size_t>(marked, 1) - 1, '~'));
  for (const std::string& hint : fault.hints) {
    if (!hint.empty()) result += "\n  " + hint;
  }
  return result;
}

/// Insertions, deletions, substitutions and swaps of neighbours, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

void Diagnostics::add(Diagnostic diagnostic) {
  const bool repeated = std::ranges::any_of(faults_, [&](const Diagnostic& fault) {
    return fault.span.file == diagnostic.span.file && fault.span.begin == diagnostic.span.begin;
  });
  if (!repeated && !full()) faults_.push_back(std::move(diagnostic));
}

bool Diagnostics::full() const { return faults_.size() >= limits::reported_errors; }

void Diagnostics::raise_if_any() const {
  if (faults_.empty()) return;
  std::string text;
  for (const Diagnostic& fault : faults_) text += (text.empty() ? "" : "\n") + render(fault);
  if (full()) text += fmt::format("\nstopped after {} errors", faults_.size());
  throw UserError(text, "");
}

std::string place_of(Span span) { return fmt::format("{}:{}", span.file->path, line_number(span)); }

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t longest = 80;
  std::size_t best = std::min<std::size_t>(name.size() / 3, 3) + 1;
  std::string result;
  for (const std::string& candidate : candidates) {
    if (name.size() > longest || candidate.size() > longest) continue;
    if (const std::size_t distance = edit_distance(name, candidate); distance < best) {
      best = distance;
      result = fmt::format("did you mean '{}'?", candidate);
    }
  }
  return result;
}

}  // namespace famc::language
