#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/syntax/tree.hpp"

namespace famc::language {

struct Diagnostic {
  Span span;
  std::string message;
  std::vector<std::string> hints;  ///< what would be legal, a line each; empty ones are not shown
};

/// Collects faults, so that one run reports several.
class Diagnostics {
 public:
  /// Keeps one fault for each place, as every instance of an `each` block would repeat it.
  void add(Diagnostic diagnostic);
  bool full() const;
  /// Throws a UserError with every fault, if there is one.
  void raise_if_any() const;

 private:
  std::vector<Diagnostic> faults_;
};

/// file:line
std::string place_of(Span span);

/// "did you mean 'x'?" for the candidate nearest to a misspelt name, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace famc::language
