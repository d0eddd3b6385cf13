#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/kernel/kernel.h"

// Decides whether a launch is worth sharing between threads, and how.
namespace ferrite::cpu {

// Roughly how many instructions one point of a kernel runs.
class WorkEstimate {
 public:
  explicit WorkEstimate(const kernel::Kernel& kernel);

  double PerPoint(const int64_t* parameters) const;

 private:
  // `factor` times some of the launch's parameters.
  struct Product {
    double factor = 1;
    std::vector<int> parameters;
  };

  static Product Guess(const kernel::Kernel& kernel, kernel::ValueIndex value, int depth);

  std::vector<Product> terms_;
};

// A grid cut into boxes: single positions on the axes before `axis`, and runs of `chunk` along it.
class GridSplit {
 public:
  // No axis of `grid` is empty, and it outlives the split.
  GridSplit(std::span<const int64_t> grid, double work_per_point, int threads);

  int64_t count() const { return count_; }
  void Box(int64_t piece, int64_t* begin, int64_t* end) const;

 private:
  std::span<const int64_t> grid_;
  size_t axis_ = 0;
  int64_t chunk_ = 0;
  int64_t chunks_ = 1;
  int64_t count_ = 1;
};

}  // namespace ferrite::cpu
