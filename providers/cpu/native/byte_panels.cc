#include "providers/cpu/native/byte_panels.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>

namespace ferrite::cpu {
namespace {

// Writes `count` weights, less `offset`, as words that are `word_step` bytes apart. Returns
// their sum.
template <typename Byte>
uint32_t PackChannels(const Byte* source, int64_t step, int64_t count, int32_t offset, char* words,
                      int64_t word_step) {
  uint32_t sum = 0;
  const auto next = [&](int place) {
    const int32_t weight = *source - offset;
    source += step;
    sum += weight;
    return static_cast<uint32_t>(weight & 0xFF) << (8 * place);
  };
  for (; count >= kWordBytes; count -= kWordBytes, words += word_step) {
    uint32_t word = next(0);
    word |= next(1);
    word |= next(2);
    word |= next(3);
    std::memcpy(words, &word, sizeof(word));
  }
  for (int64_t c = 0; c < count; ++c) words[c] = static_cast<char>(next(0));
  return sum;
}

// Of kDepthUnroll rows of a panel. 255 times the positive weights of a sum must fit in 16 bits, and
// so must 255 times the negative ones.
Grade GradeOf(const char* rows, int64_t row_bytes) {
  constexpr int kPairsAtOnce = 32;  // A fixed count lets the compiler use vectors.
  constexpr int16_t kMost = 128;
  const auto positive = [](int16_t weight) { return std::max<int16_t>(weight, 0); };
  int16_t pairs = 0;
  int16_t quads = 0;
  for (int step = 0; step < kDepthUnroll; step += 2) {
    for (int64_t first = 0; first < row_bytes; first += 2 * kPairsAtOnce) {
      int16_t even[kPairsAtOnce];
      int16_t odd[kPairsAtOnce];
      std::memcpy(even, rows + step * row_bytes + first, sizeof(even));
      std::memcpy(odd, rows + (step + 1) * row_bytes + first, sizeof(odd));
      for (int k = 0; k < kPairsAtOnce; ++k) {
        const auto weigh = [&](int16_t pair) {
          const auto low = static_cast<int16_t>(static_cast<int16_t>(pair << 8) >> 8);
          const auto high = static_cast<int16_t>(pair >> 8);
          const auto up = static_cast<int16_t>(positive(low) + positive(high));
          return std::pair(up, static_cast<int16_t>(up - low - high));
        };
        const auto [up, down] = weigh(even[k]);
        const auto [next_up, next_down] = weigh(odd[k]);
        pairs = std::max(pairs, std::max(std::max(up, down), std::max(next_up, next_down)));
        quads = std::max(quads, std::max(static_cast<int16_t>(up + next_up),
                                         static_cast<int16_t>(down + next_down)));
      }
    }
  }
  return quads <= kMost ? Grade::kQuads : pairs <= kMost ? Grade::kPairs : Grade::kSingles;
}

}  // namespace

BytePanels::BytePanels(int width, const Window& window, const Picture& filter)
    : width_(width),
      groups_(window.groups),
      columns_(filter.extent[0] / window.groups),
      kernel_(window.kernel),
      filter_(filter) {}

void BytePanels::Pack(const Threads& threads, DType dtype, const void* source, void* packed) const {
  auto* const target = static_cast<char*>(packed);
  dtype == DType::kInt8 ? PackBytes(threads, static_cast<const int8_t*>(source), target)
                        : PackBytes(threads, static_cast<const uint8_t*>(source), target);
}

template <typename Byte>
void BytePanels::PackBytes(const Threads& threads, const Byte* source, char* packed) const {
  // The offsets match the usual zero points, of a whole and of a reduced range.
  int32_t offset = 0;
  if constexpr (std::is_unsigned_v<Byte>) {
    Byte most = 0;
    ForEachPoint(filter_.extent, [&](const Point& point) {
      const Byte* first = source + Dot(point, filter_.strides);
      for (int64_t c = 0; c < filter_.channels; ++c) {
        most = std::max(most, first[c * filter_.channel_stride]);
      }
    });
    offset = most < 128 ? 64 : 128;
  }

  std::memset(packed, 0, sizeof(Header));
  new (packed) Header{offset};
  std::memset(packed + GradesOffset(), 0, bytes() - GradesOffset());
  const int64_t panels = DivideUp(columns_, width_);
  const int64_t row_bytes = width_ * kWordBytes;
  threads.ForEach(groups_ * panels, [&](int64_t task, int) {
    char* const panel = packed + sizeof(Header) + task * depth() * row_bytes;
    auto* const sums = reinterpret_cast<uint32_t*>(packed + SumsOffset()) + task * width_;
    std::memset(panel, 0, depth() * row_bytes);
    std::fill_n(sums, width_, 0);
    const int64_t first = task % panels * width_;
    for (int64_t j = 0; j < std::min<int64_t>(width_, columns_ - first); ++j) {
      const Byte* column = source + (task / panels * columns_ + first + j) * filter_.strides[0];
      char* words = panel + j * kWordBytes;
      ForEachPoint(kernel_, [&](const Point& tap) {
        sums[j] += PackChannels(column + Dot(tap, filter_.strides), filter_.channel_stride,
                                filter_.channels, offset, words, row_bytes);
        words += channel_words() * row_bytes;
      });
    }
    Grade* const grades = reinterpret_cast<Grade*>(packed + GradesOffset()) + task * panel_grades();
    for (int64_t k = 0; k < panel_grades(); ++k) {
      grades[k] = GradeOf(panel + k * kDepthUnroll * row_bytes, row_bytes);
    }
  });
}

}  // namespace ferrite::cpu
