#pragma once

#include <chrono>
#include <iostream>

namespace ferrite::bench {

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
