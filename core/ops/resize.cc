// Resize. Each axis maps output positions to input coordinates by itself.

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

enum ResizeInput { kResized, kRoi, kScales, kSizes };
enum class Mode { kNearest, kLinear, kCubic };
enum class Mapping {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kCrop,
  kTfNearest
};
enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil };
enum class Aspect { kStretch, kNotLarger, kNotSmaller };

struct ResizedAxis {
  int axis = 0;
  int entry = 0;  // Its place in the lists of scales, sizes and crops.
  Dim input;
  Dim output;
  // The scale, as a ratio so that coordinates which are whole or half come out exactly.
  Dim numerator = 1;
  Dim denominator = 1;
  // Set on an axis too long for float32 to tell which position is nearest: the type that can.
  std::optional<Type> whole_type;
};

// Takes the simplest ratio that rounds to `scale`, which is what the model's author meant.
Status SetScale(ResizedAxis& axis, double scale) {
  constexpr int64_t kLargestSimpleDenominator = 1024;
  constexpr double kLimit = 1 << 20;
  if (!(scale >= 1 / kLimit && scale <= kLimit))
    return Invalid("scale ", scale, " is out of range");
  int64_t denominator = 1;
  auto numerator = [&] { return std::round(scale * static_cast<double>(denominator)); };
  while (static_cast<float>(numerator() / static_cast<double>(denominator)) !=
         static_cast<float>(scale)) {
    denominator = denominator < kLargestSimpleDenominator ? denominator + 1 : denominator * 2;
    if (denominator > ShapeContext::kMaxSymbol / 2) break;
  }
  axis.numerator = static_cast<int64_t>(numerator());
  axis.denominator = denominator;
  axis.output = axis.input * axis.numerator / denominator;
  return OkStatus();
}

Status SetSizes(Lowering& op, std::vector<ResizedAxis>& axes, const std::vector<Dim>& sizes) {
  ShapeContext& shapes = op.shapes();
  FERRITE_ASSIGN(Aspect aspect, ReadChoice<Aspect>(op, "keep_aspect_ratio_policy",
                                                   {"stretch", "not_larger", "not_smaller"}));
  for (ResizedAxis& axis : axes) {
    axis.output = sizes[axis.entry];
    if (shapes.Less(axis.output, 0))
      return Invalid("sizes ", shapes.Describe(sizes), " are negative");
    axis.numerator = axis.output;
    axis.denominator = axis.input;
    int64_t factor = shapes.Sample(axis.output / axis.input);
    if (factor > 0 && axis.output == axis.input * factor) {
      axis.numerator = factor;
      axis.denominator = 1;
    }
  }
  if (aspect == Aspect::kStretch || axes.empty()) return OkStatus();
  auto scales_less = [&](const ResizedAxis& a, const ResizedAxis& b) {
    return shapes.Less(a.numerator * b.denominator, b.numerator * a.denominator);
  };
  ResizedAxis chosen = aspect == Aspect::kNotLarger ? std::ranges::min(axes, scales_less)
                                                    : std::ranges::max(axes, scales_less);
  for (ResizedAxis& axis : axes) {
    axis.numerator = chosen.numerator;
    axis.denominator = chosen.denominator;
    axis.output = (axis.input * axis.numerator * 2 + axis.denominator) / (axis.denominator * 2);
  }
  return OkStatus();
}

// Exporters write an empty tensor for an input that they omit.
bool IsGiven(const OpContext& op, int input) {
  return op.HasInput(input) && !op.shapes().Equal(ElementCount(op.InputType(input).shape), 0);
}

