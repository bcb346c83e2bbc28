#pragma once

// What an emulated kernel and the emulated driver share.

struct Coordinate {
  unsigned x;
};

/// A kernel with copies of its arguments.
struct Call {
  virtual ~Call() = default;
  virtual void run() const = 0;
};

inline constexpr unsigned most_shared_bytes = 227 * 1024;

extern "C" {
extern Coordinate threadIdx;
extern Coordinate blockIdx;
/// `place` tells one barrier from another.
void wait_for_block(int place);
/// Waits for the threads in `mask`, and returns the value of the thread `partner` lanes away, by exclusive
/// or.
float exchange(unsigned mask, float value, int partner);
}
