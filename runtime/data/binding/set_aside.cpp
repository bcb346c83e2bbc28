// What tables hold beside their measurements: identifiers, annotations, counters and row numbers.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/error.hpp"
#include "runtime/data/binding/bound.hpp"
#include "runtime/data/fields.hpp"
#include "runtime/data/labels/nouns.hpp"
#include "runtime/system/wording.hpp"

namespace famc {
namespace {

/// How many of the labels the inputs without row numbers know, on the axes that the rows could lie along.
std::int64_t count_known(const BoundInput& bound, LabelList labels, const std::vector<BoundInput>& inputs) {
  std::int64_t most = 0;
  for (const BoundInput& other : inputs) {
    if (&other == &bound || std::ranges::find_first_of(other.axes, bound.axes) == other.axes.end()) continue;
    for (const Dimension& dimension : other.array.dimensions) {
      if (dimension.row_numbers.empty() && !dimension.numbered)
        most = std::max(most, match_labels(labels, dimension.labels).count);
    }
  }
  return most;
}

/// Of a matrix that is in memory.
float entry_of(const LabelledArray& matrix, std::size_t row, std::size_t column) {
  if (!matrix.sparse) return matrix.dense[(row * matrix.dimensions[1].labels.size()) + column];
  const SparseRows& sparse = *matrix.sparse;
  const auto end = sparse.columns.begin() + sparse.offsets[row + 1];
  const auto found =
      std::lower_bound(sparse.columns.begin() + sparse.offsets[row], end, static_cast<std::int32_t>(column));
  return found != end && *found == static_cast<std::int32_t>(column)
             ? sparse.values[found - sparse.columns.begin()]
             : 0;
}

bool goes_by_row_numbers(const BoundInput& bound) {
  if (!bound.is_matrix() || bound.source.empty()) return false;
  const Dimension& rows = bound.array.dimensions[0];
  return !rows.lines.empty() && !rows.numbered && names_row_numbers(rows.title) &&
         std::ranges::all_of(rows.labels, is_digits);
}

/// The row of each value in a column of distinct whole numbers; empty for any other column.
std::unordered_map<float, std::size_t> rows_by_value(const LabelledArray& table, std::size_t column) {
  std::unordered_map<float, std::size_t> rows;
  for (std::size_t row = 0; row < table.dimensions[0].labels.size(); ++row) {
    const float value = entry_of(table, row, column);
    if (value != std::round(value) || !rows.emplace(value, row).second) return {};
  }
  return rows;
}

/// The columns of one name that hold the same identifiers in both tables, but beside other row numbers.
std::vector<std::string> find_reordered(const LabelledArray& shorter, const LabelledArray& longer) {
  // Among fewer rows, counts could agree by chance.
  if (shorter.dimensions[0].labels.size() < 6) return {};
  const std::vector<std::string>& names = shorter.dimensions[1].labels;
  const std::vector<std::int32_t> places = match_labels(names, longer.dimensions[1].labels).places;
  std::vector<std::string> found;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (places[column] < 0) continue;
    const auto own = rows_by_value(shorter, column);
    const auto others = rows_by_value(longer, places[column]);
    const auto is_shared = [&](const auto& entry) { return others.contains(entry.first); };
    const auto has_moved = [&](const auto& entry) {
      return shorter.dimensions[0].labels[entry.second] !=
             longer.dimensions[0].labels[others.at(entry.first)];
    };
    if (std::ranges::all_of(own, is_shared) && std::ranges::any_of(own, has_moved))
      found.push_back(names[column]);
  }
  // So many are ranks.
  if (found.size() > 2) found.clear();
  return found;
}

void refuse_pairing_by_position(const std::vector<BoundInput>& inputs) {
  for (const BoundInput& one : inputs) {
    for (const BoundInput& other : inputs) {
      if (&one == &other || !goes_by_row_numbers(one) || !goes_by_row_numbers(other) ||
          std::ranges::find_first_of(one.axes, other.axes) == one.axes.end() ||
          one.array.dimensions[0].labels.size() > other.array.dimensions[0].labels.size()) {
        continue;
      }
      const std::vector<std::string> names = find_reordered(one.array, other.array);
      if (names.empty()) continue;
      throw UserError(
          fmt::format("{} and {} would be paired by their row numbers, but their columns {} hold the same "
                      "values in another order\n"
                      "  if that column identifies the rows, rename it 'id'; if the numbers do, give them "
                      "the heading 'id'",
                      one.title(), other.title(), in_quotes(names[0])));
    }
  }
}

/// A sample may be called `Total`, as one of total RNA is. A true total is never below the rest's sum.
bool is_total(const LabelledArray& matrix, std::size_t side, std::size_t position,
              const std::vector<std::size_t>& aside) {
  const std::vector<std::string>& labels = matrix.dimensions[side].labels;
  const std::string name = lower_case(labels[position]);
  if (!name.starts_with("total") && !name.ends_with("total") && name != "sum" && !name.starts_with("rowsum"))
    return false;
  if (labels.size() < aside.size() + 3) return false;
  const std::size_t features = std::min<std::size_t>(matrix.dimensions[1 - side].labels.size(), 1000);
  for (std::size_t feature = 0; feature < features; ++feature) {
    const auto entry = [&](std::size_t i) {
      return side == 0 ? entry_of(matrix, i, feature) : entry_of(matrix, feature, i);
    };
    double sum = 0;
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (i == position || std::isnan(entry(i)) || std::ranges::count(aside, i) > 0) continue;
      sum += entry(i);
    }
    // The margin allows for rounding.
    if (entry(position) < sum - (0.01 * (std::abs(sum) + 1))) return false;
  }
  return true;
}

