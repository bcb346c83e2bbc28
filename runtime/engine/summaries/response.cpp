#include "runtime/engine/summaries/response.hpp"

#include <algorithm>
#include <bit>

namespace famc {

float Response::with_sign(float entry, float sign) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(entry) & ~1U) | (sign < 0 ? 1U : 0U));
}

float Response::sign_of(float entry) { return (std::bit_cast<std::uint32_t>(entry) & 1U) != 0 ? -1 : 1; }

std::vector<float> Response::read(std::int64_t draw, const Entry& entry) const {
  std::vector<float> values(entry.count);
  file->fill(first_byte + (((draw * floats) + entry.start) * std::int64_t{sizeof(float)}),
             std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<float> Response::read(std::int64_t draw, const Entry& entry, RowList rows, std::int64_t length,
                                  std::int64_t step) const {
  const auto [first, last] = std::ranges::minmax(rows);
  std::vector<std::int64_t> places(rows.begin(), rows.end());
  for (std::int64_t& place : places) place -= first;
  std::vector<float> values;
  for (std::int64_t outer = 0; outer < entry.count; outer += length * step) {
    const Entry run{.start = entry.start + outer + (first * step), .count = (last - first + 1) * step};
    const std::vector<float> taken = take_rows(read(draw, run), {last - first + 1, step}, 0, places);
    values.insert(values.end(), taken.begin(), taken.end());
  }
  return values;
}

}  // namespace famc
