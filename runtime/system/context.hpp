#pragma once
// What a call into the library may use, and whom it tells how it is getting on. Each public function makes
// its context the current one of the calling thread, so calls on different threads share nothing.

#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "compiler/error.hpp"
#include "runtime/system/platform.hpp"

namespace famc {

struct Progress {
  std::string task;    ///< as in "reading cells.h5ad"
  double share = NAN;  ///< of the task that is done, if that is known
};

/// Any of the functions may be empty. They may be called from any thread, but from one at a time.
struct Context {
  int threads = 0;                                 ///< 0 for all the cores available. It changes no result
  std::optional<std::int64_t> memory;              ///< the most bytes to hold
  std::int64_t held_by_others = resident_bytes();  ///< of this process, which `memory` does not count
  std::filesystem::path
      scratch;             ///< for data that do not fit in memory. Default: `TMPDIR`, or the output's folder
  bool has_ranks = false;  ///< the other ranks that `team::join` found make the same call
  std::function<void(const Progress&)> progress;
  std::function<void(const Phrase&)> notice;
  std::function<bool()> is_cancelled;  ///< a fit then stops at its next step, and can be resumed
};

/// While one exists, it is the calling thread's context.
class InContext {
 public:
  explicit InContext(Context context);
  ~InContext();
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  Context context_;
  const Context* outer_;
  int outer_threads_;
};

const Context& context();
/// The current context with one change.
template <class Field, class Value>
Context context_with(Field Context::* field, Value value) {
  Context changed = context();
  changed.*field = std::move(value);
  return changed;
}

/// Tells the user, unless `text` is empty or another rank leads.
void notify(const std::string& text);
void report_progress(const Progress& progress);

struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("interrupted") {}
};

inline void throw_if_cancelled() {
  if (context().is_cancelled && context().is_cancelled()) throw Cancelled();
}

class Stopwatch {
 public:
  /// Adds its time to `total`, if there is one, when it ends.
  explicit Stopwatch(double* total = nullptr) : total_(total) {}
  ~Stopwatch() {
    if (total_ != nullptr) *total_ += seconds();
  }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  double* total_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace famc
