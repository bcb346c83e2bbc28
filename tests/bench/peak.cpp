// Prints the float32 GFLOP/s that all cores reach on fused multiply-adds alone. The benchmark compiles it
// with -march=native.

#include <omp.h>

#include <algorithm>
#include <cstdio>

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Vector __attribute__((vector_size(lanes * sizeof(float)))) = float;

constexpr int chains = 12;  // enough to hide the latency, and few enough to stay in registers
constexpr int rounds = 50'000'000;

float multiply_and_add(float seed) {
  Vector sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = Vector{} + seed + static_cast<float>(chain);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * 0.999F + 0.001F;
  }
  float total = 0;
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < lanes; ++lane) total += sum[lane];
  }
  return total;
}

}  // namespace

int main() {
  double best = 0;
  float total = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const double start = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
    total += multiply_and_add(static_cast<float>(start));
    best = std::max(best, 2e-9 * lanes * chains * rounds * omp_get_max_threads() / (omp_get_wtime() - start));
  }
  std::printf("%.0f\n", best);
  return total > 0 ? 0 : 1;
}
