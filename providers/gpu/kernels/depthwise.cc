// A convolution with one filter for each channel. An invocation computes four channels of a few
// neighbouring pixels, which share their weights and most of their inputs.

#include <algorithm>
#include <map>

#include "providers/gpu/kernels/geometry.h"
#include "providers/gpu/kernels/tuning.h"

namespace ferrite::gpu {
namespace {

constexpr int kChannels = 4;
constexpr int kPixels = 4;
// A line of the filter is unrolled, unless it is longer than this.
constexpr int64_t kMaxUnrolledTaps = 9;

Factor DepthwiseFilter(const NativeNode& node, int /*input*/) {
  const Geometry conv(node);
  return {conv.w.dtype,
          conv.w.range,
          1,
          conv.groups,
          ElementCount(conv.kernel),
          [=](const Dim&, const Dim& channel, const Dim& k) {
            return Place{conv.Weight(channel, 0, Unflatten(k, conv.kernel))};
          }};
}

Status ClaimDepthwise(const NativeNode& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const sdk::Window window, sdk::Window::Of(node.abi()));
  const Shape filter = node.Input(1).shape;
  if (window.groups == 1 || filter[0] != window.groups || filter[1] != 1)
    return Unsupported("it is not depthwise");
  ClaimConvolution(node, DepthwiseFilter(node, 1), "depthwise", claim);
  return OkStatus();
}

// The input, with a line for each channel. Its places come from the geometry.
Factor ChannelsOf(const NativeNode& node, const Geometry& conv) {
  Factor channels{conv.x.dtype, conv.x.range,      1, conv.groups, 1, nullptr,
                  false,        conv.x.HasQuads(1)};
  channels.zero_points = InputZeroPoint(node);
  return channels;
}

// Four channels of the input. Those beyond the last hold anything.
Values LoadChannels(const FactorReader& x, const Geometry& conv, const Dim& image,
                    const Dim& channel, const Shape& pixel) {
  const auto load = [&](const Dim& at, bool quad) {
    return x.Load(0, at, conv.Input(image, at, pixel, true), quad);
  };
  if (x.factor().quads) return load(channel, true);
  Values values;
  for (int c = 0; c < kChannels; ++c)
    values.push_back(load(Min(channel + c, conv.groups - 1), false)[0]);
  return values;
}

StatusOr<StepDispatches> CompileDepthwise(const NativeNode& node) {
  const Geometry conv(node);
  const Factor channels = ChannelsOf(node, conv);
  Factor filter = BoundFilter(node, DepthwiseFilter(node, 1));
  filter.zero_points = FilterZeroPoints(node, filter.width);
  // A software driver takes seconds to compile the many guarded loads of the unrolled form.
  const bool unrolls = node.device().device_class != DeviceClass::kSoftware;
  // Sharing pays only once the device is full.
  const int64_t quads = node.Typical(ElementCount(conv.y.shape)) / kChannels;
  const int64_t spare = quads / TuningFor(node.device()).busy_invocations;
  const int64_t pixels = PowerOfTwoFor(
      std::min(spare / 2, node.Typical(conv.output.back(), kPixels)), unrolls ? kPixels : 1);
  const int64_t line = conv.kernel.back().constant();
  const int64_t unrolled = unrolls && line <= kMaxUnrolledTaps ? line : 1;
  Shape box = Joined({conv.y.shape[0]}, conv.output);
  box.back() = CeilDiv(box.back(), pixels);
  box.push_back(CeilDiv(conv.groups, kChannels));

  const int size = WorkgroupSize(node.device());
  DispatchWriter out(node.device(), {CeilDiv(ElementCount(box), size)}, size);
  const FactorReader x(out, channels);
  const FactorReader weights(out, filter);
  Epilogue epilogue(out, node);
  const Dim item = out.Group(0) * size + out.Local();
  const Shape at = Unflatten(item, box);
  const Dim& image = at.front();
  const Dim channel = at.back() * kChannels;
  Shape first(at.begin() + 1, at.end() - 1);
  first.back() = first.back() * pixels;

  const auto add_taps = [&](const Expr& round, Values& sums) {
    const Dim k = *round.AsDim() * unrolled;
    Shape corner = Unflatten(k, conv.kernel);
    for (size_t axis = 0; axis < corner.size(); ++axis) {
      corner[axis] =
          first[axis] * conv.stride[axis] + corner[axis] * conv.dilation[axis] - conv.pad[axis];
    }
    std::map<int64_t, Values> inputs;  // By their distance from the corner.
    for (int64_t tap = 0; tap < unrolled; ++tap) {
      const Values weight = weights.Block(0, channel, kChannels, k + tap, 1);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const Dim distance = conv.stride.back() * pixel + conv.dilation.back() * tap;
        Values& input = inputs[distance.constant()];
        Shape under = corner;
        under.back() = under.back() + distance;
        if (input.empty()) input = LoadChannels(x, conv, image, channel, under);
        for (int c = 0; c < kChannels; ++c)
          sums[pixel * kChannels + c] = MulAdd(input[c], weight[c], sums[pixel * kChannels + c]);
      }
    }
  };
  out.If(Expr(item) < ElementCount(box), [&] {
    const Values sums =
        out.Fold(filter.depth / unrolled, ZeroSums(filter, static_cast<int>(pixels) * kChannels),
                 [&](const Expr& round, const Values& so_far) {
                   return AddProducts(so_far, [&](Values& floats) { add_taps(round, floats); });
                 });
    out.For(pixels, [&](const Expr& offset) {
      Shape pixel = first;
      pixel.back() = pixel.back() + *offset.AsDim();
      out.If(Expr(pixel.back()) < conv.output.back(), [&] {
        for (int c = 0; c < kChannels; ++c) {
          out.If(conv.groups % kChannels == 0 || Expr(channel + c) < conv.groups, [&] {
            epilogue.Apply(conv.Row(image, pixel), channel + c, Pick(sums, offset, c, kChannels));
          });
        }
      });
    });
  });
  FERRITE_ASSIGN(Dispatch dispatch, out.Conclude(node.index_bits()));
  return StepDispatches{{std::move(dispatch)}};
}

}  // namespace

constinit const Implementation kDepthwiseConv{"Conv", ClaimDepthwise, DepthwiseFilter,
                                              CompileDepthwise};
constinit const Implementation kDepthwiseConvInteger{"ConvInteger", ClaimDepthwise, DepthwiseFilter,
                                                     CompileDepthwise, 0};

}  // namespace ferrite::gpu
