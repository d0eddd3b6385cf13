#include "providers/cpu/native/byte_panels.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <type_traits>

namespace ferrite::cpu {
namespace {

struct Tally {
  uint32_t sum = 0;
  int32_t widest = 0;
};

// Writes `count` weights, less `offset`, as words that are `word_step` bytes apart.
template <typename Byte>
Tally PackChannels(const Byte* source, int64_t step, int64_t count, int32_t offset, char* words,
                   int64_t word_step) {
  uint32_t sum = 0;
  int32_t widest = 0;
  const auto next = [&](int place) {
    const int32_t weight = *source - offset;
    source += step;
    sum += weight;
    widest = std::max(widest, std::abs(weight));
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
  return {sum, widest};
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

  std::atomic<bool> narrow = true;
  const int64_t panels = DivideUp(columns_, width_);
  const int64_t row_bytes = width_ * kWordBytes;
  threads.ForEach(groups_ * panels, [&](int64_t task, int) {
    char* const panel = packed + sizeof(Header) + task * depth() * row_bytes;
    auto* const sums = reinterpret_cast<uint32_t*>(packed + SumsOffset()) + task * width_;
    std::memset(panel, 0, depth() * row_bytes);
    std::fill_n(sums, width_, 0);
    const int64_t first = task % panels * width_;
    int32_t widest = 0;
    for (int64_t j = 0; j < std::min<int64_t>(width_, columns_ - first); ++j) {
      const Byte* column = source + (task / panels * columns_ + first + j) * filter_.strides[0];
      char* words = panel + j * kWordBytes;
      ForEachPoint(kernel_, [&](const Point& tap) {
        const Tally tally = PackChannels(column + Dot(tap, filter_.strides), filter_.channel_stride,
                                         filter_.channels, offset, words, row_bytes);
        sums[j] += tally.sum;
        widest = std::max(widest, tally.widest);
        words += channel_words() * row_bytes;
      });
    }
    if (widest > 64) narrow = false;
  });
  std::memset(packed, 0, sizeof(Header));
  new (packed) Header{offset, narrow};
}

}  // namespace ferrite::cpu
