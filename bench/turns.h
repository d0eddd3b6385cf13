#pragma once

#include <chrono>
#include <iostream>
#include <thread>
#include <vector>

namespace ferrite::bench {

// Calls work(0) to work(count - 1) side by side.
template <typename Work>
void OnThreads(size_t count, const Work& work) {
  std::vector<std::jthread> helpers;
  for (size_t k = 1; k < count; ++k) helpers.emplace_back(work, k);
  work(0);
}

// Takes turns as bench/worker.py does. Each call of `work` returns how many runs it amounts to.
template <typename Work>
int TakeTurns(const Work& work) {
  std::cout << "ready" << std::endl;
  for (double seconds = 0; std::cin >> seconds;) {
    const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> elapsed{};
    double runs = 0;
    do {
      runs += work();
      elapsed = std::chrono::steady_clock::now() - start;
    } while (elapsed.count() < seconds);
    std::cout << elapsed.count() / runs << std::endl;
  }
  return 0;
}

}  // namespace ferrite::bench