StatusOr<std::vector<ResizedAxis>> ReadResizedAxes(Lowering& op) {
  const Shape& shape = op.InputType(kResized).shape;
  int rank = static_cast<int>(shape.size());
  FERRITE_ASSIGN(std::vector<int> numbers, NormaliseAxes(op.attributes().Ints("axes"), rank));
  if (numbers.empty()) numbers = AxisRange(0, rank);
  std::vector<ResizedAxis> axes;
  for (int number : numbers) axes.push_back({number, static_cast<int>(axes.size()), shape[number]});

  if (IsGiven(op, kScales) == IsGiven(op, kSizes)) {
    return Invalid("exactly one of scales and sizes is needed");
  }
  if (IsGiven(op, kSizes)) {
    FERRITE_TRY(RequireShape(op, kSizes, "sizes", {std::ssize(axes)}));
    FERRITE_ASSIGN(std::vector<Dim> sizes, op.InputDims(kSizes));
    FERRITE_TRY(SetSizes(op, axes, sizes));
  } else {
    FERRITE_TRY(RequireShape(op, kScales, "scales", {std::ssize(axes)}));
    FERRITE_ASSIGN(std::vector<double> scales, op.InputDoubles(kScales));
    for (ResizedAxis& axis : axes) FERRITE_TRY(SetScale(axis, scales[axis.entry]));
  }
  return axes;
}

// Where the output's positions lie in the input.
struct Sampler {
  Mapping mapping = Mapping::kHalfPixel;
  Type type = Type::kF32;  // Of coordinates.
  Operand roi;
  std::vector<ResizedAxis> axes;

  Expr Real(const Expr& x) const { return Convert(x, type); }

  Expr Coordinate(const ResizedAxis& axis, Body& body, const Expr& position) const {
    Expr x = Real(position), last = Real(axis.input - 1), gaps = Real(Max(axis.output - 1, 1));
    auto unscaled = [&](const Expr& length) {
      return length * Real(axis.denominator) / Real(axis.numerator);
    };
    Expr centred = unscaled(x + 0.5) - 0.5;
    Expr is_single = Expr(axis.output) == 1;
    switch (mapping) {
      case Mapping::kHalfPixel:
        return centred;
      case Mapping::kSymmetric:
        return centred + (Real(axis.input) - unscaled(Real(axis.output))) * 0.5;
      case Mapping::kPytorch:
        return Select(is_single, 0, centred);
      case Mapping::kAlignCorners:
        return x * last / gaps;
      case Mapping::kAsymmetric:
        return unscaled(x);
      case Mapping::kTfNearest:  // Only opset 11 has it.
        return unscaled(x + 0.5);
      case Mapping::kCrop:
        break;
    }
    Expr begin = Real(roi[Index(body, {axis.entry})]);
    Expr end = Real(roi[Index(body, {roi.size(0) / 2 + axis.entry})]);
    return Select(is_single, (begin + end) * 0.5 * last,
                  begin * last + x * (end - begin) * last / gaps);
  }
  Expr Coordinate(const ResizedAxis& axis, const Index& i) const {
    return Coordinate(axis, i.body(), i[axis.axis]);
  }
};

// The input position nearest to the whole-numbered coordinate `x`.
Expr Inside(const ResizedAxis& axis, const Expr& x) {
  return Min(Max(Convert(x, Type::kIndex), 0), axis.input - 1);
}

// A whole-numbered enlargement in some modes just repeats each element.
bool Repeats(Mapping mapping, Rounding rounding, const ResizedAxis& axis) {
  if (!(axis.denominator == 1) || !axis.numerator.is_constant()) return false;
  if (mapping == Mapping::kAsymmetric || mapping == Mapping::kTfNearest) {
    return rounding == Rounding::kFloor;
  }
  return (rounding == Rounding::kHalfDown || rounding == Rounding::kHalfUp) &&
         mapping != Mapping::kAlignCorners && mapping != Mapping::kCrop;
}

std::optional<Type> WholeType(ShapeContext& shapes, const ResizedAxis& axis) {
  constexpr int64_t kLongestInFloats = 2048;  // The product of two such lengths is exact.
  const Dim longer = Max(axis.input, axis.output);
  if (shapes.AtMost(longer, kLongestInFloats)) return std::nullopt;
  const Dim factor = Max(longer, Max(axis.numerator, axis.denominator));
  return shapes.AtMost(longer * factor, INT32_MAX / 8) ? Type::kI32 : Type::kI64;
}

