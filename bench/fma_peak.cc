// The fastest possible contestant of a race: it does nothing but float32 multiply-adds in
// registers.
//
// Usage: fma_peak OPERATIONS THREADS. It takes turns as bench/worker.py does, and answers with the
// seconds that OPERATIONS floating-point operations take.

#include <asmjit/core.h>
#include <immintrin.h>

#include <atomic>
#include <cstdlib>
#include <iostream>

#include "bench/turns.h"

namespace {

// Enough independent sums to hide the latency of two FMA units.
constexpr int kChains = 12;
constexpr int kRounds = 1 << 24;

// The compiler can neither know nor drop what passes through this.
thread_local volatile float opaque = 0.5f;

// Each of these returns the number of floating-point operations that it did.

[[gnu::target("avx2,fma")]] double BurnAvx2() {
  const __m256 half = _mm256_set1_ps(opaque);
  __m256 sums[kChains];
  for (__m256& sum : sums) sum = _mm256_set1_ps(opaque);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (__m256& sum : sums) sum = _mm256_fmadd_ps(half, half, sum);
  }
  for (const __m256& sum : sums) opaque = _mm256_cvtss_f32(sum) > 0 ? 0.5f : 0.25f;
  return 2.0 * 8 * kChains * kRounds;
}

[[gnu::target("avx512f")]] double BurnAvx512() {
  const __m512 half = _mm512_set1_ps(opaque);
  __m512 sums[kChains];
  for (__m512& sum : sums) sum = _mm512_set1_ps(opaque);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (__m512& sum : sums) sum = _mm512_fmadd_ps(half, half, sum);
  }
  for (const __m512& sum : sums) opaque = _mm512_cvtss_f32(sum) > 0 ? 0.5f : 0.25f;
  return 2.0 * 16 * kChains * kRounds;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: fma_peak OPERATIONS THREADS\n";
    return 2;
  }
  const asmjit::CpuFeatures::X86& features = asmjit::CpuInfo::host().features().x86();
  if (!features.hasAVX2() || !features.hasFMA()) {
    std::cout << "the processor lacks AVX2 or FMA" << std::endl;
    return 1;
  }
  const auto burn = features.hasAVX512_F() ? BurnAvx512 : BurnAvx2;
  const double operations = std::strtod(argv[1], nullptr);
  const size_t threads = std::strtoull(argv[2], nullptr, 10);
  return ferrite::bench::TakeTurns([&] {
    std::atomic<double> done = 0;
    ferrite::bench::OnThreads(threads, [&](size_t) { done += burn(); });
    return done / operations;
  });
}
