#pragma once

#include <cstdint>
#include <limits>

// Integer arithmetic that is defined for all operands.
namespace ferrite::saturating {

inline constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kMax = std::numeric_limits<int64_t>::max();

constexpr uint64_t Magnitude(int64_t a) {
  return a < 0 ? 0 - static_cast<uint64_t>(a) : static_cast<uint64_t>(a);
}

constexpr int64_t Add(int64_t a, int64_t b) {
  if (b > 0 && a > kMax - b) return kMax;
  if (b < 0 && a < kMin - b) return kMin;
  return a + b;
}

constexpr int64_t Subtract(int64_t a, int64_t b) {
  if (b < 0 && a > kMax + b) return kMax;
  if (b > 0 && a < kMin + b) return kMin;
  return a - b;
}

constexpr int64_t Multiply(int64_t a, int64_t b) {
  const uint64_t x = Magnitude(a);
  const uint64_t y = Magnitude(b);
  if ((x | y) >> 31 == 0 || x == 0 || y <= kMax / x) return a * b;
  return (a < 0) == (b < 0) ? kMax : kMin;
}

// Rounds down. A zero divisor gives 0.
constexpr int64_t Divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return Subtract(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// Takes the divisor's sign. A zero divisor gives 0.
constexpr int64_t Remainder(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace ferrite::saturating