// Sampler::Coordinate as a fraction of whole numbers, rounded.
Expr RoundedFraction(Mapping mapping, Rounding rounding, const ResizedAxis& axis,
                     const Expr& position) {
  const auto whole = [&](const Expr& x) { return Convert(x, *axis.whole_type); };
  const Expr x = whole(position), input = whole(axis.input), output = whole(axis.output);
  const Expr up = whole(axis.numerator), down = whole(axis.denominator);
  // The fraction is top / (2 * half).
  const Expr half = mapping == Mapping::kAlignCorners ? Max(output - 1, 1) : Max(up, 1);
  Expr top = (x * 2 + 1) * down;
  if (mapping == Mapping::kAlignCorners) {
    top = x * 2 * (input - 1);
  } else if (mapping == Mapping::kAsymmetric) {
    top = x * 2 * down;
  } else if (mapping != Mapping::kTfNearest) {
    top = top - up;
  }
  if (mapping == Mapping::kSymmetric) top = top + input * up - output * down;
  if (mapping == Mapping::kPytorch) top = Select(output == 1, 0, top);

  const Expr bottom = half * 2;
  if (rounding == Rounding::kHalfDown) top = top + half - 1;
  if (rounding == Rounding::kHalfUp) top = top + half;
  if (rounding == Rounding::kCeil) top = top + bottom - 1;
  return FloorDiv(top, bottom);
}

Expr NearestPosition(const Sampler& sampler, Rounding rounding, const ResizedAxis& axis,
                     const Index& i) {
  if (Repeats(sampler.mapping, rounding, axis)) return i[axis.axis] / axis.numerator;
  if (axis.whole_type) {
    return Inside(axis, RoundedFraction(sampler.mapping, rounding, axis, i[axis.axis]));
  }
  Expr x = sampler.Coordinate(axis, i);
  if (rounding == Rounding::kHalfDown) return Inside(axis, Ceil(x - 0.5));
  if (rounding == Rounding::kHalfUp) return Inside(axis, Floor(x + 0.5));
  return Inside(axis, rounding == Rounding::kFloor ? Floor(x) : Ceil(x));
}

// Interpolates `x` along the sampler's axes from number `k` on.
Expr Multilinear(const Sampler& sampler, const Operand& x, const Index& i, size_t k) {
  if (k == sampler.axes.size()) return sampler.Real(x[i]);
  const ResizedAxis& axis = sampler.axes[k];
  Expr coordinate = Clamp(sampler.Coordinate(axis, i), 0, sampler.Real(axis.input - 1));
  Expr below = Floor(coordinate);
  Expr share = coordinate - below;
  Expr first = Inside(axis, below);
  Expr low = Multilinear(sampler, x, i.With(axis.axis, first), k + 1);
  Expr high = Multilinear(sampler, x, i.With(axis.axis, Min(first + 1, axis.input - 1)), k + 1);
  return MulAdd(high, share, low * (1 - share));
}

// In row-major memory only the last axis needs gathers, so it gets a pass of its own, where there
// are fewer rows. Channels-last memory, which is likely between convolutions, needs none.
ElementFunction Interpolation(Lowering& op, const Sampler& sampler, const Operand& x, DType dtype) {
  constexpr int64_t kManyChannels = 8;
  const auto pass = [](const Sampler& along, const Operand& source) {
    return [=](const Index& i) { return Multilinear(along, source, i, 0); };
  };
  Sampler first = sampler, second = sampler;
  std::erase_if(first.axes, [&](const ResizedAxis& axis) { return axis.axis != x.rank() - 1; });
  std::erase_if(second.axes, [&](const ResizedAxis& axis) { return axis.axis == x.rank() - 1; });
  const auto sample = [&](const Dim& size) { return op.shapes().Sample(size); };
  if (first.axes.empty() || second.axes.empty() ||
      (!op.IsResult(0) && x.rank() > 2 && sample(x.size(1)) >= kManyChannels)) {
    return pass(sampler, x);
  }
  if (sample(second.axes[0].output) < sample(second.axes[0].input)) std::swap(first, second);

  Shape shape = x.shape();
  for (const ResizedAxis& axis : first.axes) shape[axis.axis] = axis.output;
  // What a launch writes is row-major, so a change of layout falls on the smaller tensor.
  const Operand between = op.Scratch(dtype, shape);
  op.Launch(shape,
            [between, element = pass(first, x)](const Index& i) { between.Store(i, element(i)); });
  return pass(second, between);
}

