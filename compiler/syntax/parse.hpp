#pragma once

#include <optional>
#include <vector>

#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/tree.hpp"

namespace famc::language {

/// The statements of `file`, less those that have a fault. The tree points into `file`.
std::vector<Statement> parse_file(const SourceFile& file, Diagnostics& diagnostics);

/// The one expression that runs from the byte `begin` to the end of `file`.
std::optional<Expression> parse_expression(const SourceFile& file, std::size_t begin,
                                           Diagnostics& diagnostics);

}  // namespace famc::language
