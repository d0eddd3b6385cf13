#pragma once

#include <cstdint>

#include "core/tensor/dtype.h"
#include "providers/cpu/native/gemm.h"
#include "providers/cpu/native/window.h"

// The packed form of 8-bit weights. Four signed bytes of neighbouring channels make a word, and
// the words lie as a float filter's elements do. A header comes first. Each column's sum follows,
// and then the grades of each panel.
namespace ferrite::cpu {

inline constexpr int64_t kWordBytes = 4;

class BytePanels {
 public:
  struct alignas(kCacheLine) Header {
    int32_t offset;  // What was taken from each weight to make it a signed byte.
  };

  BytePanels(int width, const Window& window, const Picture& filter);

  int64_t groups() const { return groups_; }
  // These three are of one group.
  int64_t columns() const { return columns_; }
  int64_t channel_words() const { return DivideUp(filter_.channels, kWordBytes); }
  int64_t depth() const { return Volume(kernel_) * channel_words(); }
  // Of all groups, each rounded up to whole panels.
  int64_t packed_columns() const { return groups_ * RoundUp(columns_, width_); }
  int64_t panel_grades() const { return depth() / kDepthUnroll; }
  int64_t bytes() const {
    return RoundUp(GradesOffset() + packed_columns() / width_ * panel_grades(), kCacheLine);
  }

  void Pack(const Threads& threads, DType dtype, const void* source, void* packed) const;

  static const Header& HeaderOf(const void* packed) { return *static_cast<const Header*>(packed); }
  Panels PanelsOf(const void* packed) const {
    return {reinterpret_cast<const float*>(&HeaderOf(packed) + 1), depth() * width_,
            static_cast<const Grade*>(packed) + GradesOffset(), panel_grades()};
  }
  const int32_t* SumsOf(const void* packed) const {
    return reinterpret_cast<const int32_t*>(static_cast<const char*>(packed) + SumsOffset());
  }

 private:
  int64_t SumsOffset() const {
    return int64_t{sizeof(Header)} + packed_columns() * depth() * kWordBytes;
  }
  int64_t GradesOffset() const { return SumsOffset() + packed_columns() * kWordBytes; }
  template <typename Byte>
  void PackBytes(const Threads& threads, const Byte* source, char* packed) const;

  int width_;
  int64_t groups_;
  int64_t columns_;
  Point kernel_;
  Picture filter_;
};

}  // namespace ferrite::cpu