struct Filter {
  bool cubic = false;
  double a = 0;  // The cubic's slope at distance 1.
  bool antialias = false;
  bool exclude_outside = false;

  Expr Weight(const Expr& d) const {
    if (!cubic) return Max(1 - d, 0);
    Expr inner = (d * (a + 2) - (a + 3)) * d * d + 1;
    Expr outer = (((d - 5) * d + 8) * d - 4) * a;
    return Select(d <= 1, inner, Select(d < 2, outer, 0));
  }
};

// Resizes one axis of `x`, with a table of the weights of each output position's taps.
Operand Filtered(Lowering& op, const Sampler& sampler, const Filter& filter,
                 const ResizedAxis& axis, const Operand& x, DType dtype) {
  Dim stretch = filter.antialias ? Max(CeilDiv(axis.denominator, axis.numerator), 1) : 1;
  Dim reach = stretch * (filter.cubic ? 2 : 1);
  auto tap_coordinate = [=](const Expr& centre, const Expr& tap) {
    return Floor(centre) + sampler.Real(tap + 1 - reach);
  };
  Operand weights = Stored(op, dtype, {axis.output, reach * 2}, [=](const Index& i) {
    Expr centre = sampler.Coordinate(axis, i.body(), i[0]);
    Expr tap = tap_coordinate(centre, i[1]);
    Expr distance = Abs(tap - centre);
    if (filter.antialias) {
      distance = distance * Min(sampler.Real(axis.numerator) / sampler.Real(axis.denominator), 1);
    }
    Expr counts = filter.exclude_outside ? tap >= 0 && tap < sampler.Real(axis.input) : Expr(true);
    return Select(counts, filter.Weight(distance), 0);
  });
  Operand totals = Stored(op, dtype, {axis.output}, [=](const Index& i) {
    return i.body().Sum(reach * 2, [&](const Expr& tap) { return weights[i.At({i[0], tap})]; });
  });

  Shape shape = x.shape();
  shape[axis.axis] = axis.output;
  return Stored(op, dtype, shape, [=](const Index& i) {
    Expr position = i[axis.axis];
    Expr centre = sampler.Coordinate(axis, i);
    Expr sum = i.body().Sum(reach * 2, [&](const Expr& tap) {
      Index source = i.With(axis.axis, Inside(axis, tap_coordinate(centre, tap)));
      return sampler.Real(x[source]) * weights[i.At({position, tap})];
    });
    return filter.antialias || filter.exclude_outside ? sum / totals[i.At({position})] : sum;
  });
}

// Interpolated integers round, and stop at the limits of their type.
Expr Rounded(const Expr& x, DType dtype) {
  if (IsFloat(dtype)) return x;
  if (ByteSize(dtype) >= 4) return RoundEven(x);
  int64_t values = int64_t{1} << (8 * ByteSize(dtype));
  int64_t low = IsSigned(dtype) ? -values / 2 : 0;
  return Clamp(RoundEven(x), low, low + values - 1);
}

