#include "runtime/cli/console.hpp"

#include <fmt/format.h>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "runtime/system/platform.hpp"

namespace famc {

namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Console {
  bool is_terminal = terminal_width().has_value() && variable("TERM") != "dumb";
  bool has_colour = is_terminal && variable("NO_COLOR").empty();
  std::size_t progress_width = 0;  ///< of the line that is showing
  Progress latest;
  Stopwatch since_latest;
  std::mutex mutex;
};

Console& console() {
  static Console state;
  return state;
}

void write_to_log(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void clear_progress() {
  if (console().progress_width == 0) return;
  write_to_log("\r" + std::string(console().progress_width, ' ') + "\r");
  console().progress_width = 0;
}

void show_progress() {
  const auto& [task, share] = console().latest;
  if (task.empty()) return;
  std::string line = task + (std::isnan(share) ? "" : fmt::format("  {:.0f}%", 100 * share));
  if (const double seconds = console().since_latest.seconds(); seconds >= 1)
    line += fmt::format("  ({:.0f} s)", seconds);
  if (!console().is_terminal) {
    write_to_log(line + "\n");
    return;
  }
  // A line that wraps could not be taken back.
  const int width = terminal_width().value_or(0);
  std::string shown = line.substr(0, width > 0 ? width - 1 : line.size());
  if (shown.size() < console().progress_width) shown.resize(console().progress_width, ' ');
  write_to_log("\r" + shown);
  console().progress_width = shown.size();
}

void tick(const std::stop_token& stop) {
  std::condition_variable_any stopped;
  std::unique_lock lock(console().mutex);
  const std::chrono::milliseconds period(console().is_terminal ? 100 : 30000);
  while (!stopped.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) show_progress();
  clear_progress();
}

}  // namespace

void print_result(std::string_view text) {
  const std::scoped_lock lock(console().mutex);
  console().latest = {};
  clear_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void print_notice(const Phrase& notice) {
  const std::string text = notice.text();
  const std::scoped_lock lock(console().mutex);
  clear_progress();
  write_to_log(text.ends_with('\n') ? text : text + '\n');
}

void print_error(std::string_view message) {
  constexpr std::string_view word = "error:";
  std::string text = Phrase(std::string(message)).text();
  if (text.substr(0, text.find('\n')).find(word) == std::string::npos) text = "error: " + text;
  if (!text.ends_with('\n')) text += '\n';
  constexpr std::string_view red = "\033[1;31merror:\033[0m";
  for (std::size_t at = text.find(word); console().has_colour && at != std::string::npos;
       at = text.find(word, at + red.size())) {
    text.replace(at, word.size(), red);
  }
  const std::scoped_lock lock(console().mutex);
  clear_progress();
  write_to_log(text);
}

void print_progress(const Progress& progress) {
  const std::scoped_lock lock(console().mutex);
  console().latest = progress;
  console().since_latest.restart();
}

ProgressLine::ProgressLine() : ticker_(tick) {}

}  // namespace famc
