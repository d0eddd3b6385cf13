#include "providers/cpu/native/depthwise_form.h"

#include <algorithm>
#include <array>

#include "providers/cpu/native/microkernel.h"

namespace ferrite::cpu {
namespace {

// These keep the unrolled code small, and its displacements within 32 bits.
constexpr int64_t kMaxFilterWidth = 128;
constexpr int64_t kMaxReachFloats = 1 << 28;

using LaneChannels = std::array<int64_t, kAvx512.lanes>;

// Visits each turn of each vector in order, with the output channel that each lane then sums.
template <typename Visit>
void ForEachTurn(const DepthwiseForm& form, const Visit& visit) {
  const int64_t within = form.group - 1;
  LaneChannels outputs{};
  for (int64_t channel = 0; channel < form.channels; channel += form.lanes) {
    // The last vector overlaps the one before.
    const int64_t first = std::min(channel, form.channels - form.lanes);
    for (int64_t turn = 0; turn < form.group; ++turn) {
      for (int64_t lane = 0; lane < form.lanes; ++lane) {
        outputs[lane] = first + (lane & ~within) + ((lane + turn + 1) & within);
      }
      visit(outputs);
    }
  }
}

template <typename Element>
void PackTaps(const DepthwiseForm& form, const Picture& filter, const void* source, float* packed) {
  ForEachTurn(form, [&](const LaneChannels& outputs) {
    ForEachPoint(form.window.kernel, [&](const Point& tap) {
      const Element* weights = static_cast<const Element*>(source) + Dot(tap, filter.strides);
      for (int lane = 0; lane < form.lanes; ++lane) {
        *packed++ = weights[outputs[lane] * filter.strides[0] +
                            (lane & (form.group - 1)) * filter.channel_stride];
      }
    });
  });
}

}  // namespace

StatusOr<DepthwiseForm> DepthwiseForm::Of(const Isa& isa, const abi::Node& node) {
  FERRITE_ASSIGN(const Window window, Window::Of(node));
  const View filter = ViewOf(Input(node, 1));
  const int64_t channels = filter.shape[0];
  const int64_t group = filter.shape[1];
  const int lanes = channels >= isa.lanes ? isa.lanes : kAvx2.lanes;
  if (channels != group * window.groups || lanes % group != 0 || group == channels) {
    return Unsupported("it is not depthwise");
  }
  if (channels < lanes) return Unsupported("its channels do not fill a vector");
  if (group == lanes && window.kernel[kWidthAxis] == 1) return Unsupported("a product is faster");
  const int64_t reach =
      MaxDepthwisePixels(lanes) * window.stride[kWidthAxis] + window.Span()[kWidthAxis];
  if (window.kernel[kWidthAxis] > kMaxFilterWidth ||
      std::max(reach, Volume(window.kernel)) > kMaxReachFloats / channels) {
    return Unsupported("its filter is too large");
  }
  return DepthwiseForm{window, lanes, channels, group};
}

void DepthwiseForm::Pack(DType dtype, const Picture& filter, const void* source,
                         float* packed) const {
  const auto pack = dtype == DType::kFloat32 ? PackTaps<float>
                    : dtype == DType::kInt8  ? PackTaps<int8_t>
                                             : PackTaps<uint8_t>;
  pack(*this, filter, source, packed);
}

void DepthwiseForm::Centre(const float* packed, absl::FunctionRef<int32_t(int64_t)> zero_point,
                           float* centred) const {
  std::array<float, kAvx512.lanes> zeros{};
  ForEachTurn(*this, [&](const LaneChannels& outputs) {
    for (int lane = 0; lane < lanes; ++lane) {
      zeros[lane] = static_cast<float>(zero_point(outputs[lane]));
    }
    for (int64_t left = taps(); left > 0; --left) {
      for (int lane = 0; lane < lanes; ++lane) *centred++ = *packed++ - zeros[lane];
    }
  });
}

}  // namespace ferrite::cpu
