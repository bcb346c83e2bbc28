#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <utility>

namespace famc {

/// Told, on the calling thread and a few times a second, the share of a long read that is done.
/// Short reads never call it, and the last call for a file has the share 1.
using ReadProgress = std::function<void(const std::string& path, double share)>;

/// Passes on a reader's progress, but no more often than a person can follow.
class ProgressMeter {
 public:
  ProgressMeter(ReadProgress listener, std::string path)
      : listener_(std::move(listener)), path_(std::move(path)) {}

  void update(double share) {
    if (!listener_ || share >= 1 || Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(250);
    shown_ = true;
    listener_(path_, share);
  }

  void finish() {
    if (std::exchange(shown_, false)) listener_(path_, 1);
  }

 private:
  using Clock = std::chrono::steady_clock;
  ReadProgress listener_;
  std::string path_;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(500);
  bool shown_ = false;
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
