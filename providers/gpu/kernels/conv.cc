// A convolution is a product for each group, whose rows are windows and whose depth runs over
// taps, then channels. The windows are never written out.

#include <memory>

#include "providers/gpu/kernels/geometry.h"
#include "providers/gpu/kernels/product.h"

namespace ferrite::gpu {
namespace {

// Fewer channels than a quad are read in whatever order they have.
constexpr int64_t kFewChannels = 3;

Factor ConvFilter(const NativeNode& node, int /*input*/) {
  const Geometry conv(node);
  const Dim channels = conv.w.shape[1];
  const Dim columns = conv.w.shape[0] / conv.groups;
  return {conv.w.dtype,
          conv.w.range,
          conv.groups,
          columns,
          ElementCount(conv.kernel) * channels,
          [=](const Dim& group, const Dim& column, const Dim& k) {
            return Place{conv.Weight(group * columns + column, k % channels,
                                     Unflatten(k / channels, conv.kernel))};
          }};
}

Status ClaimConv(const NativeNode& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const sdk::Window window, sdk::Window::Of(node.abi()));
  ClaimConvolution(node, ConvFilter(node, 1), absl::StrCat("conv ", window.groups), claim);
  const bool any_order = node.Input(1).shape[1].constant() * window.groups <= kFewChannels;
  claim.inputs[0] = any_order ? sdk::Strided() : sdk::PitchedChannelsLast(node.Input(0).rank());
  return OkStatus();
}

StatusOr<StepDispatches> CompileConv(const NativeNode& node) {
  const Geometry conv(node);
  const Dim channels = conv.w.shape[1];
  const Shape windows = Joined({conv.y.shape[0]}, conv.output);
  const auto place = [&](const Dim& group, const Dim& row, const Dim& k) {
    const Shape at = Unflatten(row, windows);
    return conv.Tap(at[0], group * channels + k % channels, {at.begin() + 1, at.end()},
                    Unflatten(k / channels, conv.kernel));
  };
  const Factor filter = BoundFilter(node, ConvFilter(node, 1));
  Product product{{conv.x.dtype, conv.x.range, conv.groups, ElementCount(windows), filter.depth,
                   place, conv.x.strides[1] == 1, conv.x.HasQuads(1) && channels % 4 == 0,
                   conv.x.HasRuns(1, 8) && channels % 8 == 0},
                  filter};
  product.left.zero_points = InputZeroPoint(node);
  product.right.zero_points = FilterZeroPoints(node, filter.width);
  product.bind_result = [&](DispatchWriter& out) {
    return [&, epilogue = std::make_shared<Epilogue>(out, node)](
               const Dim& group, const Dim& row, const Dim& column, const Expr& sum) {
      epilogue->Apply(row, group * filter.width + column, sum);
    };
  };
  return CompileProduct(node, product);
}

}  // namespace

constinit const Implementation kConv{"Conv", ClaimConv, ConvFilter, CompileConv};
constinit const Implementation kConvInteger{"ConvInteger", ClaimConv, ConvFilter, CompileConv, 0};

}  // namespace ferrite::gpu
