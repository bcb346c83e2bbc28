#include "runtime/data/binding/entries.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/error.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

constexpr float largest_entry = std::numeric_limits<float>::max();

[[noreturn]] void refuse(const BoundInput& bound, std::span<const std::size_t> position, float value,
                         const char* need) {
  const std::string fault =
      std::isinf(value) ? "is infinite, or too large for single precision; write NA for a missing value"
                        : fmt::format("is {}, but the likelihood of '{}' needs {}", value, bound.name, need);
  const std::string place = position.empty() ? "the value" : describe_position(bound.array, position);
  throw UserError(fmt::format("{}: {} {}", bound.source, place, fault));
}

/// NaN, which means missing, must not satisfy `is_wrong`.
template <class Predicate>
void refuse_any(const BoundInput& bound, const char* need, Predicate is_wrong) {
  visit_kept_entries(bound, is_wrong,
                     [&](auto position, float value) { refuse(bound, position, value, need); });
  if (!bound.array.sparse || !is_wrong(0.0F)) return;
  const SparseRows& matrix = *bound.array.sparse;
  for (std::size_t row = 0; row < bound.places[0].size(); ++row) {
    std::int64_t next = matrix.offsets[row];
    for (std::size_t column = 0; column < bound.places[1].size() && bound.places[0][row] >= 0; ++column) {
      if (next < matrix.offsets[row + 1] && std::cmp_equal(matrix.columns[next], column)) {
        ++next;
      } else if (bound.places[1][column] >= 0) {
        refuse(bound, std::array{row, column}, 0, need);
      }
    }
  }
}

/// A quantifier's estimates of counts have fractions. So do logs, but those are all small.
void refuse_all_but_counts(BoundInput& bound) {
  refuse_any(bound, "counts: 0, 1, 2, ...", [](float x) { return x < 0 || x > largest_entry; });
  const std::span<const float> values = stored_values(bound.array);
  bound.exceeds_logs =
      bound.exceeds_logs || std::ranges::any_of(values, [](float x) { return x > largest_log; });
  if (bound.exceeds_logs) return;
  refuse_any(bound,
             "counts: 0, 1, 2, ...\n  fractions are fine in estimated counts, but values as small as these "
             "look like logs",
             has_fraction);
}

void mark_zeros_missing(LabelledArray& array) {
  if (array.sparse)
    array.dense = to_dense(*std::exchange(array.sparse, std::nullopt), array.dimensions[1].labels.size());
  std::ranges::replace(array.dense.own(), 0.0F, not_available);
}

}  // namespace

std::string describe_position(const LabelledArray& array, std::span<const std::size_t> position) {
  std::vector<std::string> parts;
  for (std::size_t side = 0; side < position.size(); ++side) {
    const Dimension& dimension = array.dimensions[side];
    const std::string& label = dimension.labels[position[side]];
    std::string part = fmt::format("{} {}", dimension.item, dimension.numbered ? label : in_quotes(label));
    if (!dimension.lines.empty()) part += fmt::format(" (line {})", dimension.lines[position[side]]);
    parts.insert(dimension.item == "row" ? parts.begin() : parts.end(), part);
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

void screen_entries(BoundInput& bound) {
  if (bound.source.empty() || bound.is_label_column()) return;
  if (bound.zero_is_missing) mark_zeros_missing(bound.array);
  switch (bound.input->support) {
    case Support::Real:
    case Support::Mixed:
      return refuse_any(bound, "finite numbers", [](float x) { return std::abs(x) > largest_entry; });
    case Support::Positive:
      return refuse_any(bound, "numbers above 0", [](float x) { return x <= 0 || x > largest_entry; });
    case Support::Unit:
      return refuse_any(bound, "numbers above 0 and below 1", [](float x) { return x <= 0 || x >= 1; });
    case Support::Count: return refuse_all_but_counts(bound);
    case Support::Binary:
      return refuse_any(bound, "0 or 1", [](float x) { return x != 0 && x != 1 && !std::isnan(x); });
  }
}

}  // namespace famc
