#pragma once

// What kind of values an input holds, for a model that asks with `holds_counts` and its like.

#include <string>
#include <vector>

#include "runtime/data/problem.hpp"

namespace famc {

struct JudgedKind {
  std::string input;
  std::string kind;
  std::string reason;
};

/// Each kind that the model asks for and that no setting gives.
std::vector<JudgedKind> judge_kinds(const Problem& problem);

/// Among intensities, a zero stands for a value that was not detected.
bool zero_is_missing(const Model& model, const Input& input);

/// Tells the user what was judged, and what the model made of it.
void note_kinds(const std::vector<JudgedKind>& kinds, Problem& problem);

}  // namespace famc
