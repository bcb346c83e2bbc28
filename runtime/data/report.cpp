#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/data/problem.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// Never rounds a few to none, or nearly all to all.
std::string percent(std::int64_t part, std::int64_t whole) {
  const double share = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (part == 0) return "none";
  if (part == whole) return "all";
  if (share < 0.05) return "under 0.1%";
  return share >= 99.95 ? "over 99.9%" : fmt::format("{:.1f}%", share);
}

std::string describe_axis(const AxisReport& axis) {
  std::string text =
      fmt::format("  {}: its {} {} ({}{})", axis.name, with_commas(axis.in_file), axis.origin,
                  some_of(axis.examples), axis.in_file > std::ssize(axis.examples) ? ", ..." : "");
  if (axis.matched < axis.in_file) {
    text += fmt::format("; {} match and {} are dropped", with_commas(axis.matched),
                        with_commas(axis.in_file - axis.matched));
  }
  if (axis.matched < axis.size) {
    text += fmt::format("; it lacks {} of the axis's {}", with_commas(axis.size - axis.matched),
                        with_commas(axis.size));
  }
  return text + "\n";
}

std::string describe_input(const InputReport& input) {
  std::vector<std::string> sides;
  sides.reserve(input.axes.size());
  for (const AxisReport& axis : input.axes)
    sides.push_back(fmt::format("{} {}", with_commas(axis.size), axis.name));
  std::string text = fmt::format("{}: ", input.name);
  if (!sides.empty()) text += fmt::format("{}, ", fmt::join(sides, " x "));
  text += input.source.empty() ? "not bound, so it takes its default" : "from " + input.source;
  text += input.format.empty() ? "\n" : fmt::format(" ({})\n", input.format);
  if (!input.source.empty()) {
    for (const AxisReport& axis : input.axes) text += describe_axis(axis);
    if (!input.orientation.empty()) text += fmt::format("  oriented by {}\n", input.orientation);
    if (input.entries > 1) {
      text += fmt::format("  entries: {} missing, {} non-zero\n", percent(input.missing, input.entries),
                          percent(input.non_zeros, input.entries));
    }
  }
  for (const std::string& note : input.notes) text += fmt::format("  note: {}\n", note);
  return text;
}

}  // namespace

std::string describe_inputs(const std::vector<InputReport>& inputs) {
  std::string text;
  for (const InputReport& input : inputs) text += describe_input(input);
  return text;
}

}  // namespace famc