StatusOr<ElementFunction> Resampling(Lowering& op, Mode mode, Sampler sampler) {
  constexpr size_t kMostAxesAtOnce = 3;
  Operand x = op.Input(kResized);
  if (mode == Mode::kNearest) {
    FERRITE_ASSIGN(Rounding rounding, ReadChoice<Rounding>(op, "nearest_mode",
                                                           {"round_prefer_floor",
                                                            "round_prefer_ceil", "floor", "ceil"}));
    for (ResizedAxis& axis : sampler.axes) {
      if (sampler.mapping == Mapping::kCrop || Repeats(sampler.mapping, rounding, axis)) continue;
      axis.whole_type = WholeType(op.shapes(), axis);
    }
    return ElementFunction([=](const Index& i) {
      Index source = i;
      for (const ResizedAxis& axis : sampler.axes) {
        source[axis.axis] = NearestPosition(sampler, rounding, axis, i);
      }
      return x[source];
    });
  }
  FERRITE_TRY(RequireNumeric(op, kResized));
  const Attributes& attributes = op.attributes();
  Filter filter = {mode == Mode::kCubic, attributes.Float("cubic_coeff_a", -0.75f),
                   attributes.Int("antialias") != 0, attributes.Int("exclude_outside") != 0};
  DType dtype = sampler.type == Type::kF64 ? DType::kFloat64 : DType::kFloat32;
  if (!filter.cubic && !filter.antialias && sampler.axes.size() <= kMostAxesAtOnce) {
    ElementFunction linear = Interpolation(op, sampler, x, dtype);
    return ElementFunction([=](const Index& i) { return Rounded(linear(i), x.dtype()); });
  }
  Operand y = x;
  for (const ResizedAxis& axis : sampler.axes) y = Filtered(op, sampler, filter, axis, y, dtype);
  return ElementFunction([=](const Index& i) { return Rounded(sampler.Real(y[i]), x.dtype()); });
}

Status LowerResize(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 1));
  Operand x = op.Input(kResized);
  FERRITE_ASSIGN(Mode mode, ReadChoice<Mode>(op, "mode", {"nearest", "linear", "cubic"}));
  Sampler sampler;
  FERRITE_ASSIGN(sampler.mapping,
                 ReadChoice<Mapping>(
                     op, "coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
  FERRITE_ASSIGN(sampler.axes, ReadResizedAxes(op));
  bool is_wide = ByteSize(x.dtype()) >= 4 && x.dtype() != DType::kFloat32;
  if (is_wide && mode != Mode::kNearest) sampler.type = Type::kF64;

  Shape shape = x.shape();
  for (const ResizedAxis& axis : sampler.axes) {
    shape[axis.axis] = axis.output;
    if (!(axis.output == axis.input) && op.shapes().Equal(axis.input, 0) &&
        !op.shapes().Equal(axis.output, 0)) {
      return Invalid("axis ", axis.axis, " of the input ", op.shapes().Describe(x.shape()),
                     " is empty, so it cannot grow");
    }
  }
  bool crops = sampler.mapping == Mapping::kCrop;
  if (crops) {
    if (!op.HasInput(kRoi)) return Invalid("tf_crop_and_resize needs roi");
    FERRITE_TRY(RequireShape(op, kRoi, "roi", {2 * std::ssize(sampler.axes)}));
    sampler.roi = op.Input(kRoi);
  } else {
    std::erase_if(sampler.axes, [&](const ResizedAxis& axis) {
      // Sizes that the model spells out usually repeat the input's batch and channels.
      return axis.axis < 2 ? op.shapes().Equal(axis.numerator, axis.denominator)
                           : axis.numerator == axis.denominator;
    });
  }

  FERRITE_ASSIGN(ElementFunction resampled, Resampling(op, mode, sampler));
  if (!crops) return op.Define(0, x.dtype(), shape, resampled);
  double outside = op.attributes().Float("extrapolation_value");
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Expr inside = true;
    for (const ResizedAxis& axis : sampler.axes) {
      Expr coordinate = sampler.Coordinate(axis, i);
      inside = inside && coordinate >= 0 && coordinate <= sampler.Real(axis.input - 1);
    }
    Expr value = resampled(i);
    return Select(inside, value, Convert(Expr(outside), value.type()));
  });
}

constexpr Operator kResizeOperators[] = {{"Resize", LowerResize}};

}  // namespace

std::span<const Operator> ResizeOperators() { return kResizeOperators; }

}  // namespace ferrite::ops
