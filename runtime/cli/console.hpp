#pragma once

// Results go to standard output; progress, notices and errors go to standard error.

#include <string>
#include <string_view>

#include "runtime/system/context.hpp"

namespace famc {

/// Throws if it cannot all be written, so that a full disk never leaves a short table and status 0.
void print_result(std::string_view text);

/// A failure to write is ignored: a closed terminal must not end a fit.
void print_notice(const Phrase& notice);

void print_error(std::string_view message);

/// Ten times a second on a terminal, where the line replaces the last one, and otherwise twice a minute.
void print_progress(const Progress& progress);

}  // namespace famc
