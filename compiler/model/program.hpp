#pragma once

// A model's files, parsed, with every def and distribution indexed by name.

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/model/elaborate.hpp"
#include "compiler/syntax/tree.hpp"

namespace famc::language {

/// Starts the key of a file that is built into famc, so that no path of a user's can take its place.
inline constexpr std::string_view builtin_prefix = "builtin:";

/// Each is a `def` or a `distribution`.
using Definitions = std::map<std::string, const Statement*>;

struct ParsedFile {
  SourceFile file;
  std::vector<Statement> tree;
};

struct Program {
  std::vector<std::shared_ptr<const ParsedFile>> files;  ///< the model's own is the first
  Definitions library;
  Definitions own;  ///< of the model and its imports; they hide the library's, except from the library
};

/// Also checks that every statement stands where its kind may.
Program parse_program(const Sources& sources);

/// The key of the file that `statement` imports.
std::string import_path(const Statement& statement);

/// The supports over an axis, in the order of `Shape::Kind`.
inline constexpr std::array<std::string_view, 3> shape_names = {"simplex", "increasing", "correlation"};

std::optional<Support> support_named(std::string_view name);
std::string_view name_of(Support support);

/// A distribution's `log_density`, `mean` or `draw`, or null.
const Statement* find_property(const Statement& distribution, std::string_view name);

}  // namespace famc::language
