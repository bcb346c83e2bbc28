#pragma once

#include "runtime/system/context.hpp"

namespace famc {

/// Passes on a reader's progress, but no more often than a person can follow, and not for a short read.
class ProgressMeter {
 public:
  explicit ProgressMeter(const std::string& path) : task_("reading " + path) {}

  void update(double share) {
    if (watch_.seconds() < 0.25) return;
    watch_.restart();
    report_progress({task_, share});
  }

 private:
  std::string task_;
  Stopwatch watch_;
};

/// The part of a whole read that one array makes up.
struct ProgressSpan {
  ProgressMeter* meter = nullptr;
  double from = 0;
  double to = 1;

  void update(double share) const {
    if (meter != nullptr) meter->update(from + ((to - from) * share));
  }
};

}  // namespace famc
