#include <emmintrin.h>

#include <cstring>

#include "providers/cpu/transpose.h"

namespace ferrite::cpu {
namespace {

// Alternates the elements of `a` and `b`.
template <int64_t kSize>
void Zip(__m128i a, __m128i b, __m128i& lower, __m128i& upper) {
  if constexpr (kSize == 1) {
    lower = _mm_unpacklo_epi8(a, b);
    upper = _mm_unpackhi_epi8(a, b);
  } else if constexpr (kSize == 2) {
    lower = _mm_unpacklo_epi16(a, b);
    upper = _mm_unpackhi_epi16(a, b);
  } else if constexpr (kSize == 4) {
    lower = _mm_unpacklo_epi32(a, b);
    upper = _mm_unpackhi_epi32(a, b);
  } else {
    lower = _mm_unpacklo_epi64(a, b);
    upper = _mm_unpackhi_epi64(a, b);
  }
}

// Each zip of the first half of the lines with the second turns one bit of an element's line number
// into one of its place in the line. The stride and the pitch count bytes.
template <int64_t kSize>
void TransposeSquare(const std::byte* from, int64_t stride, std::byte* to, int64_t pitch) {
  constexpr int64_t kSide = 16 / kSize;
  __m128i lines[kSide], zipped[kSide];
#pragma GCC unroll 16
  for (int64_t k = 0; k < kSide; ++k) std::memcpy(&lines[k], from + k * stride, 16);
#pragma GCC unroll 4
  for (int64_t turned = 1; turned < kSide; turned *= 2) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < kSide / 2; ++k) {
      Zip<kSize>(lines[k], lines[k + kSide / 2], zipped[2 * k], zipped[2 * k + 1]);
    }
#pragma GCC unroll 16
    for (int64_t k = 0; k < kSide; ++k) lines[k] = zipped[k];
  }
#pragma GCC unroll 16
  for (int64_t k = 0; k < kSide; ++k) std::memcpy(to + k * pitch, &lines[k], 16);
}

template <int64_t kSize>
void TransposeElements(const std::byte* from, int64_t stride, std::byte* to, int64_t pitch,
                       int64_t rows, int64_t columns) {
  constexpr int64_t kSide = 16 / kSize;
  const auto source = [&](int64_t r, int64_t c) { return from + (c * stride + r) * kSize; };
  const auto target = [&](int64_t r, int64_t c) { return to + (r * pitch + c) * kSize; };
  if (rows < kSide || columns < kSide) {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t r = 0; r < rows; ++r) std::memcpy(target(r, c), source(r, c), kSize);
    }
    return;
  }
  // The last square along each side overlaps the one before it.
  const auto square = [&](int64_t r, int64_t c) {
    TransposeSquare<kSize>(source(r, c), stride * kSize, target(r, c), pitch * kSize);
  };
  for (int64_t next = 0; next < columns; next += kSide) {
    const int64_t c = next + kSide <= columns ? next : columns - kSide;
    for (int64_t r = 0; r + kSide < rows; r += kSide) square(r, c);
    square(rows - kSide, c);
  }
}

}  // namespace

void Transpose(const std::byte* from, int64_t stride, std::byte* to, int64_t pitch, int64_t rows,
               int64_t columns, int64_t element_size) {
  const auto transpose = element_size == 1   ? TransposeElements<1>
                         : element_size == 2 ? TransposeElements<2>
                         : element_size == 4 ? TransposeElements<4>
                                             : TransposeElements<8>;
  transpose(from, stride, to, pitch, rows, columns);
}

}  // namespace ferrite::cpu
