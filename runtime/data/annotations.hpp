#pragma once

// What is known about each sample besides its measurements.

#include <span>
#include <string>
#include <vector>

#include "compiler/structure/structure.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

/// A column with an entry for each label of an axis, which is NaN where nothing is known.
struct Annotation {
  std::string name;
  std::vector<std::string> levels;  ///< if there are any, the values are positions among them
  std::vector<float> values;
  std::string input;  ///< the input that it comes from, if the prior of the scores reads that
};

/// In order, without NaN.
std::vector<float> distinct_values(std::vector<float> values);

/// Whether they are whole numbers that are few, or that count up from 0 or 1 as the names of clusters do.
bool look_like_codes(const std::vector<float>& values);

/// The model's label columns along the scores' axis, and its unobserved inputs with a few numbers for each.
std::vector<Annotation> model_annotations(const Model& model, const Dataset& data, const Side& scores);

/// Appends the columns that PATH[:COLUMNS] picks from a table or from `obs`, or all of them, matched to
/// `labels`, and under names not yet taken. Returns how many labels matched; none is a UserError.
std::size_t add_annotations(const std::string& source, std::span<const std::string> labels,
                            std::vector<Annotation>& annotations);

}  // namespace famc
