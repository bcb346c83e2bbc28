// What tables hold beside their measurements: identifiers, annotations, counters and row numbers.

#include <fmt/format.h>

#include <algorithm>

#include "runtime/data/binding/bound.hpp"
#include "runtime/data/labels/nouns.hpp"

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
  return found;
}

}  // namespace

void choose_row_labels(std::vector<BoundInput>& inputs) {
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
