#pragma once

// Results go to standard output; progress, notices and errors go to standard error.

#include <chrono>
#include <string>
#include <string_view>

#include "runtime/system/context.hpp"

namespace famc {

/// Throws if it cannot all be written, so that a full disk never leaves a short table and status 0.
void print_result(std::string_view text);

/// A failure to write is ignored: a closed terminal must not end a fit.
void print_notice(std::string_view text);

void print_error(std::string_view message);

/// Whether it is time for another `print_progress`: ten times a second on a terminal, else twice a minute.
bool progress_is_due();

/// On a terminal, the line replaces the last one and the next notice removes it.
void print_progress(const std::string& line);

}  // namespace famc
