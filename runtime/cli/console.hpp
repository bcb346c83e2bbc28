#pragma once

// Results go to standard output; progress, notices and errors go to standard error.

#include <string>
#include <string_view>
#include <thread>

#include "runtime/system/context.hpp"

namespace famc {

/// Throws if it cannot all be written, so that a full disk never leaves a short table and status 0.
void print_result(std::string_view text);

/// A failure to write is ignored: a closed terminal must not end a fit.
void print_notice(const Phrase& notice);

void print_error(std::string_view message);

/// What the `ProgressLine` shows from now on, until a result is printed.
void print_progress(const Progress& progress);

/// While one exists, the latest progress is shown ten times a second on a terminal, where the line replaces
/// the last one, and otherwise twice a minute. A task that reports nothing new is shown with its time so far.
class ProgressLine {
 public:
  ProgressLine();

 private:
  std::jthread ticker_;
};

}  // namespace famc
