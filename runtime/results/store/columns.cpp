#include "runtime/results/store/columns.hpp"

#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

namespace famc {
namespace {

using Names = std::vector<std::string>;
using Kind = Column::Kind;

bool is_missing(double value) { return std::isnan(value); }

/// Annotations hold numbers in 32 bits, and flags as words.
std::string text_at(const Column& column, std::size_t row) {
  const double value = column.values[row];
  if (column.has_levels()) return column.levels[static_cast<std::size_t>(value)];
  return column.kind == Kind::Flag ? (value != 0 ? "True" : "False")
                                   : fmt::to_string(static_cast<float>(value));
}

/// False, with nothing changed, if the two disagree or a gap cannot take what `other` has there.
bool fill_from(Column& column, const Column& other) {
  const bool is_alike =
      column.has_levels() == other.has_levels() && (column.kind == Kind::Flag) == (other.kind == Kind::Flag);
  std::vector<std::size_t> gaps;
  for (std::size_t row = 0; row < column.values.size(); ++row) {
    if (is_missing(other.values[row])) continue;
    if (is_missing(column.values[row])) {
      gaps.push_back(row);
    } else if (text_at(column, row) != text_at(other, row)) {
      return false;
    }
  }
  if (gaps.empty() || !is_alike) return gaps.empty();
  if (!column.has_levels() && column.kind != other.kind) column.kind = Kind::Double;
  std::unordered_map<std::string, double> codes;
  for (const std::string& level : column.levels) codes.emplace(level, codes.size());
  for (const std::size_t row : gaps) {
    column.values[row] = other.values[row];
    if (!column.has_levels()) continue;
    const auto [entry, is_new] = codes.emplace(text_at(other, row), codes.size());
    if (is_new) column.levels.push_back(entry->first);
    column.values[row] = entry->second;
  }
  return true;
}

template <class Value>
std::vector<Value> converted(const Column& column, Value missing) {
  std::vector<Value> values;
  values.reserve(column.values.size());
  for (const double value : column.values)
    values.push_back(is_missing(value) ? missing : static_cast<Value>(value));
  return values;
}

void put_flags(const Hdf5Output& parent, const std::string& name, const std::vector<bool>& flags) {
  encoded(parent.flags(name, flags, {flags.size()}), "array");
}

/// Whole numbers and flags have no NaN, so gaps take a mask.
void put_maskable(const Hdf5Output& frame, const std::string& key, const Column& column) {
  const bool are_flags = column.kind == Kind::Flag;
  const auto put_values = [&](const Hdf5Output& parent, const std::string& name) {
    are_flags ? put_flags(parent, name, converted(column, false))
              : put_encoded(parent, name, converted<std::int64_t>(column, 0));
  };
  if (std::ranges::none_of(column.values, is_missing)) {
    put_values(frame, key);
    return;
  }
  const Hdf5Output group =
      encoded(frame.group(key), are_flags ? "nullable-boolean" : "nullable-integer", "0.1.0");
  put_values(group, "values");
  std::vector<bool> mask;
  std::ranges::transform(column.values, std::back_inserter(mask), is_missing);
  put_flags(group, "mask", mask);
}

}  // namespace

Column column_of(const Annotation& annotation) {
  return {annotation.name,
          annotation.levels.empty() ? Kind::Single : Kind::Category,
          {annotation.values.begin(), annotation.values.end()},
          annotation.levels};
}

Column select_rows(Column column, std::span<const std::int32_t> rows) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const std::int32_t row : rows) values.push_back(row < 0 ? NAN : column.values[row]);
  column.values = std::move(values);
  return column;
}

void merge_column(std::vector<Column>& columns, Column column, const std::string& owner) {
  for (const std::string& name : {column.name, owner + ":" + column.name}) {
    column.name = name;
    const auto same = std::ranges::find(columns, name, &Column::name);
    if (same == columns.end()) break;
    if (fill_from(*same, column)) return;
  }
  columns.push_back(std::move(column));
}

std::string add_key(Names& order, std::string key) {
  std::ranges::replace(key, '/', '_');
  while (key.empty() || key == "." || key == "_index" || std::ranges::count(order, key) > 0) key += '_';
  return order.emplace_back(std::move(key));
}

void put_column(const Hdf5Output& frame, Names& order, const Column& column) {
  const std::string key = add_key(order, column.name);
  if (column.kind == Kind::Single) {
    put_encoded(frame, key, converted<float>(column, NAN));
  } else if (column.kind == Kind::Double) {
    put_encoded(frame, key, column.values);
  } else if (!column.has_levels()) {
    put_maskable(frame, key, column);
  } else if (column.kind == Kind::Text && std::ranges::none_of(column.values, is_missing)) {
    Names texts;
    for (std::size_t row = 0; row < column.values.size(); ++row) texts.push_back(text_at(column, row));
    put_encoded(frame, key, texts);
  } else {
    const Hdf5Output group =
        encoded(frame.group(key), "categorical").set("ordered", column.kind == Kind::Ordered);
    if (column.kind == Kind::Text) group.set("famc-text", true);
    put_encoded(group, "codes", converted<std::int32_t>(column, -1));
    put_encoded(group, "categories", column.levels);
  }
}

}  // namespace famc
