// The fastest possible decoder: it does nothing but read as many bytes as a model has.
//
// Usage: read_peak BYTES PASSES THREADS. It answers each turn with the seconds that the passes
// take.

#include <immintrin.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <vector>

#include "bench/turns.h"
#include "core/tensor/tensor.h"

namespace {

constexpr size_t kLine = 64;
constexpr size_t kMostStreams = 8;

// The compiler cannot drop what passes through this.
thread_local volatile int opaque = 0;

// Reads each cache line once, in several places side by side.
[[gnu::target("avx2")]] void Read(const char* data, size_t bytes, size_t streams) {
  // An odd number of lines keeps the streams out of each other's cache sets.
  const size_t length = ((bytes / streams / kLine - 1) | 1) * kLine;
  __m256i all = _mm256_setzero_si256();
  for (size_t offset = 0; offset < length; offset += kLine) {
    for (size_t stream = 0; stream < streams; ++stream) {
      all |= _mm256_loadu_si256(reinterpret_cast<const __m256i*>(data + stream * length + offset));
    }
  }
  opaque = _mm256_testz_si256(all, all);
}

std::chrono::duration<double> Pass(const char* data, size_t bytes, size_t threads, size_t streams) {
  const auto start = std::chrono::steady_clock::now();
  const size_t share = bytes / threads / kLine * kLine;
  ferrite::bench::OnThreads(threads, [&](size_t k) { Read(data + k * share, share, streams); });
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: read_peak BYTES PASSES THREADS\n";
    return 2;
  }
  const size_t bytes = std::strtoull(argv[1], nullptr, 10);
  const double passes = std::strtod(argv[2], nullptr);
  const size_t threads = std::strtoull(argv[3], nullptr, 10);
  const auto memory = ferrite::AllocateHost(bytes).value();
  const char* data = static_cast<char*>(std::memset(memory->data, 1, bytes));

  std::vector<std::chrono::duration<double>> best(kMostStreams, std::chrono::hours(1));
  for (int round = 0; round < 5; ++round) {
    for (size_t k = 0; k < best.size(); ++k)
      best[k] = std::min(best[k], Pass(data, bytes, threads, k + 1));
  }
  const size_t streams = std::ranges::min_element(best) - best.begin() + 1;
  return ferrite::bench::TakeTurns([&] {
    Pass(data, bytes, threads, streams);
    return 1 / passes;
  });
}