std::vector<std::size_t> find_annotations(const BoundInput& bound, std::size_t side, Noun along) {
  const Dimension& dimension = bound.array.dimensions[side];
  if (dimension.item != "column" || dimension.is_picked || dimension.numbered) return {};
  // Among a sample's traits `length` is data, and among a gene's samples `patient` is.
  const bool are_samples = along == Noun::Sample || (along == Noun::Other && side == 0);
  std::vector<std::size_t> found;
  if (bound.is_observed() && are_samples) found = find_gene_annotations(dimension.labels);
  for (std::size_t i = 0; i < dimension.labels.size(); ++i) {
    const std::string& name = dimension.labels[i];
    if (!names_identifiers(name)) continue;
    if (noun_of(name) != Noun::Sample || (bound.is_observed() && !are_samples)) found.push_back(i);
  }
  for (std::size_t i = 0; i < dimension.labels.size() && bound.is_observed() && are_samples; ++i) {
    if (std::ranges::count(found, i) == 0 && is_total(bound.array, side, i, found)) found.push_back(i);
  }
  return found;
}

}  // namespace

void choose_row_labels(std::vector<BoundInput>& inputs) {
  refuse_pairing_by_position(inputs);
  std::vector<std::pair<BoundInput*, Dimension*>> open;
  std::int64_t lead_of_numbers = 0;
  for (BoundInput& bound : inputs) {
    for (Dimension& rows : bound.array.dimensions) {
      if (rows.row_numbers.empty()) continue;
      open.emplace_back(&bound, &rows);
      lead_of_numbers +=
          count_known(bound, rows.row_numbers, inputs) - count_known(bound, rows.labels, inputs);
    }
  }
  for (const auto& [bound, rows] : open) {
    if (lead_of_numbers > 0) std::swap(rows->labels, rows->row_numbers);
    bound->array.notes.push_back(
        lead_of_numbers > 0
            ? fmt::format(
                  "the rows go by the numbers in the first column, as another input's do, and not by '{}'",
                  rows->title)
            : fmt::format("the first column only numbers the rows, so they are labelled by '{}'",
                          rows->title));
  }
}

void set_aside(std::vector<BoundInput>& inputs, const Graph& graph) {
  for (BoundInput& bound : inputs) {
    bound.aside.resize(bound.axes.size());
    for (std::size_t side = 0; side < bound.axes.size() && bound.is_matrix(); ++side) {
      const std::vector<std::string>& labels = bound.array.dimensions[side].labels;
      std::vector<std::size_t> found =
          find_annotations(bound, side, noun_of(short_name(graph, bound.axes[side])));
      if (bound.is_observed()) std::ranges::copy(find_counters(labels), std::back_inserter(found));
      if (found.empty() || found.size() == labels.size()) continue;
      std::ranges::sort(found);
      bound.array.notes.push_back(say_set_aside(labels, found));
      bound.aside[side] = std::move(found);
    }
  }
}

}  // namespace famc
