#pragma once
// What the parts of a report share as they gather its JSON.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runtime/results/analysis/places.hpp"
#include "runtime/results/report/report.hpp"

namespace famc::page {

using Json = nlohmann::ordered_json;

inline constexpr std::size_t most_points = 400;  ///< of a curve

/// NaN is written as null.
inline double rounded(double value, int digits = 4) {
  return std::isfinite(value) ? std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr) : NAN;
}

template <class Get>
Json collect(const Places& places, Get get) {
  Json list = Json::array();
  for (const std::size_t place : places) list.push_back(get(place));
  return list;
}

/// An object for each of the first `most` rows.
inline Json records_of(const Table& table, std::size_t most) {
  return collect(all_places(std::min(table.rows.size(), most)), [&](std::size_t row) {
    Json record;
    for (std::size_t column = 0; const Cell& cell : table.rows[row])
      record[table.columns[column++]] = cell.is_number ? Json(cell.number) : Json(cell.text);
    return record;
  });
}

/// Each set of factors. An annotation is for the samples of the first.
Json describe_sets(Query& saved, const ReportOptions& options, bool has_sds, std::vector<std::string>& notes);

}  // namespace famc::page
