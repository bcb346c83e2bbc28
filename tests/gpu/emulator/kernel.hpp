#pragma once

// As much of CUDA C++ as famc's kernels use, for the host's compiler. It includes no library, to be quick.

#include "threads.hpp"

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __syncthreads() wait_for_block(__LINE__)
#define __syncwarp(mask) exchange(mask, 0, 0)
#define __shfl_xor_sync exchange
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __umulhi(a, b) unsigned((unsigned long)(a) * (b) >> 32)
#define fmaf __builtin_fmaf
#define sqrtf __builtin_sqrtf

// `extern float on_chip[]` becomes a pointer to an array. The driver allocates that afresh for each launch,
// so that AddressSanitizer knows its size.
#define on_chip (*shared_memory)

template <int...>
struct Positions {};

template <class... Parameters>
Call* bind_arguments(void (*kernel)(Parameters...), void** arguments) {
  const auto closure = [kernel](Parameters... values) { return [=] { kernel(values...); }; };
  using Closure = decltype(closure(Parameters()...));
  struct Bound : Call {
    explicit Bound(Closure body) : body(body) {}
    void run() const override { body(); }
    Closure body;
  };
  return [&]<int... I>(Positions<I...>) {
    return new Bound(closure(*static_cast<Parameters*>(arguments[I])...));
  }(Positions<__integer_pack(int(sizeof...(Parameters)))...>());
}
