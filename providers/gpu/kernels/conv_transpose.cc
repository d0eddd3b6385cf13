// A transposed convolution gathers: output position o takes tap t from input (o + pad - t *
// dilation) / stride, where that divides. Without dilation, which taps divide depends only on the
// phase (o + pad) % stride, so each phase is a product over its own taps.

#include <memory>

#include "providers/gpu/kernels/geometry.h"
#include "providers/gpu/kernels/product.h"

namespace ferrite::gpu {
namespace {

struct Phases {
  explicit Phases(const Geometry& conv) : channels(conv.w.shape[0] / conv.groups) {
    for (size_t axis = 0; axis < conv.kernel.size(); ++axis) {
      period.push_back(conv.dilation[axis] == 1 ? conv.stride[axis] : 1);
      taps.push_back(CeilDiv(conv.kernel[axis], period[axis]));
    }
    count = ElementCount(period);
  }

  Dim Group(const Dim& matrix) const { return matrix / count; }
  Shape Phase(const Dim& matrix) const { return Unflatten(matrix % count, period); }
  Dim Channel(const Dim& matrix, const Dim& k) const {
    return Group(matrix) * channels + k % channels;
  }
  // Some phases' last taps lie beyond the filter, which clears `exists`.
  Shape Tap(const Geometry& conv, const Dim& matrix, const Dim& k, Expr& exists) const {
    Shape tap = Unflatten(k / channels, taps);
    const Shape phase = Phase(matrix);
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      tap[axis] = tap[axis] * period[axis] + phase[axis];
      exists = exists && Expr(tap[axis]) < conv.kernel[axis];
    }
    return tap;
  }

  Dim channels;
  Shape period;
  Shape taps;  // In one phase.
  Dim count;
};

Factor ConvTransposeFilter(const NativeNode& node, int /*input*/) {
  const Geometry conv(node);
  const Phases phases(conv);
  return {conv.w.dtype,
          conv.w.range,
          phases.count * conv.groups,
          conv.w.shape[1],
          ElementCount(phases.taps) * phases.channels,
          [=](const Dim& matrix, const Dim& column, const Dim& k) {
            Place place;
            place.index = conv.Weight(phases.Channel(matrix, k), column,
                                      phases.Tap(conv, matrix, k, place.exists));
            return place;
          },
          false};
}

Status ClaimConvTranspose(const NativeNode& node, ferrite_claim& claim) {
  FERRITE_ASSIGN(const sdk::Window window, sdk::Window::Of(node.abi()));
  if (window.padding != sdk::Window::Padding::kGiven)
    return Unsupported("its padding is automatic");
  const Geometry conv(node);
  const Phases phases(conv);
  // Taps beyond the filter would make its packed form larger without bound.
  if ((phases.count * ElementCount(phases.taps)).constant() >
      8 * ElementCount(conv.kernel).constant())
    return Unsupported("its strides are much larger than its filter");
  ClaimConvolution(node, ConvTransposeFilter(node, 1),
                   absl::StrCat("phases ", window.groups, " ", ToString(phases.period)), claim);
  return OkStatus();
}

StatusOr<StepDispatches> CompileConvTranspose(const NativeNode& node) {
  const Geometry conv(node);
  const Phases phases(conv);
  const size_t axes = conv.output.size();
  // Each phase has a row for every period that the output overlaps.
  Shape periods = {conv.y.shape[0]};
  for (size_t axis = 0; axis < axes; ++axis) {
    periods.push_back(
        CeilDiv(conv.output[axis] + conv.pad[axis] % phases.period[axis], phases.period[axis]));
  }
  struct Position {
    Dim image;
    Shape pixel;  // May lie just outside the output.
  };
  const auto position = [&](const Dim& matrix, const Dim& row) {
    const Shape at = Unflatten(row, periods);
    Position result{at[0], phases.Phase(matrix)};
    for (size_t axis = 0; axis < axes; ++axis) {
      const Dim& period = phases.period[axis];
      result.pixel[axis] = result.pixel[axis] + at[axis + 1] * period - conv.pad[axis] % period;
    }
    return result;
  };

  const auto place = [&](const Dim& matrix, const Dim& row, const Dim& k) {
    auto [image, pixel] = position(matrix, row);
    Expr exists = true;
    const Shape tap = phases.Tap(conv, matrix, k, exists);
    for (size_t axis = 0; axis < axes; ++axis) {
      const Dim spaced = pixel[axis] + conv.pad[axis] - tap[axis] * conv.dilation[axis];
      exists = exists && Expr(spaced % conv.stride[axis]) == 0;
      pixel[axis] = spaced / conv.stride[axis];
    }
    const Place input = conv.Input(image, phases.Channel(matrix, k), pixel, /*may_leave=*/true);
    return Place{input.index, input.exists && exists};
  };
  const Factor filter = BoundFilter(node, ConvTransposeFilter(node, 1));
  Product product{{conv.x.dtype, conv.x.range, filter.matrices, ElementCount(periods), filter.depth,
                   place, true, conv.x.HasQuads(1) && phases.channels % 4 == 0,
                   conv.x.HasRuns(1, 8) && phases.channels % 8 == 0},
                  filter};
  product.bind_result = [&](DispatchWriter& out) {
    return [&, epilogue = std::make_shared<Epilogue>(out, node)](
               const Dim& matrix, const Dim& row, const Dim& column, const Expr& sum) {
      const Position at = position(matrix, row);
      Expr inside = true;
      for (size_t axis = 0; axis < axes; ++axis)
        inside = inside && Expr(at.pixel[axis]) >= 0 && Expr(at.pixel[axis]) < conv.output[axis];
      out.If(inside, [&] {
        epilogue->Apply(conv.Row(at.image, at.pixel), phases.Group(matrix) * filter.width + column,
                        sum);
      });
    };
  };
  return CompileProduct(node, product);
}

}  // namespace

constinit const Implementation kConvTranspose{"ConvTranspose", ClaimConvTranspose,
                                              ConvTransposeFilter, CompileConvTranspose};

}  // namespace ferrite::gpu
