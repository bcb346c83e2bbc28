// The threads of a block are fibres. Each runs alone until it must wait, and each half-warp runs on to the
// next barrier before another starts, so a missing barrier shows in one of the two directions.

#include "tests/gpu/emulator/grid.hpp"

#include <pmmintrin.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

extern "C" {
Coordinate threadIdx;
Coordinate blockIdx;
float* shared_memory;
void switch_stack(void** from, void* to);
}

// swapcontext would make a system call at each of millions of switches.
asm(R"(
  .pushsection .text
  .globl switch_stack
  .hidden switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace {

constexpr unsigned lanes = 16;
constexpr std::size_t stack_words = 32768 + 40;  // stacks a power of two apart would share sets of the cache
// Where a thread waits, unless that is the line of a barrier.
constexpr int finished = -1;
constexpr int at_exchange = -2;

struct Fibre {
  std::unique_ptr<std::array<void*, stack_words>> stack;
  void* top = nullptr;
  int place = 0;
  int partner = 0;
  float offered = 0;
  float received = 0;
};

std::array<Fibre, 1024> fibres;
void* scheduler = nullptr;
const Call* current_call = nullptr;

void insist(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulator: %s\n", rule);
  std::abort();
}

void wait_at(int place) {
  fibres[threadIdx.x].place = place;
  switch_stack(&fibres[threadIdx.x].top, scheduler);
}

void thread_main() {
  current_call->run();
  wait_at(finished);
}

void start(Fibre& fibre) {
  if (!fibre.stack) fibre.stack = std::make_unique_for_overwrite<std::array<void*, stack_words>>();
  // Six registers and an address, which leave the stack aligned as after a call.
  (*fibre.stack)[stack_words - 2] = reinterpret_cast<void*>(thread_main);
  (*fibre.stack)[stack_words - 1] = nullptr;
  fibre.top = static_cast<void*>(&(*fibre.stack)[stack_words - 8]);
}

unsigned nth(unsigned i, unsigned count, bool backwards) { return backwards ? count - 1 - i : i; }

/// Returns where the threads from `first` have all stopped.
int run_half_warp(unsigned first, bool backwards) {
  while (true) {
    for (unsigned i = 0; i < lanes; ++i) {
      threadIdx.x = first + nth(i, lanes, backwards);
      switch_stack(&scheduler, fibres[threadIdx.x].top);
    }
    const int place = fibres[first].place;
    for (unsigned i = first; i < first + lanes; ++i)
      insist(fibres[i].place == place, "the lanes of a half-warp wait at different places");
    if (place != at_exchange) return place;
    for (unsigned i = first; i < first + lanes; ++i)
      fibres[i].received = fibres[i ^ fibres[i].partner].offered;
  }
}

void run_block(unsigned threads, bool backwards) {
  for (unsigned i = 0; i < threads; ++i) start(fibres[i]);
  const unsigned halves = threads / lanes;
  for (int place = 0; place != finished;) {
    for (unsigned i = 0; i < halves; ++i) {
      const int reached = run_half_warp(nth(i, halves, backwards) * lanes, backwards);
      insist(i == 0 || reached == place, "the threads of a block wait at different barriers");
      place = reached;
    }
  }
}

}  // namespace

void wait_for_block(int place) { wait_at(place); }

float exchange(unsigned mask, float value, int partner) {
  insist(mask == (threadIdx.x % 32 < lanes ? 0x0000FFFFU : 0xFFFF0000U) && partner < static_cast<int>(lanes),
         "a shuffle does not keep to the caller's half-warp");
  Fibre& fibre = fibres[threadIdx.x];
  fibre.offered = value;
  fibre.partner = partner;
  wait_at(at_exchange);
  return fibre.received;
}

void run_grid(const Call& call, unsigned blocks, unsigned threads, unsigned shared_bytes, bool backwards) {
  insist(threads % lanes == 0, "a block ends in part of a half-warp");
  const unsigned rounding = _mm_getcsr();
  _mm_setcsr(rounding | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  current_call = &call;
  for (unsigned i = 0; i < blocks; ++i) {
    std::vector<float> shared(shared_bytes / sizeof(float), NAN);
    shared_memory = shared.data();
    blockIdx.x = nth(i, blocks, backwards);
    run_block(threads, backwards);
  }
  _mm_setcsr(rounding);
}
