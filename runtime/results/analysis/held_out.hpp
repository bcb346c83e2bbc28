#pragma once

// Taking entries out of a data set, to judge a fit by.

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/data/dataset.hpp"

namespace famc {

/// Inputs with the same labels list the same entries in the same order, whatever the order of their files.
struct HiddenEntries {
  std::map<Axis, std::vector<std::int32_t>> places;  ///< of each entry, along each of the input's axes
  std::vector<float> values;                         ///< NaN where the entry was missing anyway
};

/// By the index of the input.
using HeldOut = std::map<int, HiddenEntries>;

/// The observed inputs that `node` reads entry by entry over `axes`, as opposed to through a reduction.
std::vector<int> inputs_read_entrywise(const Model& model, Node node, const Axes& axes);

/// Turns a share of each observed input's entries into holes and removes their values. Which ones depends on
/// the labels and the seed alone. The default is a tenth, or half a million where that is fewer.
HeldOut hold_out(const Model& model, Dataset& data, std::optional<double> share, std::uint64_t seed);

}  // namespace famc
