#pragma once

// From ANTLR's parse tree to famc's own. Only compiler/syntax includes this.

#include <vector>

#include "FamParser.h"
#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/tree.hpp"

namespace famc::language {

std::vector<Statement> build_tree(famc_grammar::FamParser::LinesContext* lines, const SourceFile& file,
                                  Diagnostics& diagnostics);
Expression build_tree(famc_grammar::FamParser::ExpressionContext* expression, const SourceFile& file,
                      Diagnostics& diagnostics);

}  // namespace famc::language
