#pragma once

// Which of the model's inputs each `--data NAME=...` means.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/model/elaborate.hpp"
#include "runtime/data/problem.hpp"

namespace famc {

struct Binding {
  std::string input;              ///< as in `drugs.y`
  std::string name;               ///< what the user calls it, as in `drugs`
  std::string source;             ///< PATH[:SELECTOR]
  std::optional<bool> transpose;  ///< false for `--transpose NAME=no`
};

struct ResolvedNames {
  std::vector<Binding> bindings;
  std::map<std::string, std::vector<std::string>> instances;
};

ResolvedNames resolve_names(const Outline& outline, const Inputs& options);

/// The full names of the data that nothing is bound to.
std::vector<std::string> unbound_inputs(const Outline& outline, const ResolvedNames& names);

}  // namespace famc
