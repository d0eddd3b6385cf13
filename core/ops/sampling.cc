// Operators that read pictures between their pixels, at positions that another tensor gives.

#include <algorithm>
#include <array>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

// Coordinates are clamped to this, so that index arithmetic on them does not overflow.
constexpr double kFarthest = 1 << 29;
constexpr size_t kMostUnrolledPixels = 16;
constexpr int64_t kMostBins = 1 << 15;

enum class Padding { kZeros, kBorder, kReflectAtEdges, kReflectAtCentres };

// One pixel's part in a sample, along one axis.
struct Tap {
  Expr position;  // Always inside the picture.
  Expr inside;    // False for a pixel that counts as zero.
  Expr weight;
};
using Taps = std::vector<Tap>;

Tap PaddedTap(const Expr& position, const Expr& weight, const Dim& size, Padding padding) {
  if (padding == Padding::kZeros || padding == Padding::kBorder) {
    const Expr nearest = Max(Min(position, size - 1), 0);
    return {nearest, padding == Padding::kZeros ? nearest == position : Expr(true), weight};
  }
  const bool at_edges = padding == Padding::kReflectAtEdges;
  const Dim period = Max(at_edges ? 2 * size : 2 * size - 2, 1);
  const Expr phase = FloorMod(position, period);
  return {Min(phase, period - (at_edges ? 1 : 0) - phase), true, weight};
}

// Keys's cubic kernel with a = -0.75, at a distance of up to 1, and from 1 to 2.
Expr NearCubic(const Expr& d) { return (d * 1.25 - 2.25) * d * d + 1; }
Expr FarCubic(const Expr& d) { return ((d * -0.75 + 3.75) * d - 6) * d + 3; }

// The 1, 2 or 4 pixels around `coordinate`, for nearest, linear or cubic interpolation.
Taps TapsAround(const Expr& coordinate, int count, const Dim& size, Padding padding) {
  const Expr bounded = Clamp(coordinate, -kFarthest, kFarthest);
  const Expr whole = count == 1 ? RoundEven(bounded) : Floor(bounded);
  const Expr t = bounded - whole;
  std::vector<Expr> weights = {Convert(1, t.type())};
  if (count == 2) weights = {1 - t, t};
  if (count == 4) weights = {FarCubic(t + 1), NearCubic(t), NearCubic(1 - t), FarCubic(2 - t)};
  Taps taps;
  for (int k = 0; k < count; ++k) {
    const Expr position = Convert(whole, Type::kIndex) + (k - (count - 1) / 2);
    taps.push_back(PaddedTap(position, weights[k], size, padding));
  }
  return taps;
}

// The weighted sum of the pixels of `x` that `axes` give, after the leading positions `at`.
Expr Interpolate(const Operand& x, const Index& at, std::span<const Taps> axes,
                 const Expr& inside = true) {
  if (axes.empty()) return Select(inside, x[at], Convert(0, x.compute_type()));
  const Taps& taps = axes.front();
  const auto term = [&](const Tap& tap) {
    Index next = at;
    next.push_back(tap.position);
    Expr value = Interpolate(x, next, axes.subspan(1), inside && tap.inside);
    return taps.size() == 1 ? value : Convert(value, tap.weight.type()) * tap.weight;
  };
  size_t pixels = 1;
  for (const Taps& axis : axes) pixels *= axis.size();
  if (pixels <= kMostUnrolledPixels) {
    Expr sum = term(taps[0]);
    for (size_t k = 1; k < taps.size(); ++k) sum = sum + term(taps[k]);
    return sum;
  }
  return at.body().Sum(taps.size(), [&](const Expr& number) {
    Tap tap = taps[0];
    for (size_t k = 1; k < taps.size(); ++k) {
      const Expr chosen = number == k;
      tap = {Select(chosen, taps[k].position, tap.position),
             Select(chosen, taps[k].inside, tap.inside),
             Select(chosen, taps[k].weight, tap.weight)};
    }
    return term(tap);
  });
}

Status LowerGridSample(Lowering& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  FERRITE_TRY(RequireFloat(op, 1));
  const Operand x = ZerosIfEmpty(op, op.Input(0), AxisRange(2, op.InputType(0).rank()));
  const Operand grid = op.Input(1);
  FERRITE_TRY(RequireRank(op, 1, x.rank()));
  const int spatial = x.rank() - 2;
  Shape shape = grid.shape();
  shape.front() = x.size(0);
  shape.back() = spatial;
  FERRITE_TRY(RequireShape(op, 1, "grid", shape));
  shape.pop_back();
  shape.insert(shape.begin() + 1, x.size(1));

  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"linear", "nearest", "cubic"}));
  const int count = std::array{2, 1, 4}[mode];
  const bool aligned = op.attributes().Int("align_corners") != 0;
  FERRITE_ASSIGN(const int outside,
                 ReadChoice(op, "padding_mode", {"zeros", "border", "reflection"}));
  const Padding padding =
      std::array{Padding::kZeros, Padding::kBorder,
                 aligned ? Padding::kReflectAtCentres : Padding::kReflectAtEdges}[outside];
  const bool is_wide = ByteSize(x.dtype()) >= (IsFloat(x.dtype()) ? 8U : 4U) && count > 1;
  const Type type = is_wide ? Type::kF64 : grid.compute_type();

  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index point = i;
    point.erase(point.begin() + 1);
    point.emplace_back();
    std::vector<Taps> axes;
    for (int axis = 0; axis < spatial; ++axis) {
      point.back() = Dim(spatial - 1 - axis);
      const Expr shifted = Convert(grid[point], type) + 1;
      const Dim& size = x.size(axis + 2);
      const Expr coordinate = aligned ? shifted * 0.5 * (size - 1) : (shifted * size - 1) * 0.5;
      axes.push_back(TapsAround(coordinate, count, size, padding));
    }
    return Interpolate(x, i.At({i[0], i[1]}), axes);
  });
}

// ferrite.DeformedPatches(X, offset, mask) is [N, C, taps, output...]: what each tap of a
// DeformConv reads.
Status LowerDeformedPatches(Lowering& op) {
  const Operand x = op.Input(0), offsets = op.Input(1), mask = op.Input(2);
  const std::vector<int64_t> sizes = op.attributes().Ints("kernel_shape");
  FERRITE_ASSIGN(const Window window, SlidingWindow(op, sizes));
  const Shape kernel(sizes.begin(), sizes.end());
  const Dim taps = ElementCount(kernel);
  const int64_t groups = op.attributes().Int("offset_group", 1), spatial = std::ssize(window);
  if (groups < 1 || !op.shapes().Equal(x.size(1) % groups, 0)) {
    return Invalid("the channels of ", op.shapes().Describe(x.shape()), " do not divide into ",
                   groups, " offset groups");
  }
  FERRITE_TRY(
      RequireShape(op, 1, "offset", OutputShape(window, x.size(0), groups * taps * spatial)));
  FERRITE_TRY(RequireShape(op, 2, "mask", OutputShape(window, x.size(0), groups * taps)));
  Shape shape = OutputShape(window, x.size(0), x.size(1));
  shape.insert(shape.begin() + 2, taps);
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i;
    at.erase(at.begin() + 2);
    at[1] = i[1] / (x.size(1) / groups) * taps + i[2];
    const std::vector<Expr> tap = Unflatten(i[2], kernel);
    std::vector<Taps> axes;
    for (int axis = 0; axis < spatial; ++axis) {
      const Expr coordinate = offsets[at.With(1, at[1] * spatial + axis)] +
                              window[axis].Position(i[axis + 3], tap[axis]);
      axes.push_back(TapsAround(coordinate, 2, window[axis].input, Padding::kZeros));
    }
    const Expr value = Interpolate(x, i.At({i[0], i[1]}), axes);
    return mask.defined() ? value * mask[at] : value;
  });
}

Status ExpandDeformConv(Expansion& op) {
  FERRITE_TRY(RequireOneFloatType(op));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  const Shape x = op.InputType(0).shape, w = op.InputType(1).shape;
  FERRITE_TRY(RequireRank(op, 1, static_cast<int>(x.size())));
  ShapeContext& shapes = op.shapes();
  const int64_t groups = op.attributes().Int("group", 1);
  if (groups < 1 || !shapes.Equal(w[0] % groups, 0) || !shapes.Equal(w[1] * groups, x[1])) {
    return Invalid("weights of shape ", shapes.Describe(w), " with group=", groups,
                   " do not fit the input ", shapes.Describe(x));
  }
  FERRITE_TRY(RequireShape(op, 3, "B", {w[0]}));
  std::vector<int64_t> kernel;
  for (size_t axis = 2; axis < w.size(); ++axis) kernel.push_back(shapes.Specialise(w[axis]));
  if (op.attributes().Ints("kernel_shape", kernel) != kernel) {
    return Invalid("kernel_shape does not match weights of shape ", shapes.Describe(w));
  }
  FERRITE_ASSIGN(const Window window, SlidingWindow(op, kernel));
  const Shape shape = OutputShape(window, x[0], w[0]);

  Attributes attributes = op.attributes();
  attributes.Set("kernel_shape", kernel);
  const ValueId patches = op.Emit("ferrite.DeformedPatches",
                                  {op.Input(0), op.Input(2), op.Input(4)}, std::move(attributes));
  const Dim depth = ElementCount(std::span(w).subspan(1));
  const Dim pixels = ElementCount(std::span(shape).subspan(2));
  ValueId y = op.Emit("MatMul", {Reshaped(op, op.Input(1), {groups, w[0] / groups, depth}),
                                 Reshaped(op, patches, {x[0], groups, depth, pixels})});
  if (op.HasInput(3)) {
    y = op.Emit("Add", {y, Reshaped(op, op.Input(3), {groups, w[0] / groups, 1})});
  }
  op.SetOutput(0, Reshaped(op, y, shape));
  return OkStatus();
}

// The result of pooling each region of input 1, which has `columns` numbers for each.
StatusOr<Shape> PooledShape(const OpContext& op, int columns, const std::vector<int64_t>& bins) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 1}));
  FERRITE_TRY(RequireRank(op, 0, 4));
  FERRITE_TRY(RequireRank(op, 1, 2));
  const Dim& regions = op.InputType(1).shape[0];
  FERRITE_TRY(RequireShape(op, 1, "rois", {regions, columns}));
  if (bins.size() != 2 || std::ranges::min(bins) < 1 || std::ranges::max(bins) > kMostBins) {
    return Invalid("the pooled shape ", ToString(Shape(bins.begin(), bins.end())),
                   " must be two sizes from 1 to ", kMostBins);
  }
  return Shape{regions, op.InputType(0).shape[1], bins[0], bins[1]};
}

// The evenly spaced samples of one bin of a RoiAlign, along one axis.
class BinSamples {
 public:
  BinSamples(const Expr& start, const Expr& extent, int64_t ratio, const Dim& size)
      : size_(size),
        count_(ratio > 0 ? Convert(ratio, start.type()) : Max(Ceil(extent), 0)),
        step_(extent / Max(count_, 1)),
        first_(start + step_ * 0.5),
        visited_(ratio) {
    if (ratio > 0) return;
    // A region may be any size, so visit only the samples on the picture, and one on each side.
    const Expr skipped = Clamp(Floor((-1 - first_) / Max(step_, 0.5)) - 1, 0, Max(count_ - 1, 0));
    first_ = first_ + skipped * step_;
    visited_ = Convert(Min(count_ - skipped, Convert(2 * size + 8, start.type())), Type::kIndex);
  }

  const Expr& count() const { return count_; }
  const Expr& visited() const { return visited_; }

  // A sample up to one pixel outside moves to the border, and one further out is zero.
  Taps At(const Expr& number) const {
    const Expr coordinate = first_ + step_ * number;
    Taps taps = TapsAround(Clamp(coordinate, 0, size_ - 1), 2, size_, Padding::kBorder);
    for (Tap& tap : taps) tap.inside = coordinate >= -1 && coordinate <= size_;
    return taps;
  }

 private:
  Dim size_;
  Expr count_;
  Expr step_;
  Expr first_;
  Expr visited_;
};

// RoiAlign's `max` is of the weighted pixels themselves, not of their sums.
Expr LargestTerm(const Operand& x, const Index& at, const Taps& rows, const Taps& columns) {
  Expr largest = Lowest(x.compute_type());
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const Expr pixel = x[at.At({at[0], at[1], row.position, column.position})];
      largest =
          Max(largest, Select(row.inside && column.inside, row.weight * column.weight * pixel, 0));
    }
  }
  return largest;
}

Status LowerRoiAlign(Lowering& op) {
  const Attributes& attributes = op.attributes();
  const std::vector<int64_t> bins = {attributes.Int("output_height", 1),
                                     attributes.Int("output_width", 1)};
  FERRITE_ASSIGN(const Shape shape, PooledShape(op, 4, bins));
  FERRITE_TRY(RequireInteger(op, 2));
  FERRITE_TRY(RequireShape(op, 2, "batch_indices", {shape[0]}));
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"avg", "max"}));
  FERRITE_ASSIGN(const int mapping, ReadChoice(op, "coordinate_transformation_mode",
                                               {"half_pixel", "output_half_pixel"}));
  const int64_t ratio = attributes.Int("sampling_ratio");
  if (ratio > kMostBins) return Invalid("sampling_ratio ", ratio, " is more than ", kMostBins);
  const bool average = mode == 0, half_pixel = mapping == 0;
  const double scale = attributes.Float("spatial_scale", 1);
  const Operand x = ZerosIfEmpty(op, op.Input(0), std::array{0, 2, 3});
  const Operand regions = op.Input(1), pictures = op.Input(2);

  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Body& body = i.body();
    const auto samples = [&](int axis) {
      const auto corner = [&](int k) {
        return regions[i.At({i[0], Dim(k + 1 - axis)})] * scale - (half_pixel ? 0.5 : 0);
      };
      const Expr length = corner(2) - corner(0);
      const Expr extent = (half_pixel ? length : Max(length, 1)) / bins[axis];
      return BinSamples(corner(0) + extent * i[axis + 2], extent, ratio, x.size(axis + 2));
    };
    const BinSamples rows = samples(0), columns = samples(1);
    const Index at =
        i.At({CheckedIndex(body, pictures[i.At({i[0]})], 0, x.size(0)).position, i[1]});
    const Op combine = average ? Op::kAdd : Op::kMax;
    const Expr total = body.Reduce(combine, rows.visited(), [&](const Expr& row) {
      return body.Reduce(combine, columns.visited(), [&](const Expr& column) {
        const Taps axes[] = {rows.At(row), columns.At(column)};
        return average ? Interpolate(x, at, axes) : LargestTerm(x, at, axes[0], axes[1]);
      });
    });
    const Expr count = rows.count() * columns.count();
    return Select(count > 0, average ? total / count : total, 0);
  });
}

Status LowerMaxRoiPool(Lowering& op) {
  const std::vector<int64_t> bins = op.attributes().Ints("pooled_shape");
  FERRITE_ASSIGN(const Shape shape, PooledShape(op, 5, bins));
  const double scale = op.attributes().Float("spatial_scale", 1);
  const Operand x = ZerosIfEmpty(op, op.Input(0), std::array{0}), regions = op.Input(1);
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Body& body = i.body();
    // The first pixel of this bin along an axis, and how many it has.
    const auto pixels = [&](int axis) {
      const auto corner = [&](int k) {
        const Expr exact = regions[i.At({i[0], Dim(k + 2 - axis)})] * scale;
        const Expr rounded = Trunc(exact + CopySign(Convert(0.5, exact.type()), exact));
        return Convert(Clamp(rounded, -kFarthest, kFarthest), Type::kIndex);
      };
      const int64_t count = bins[axis];
      const Expr length = Max(corner(2) - corner(0) + 1, 1);
      const auto edge = [&](const Expr& bin, int64_t rounding) {
        const Expr offset = length / count * bin + (length % count * bin + rounding) / count;
        return Clamp(corner(0) + offset, 0, x.size(axis + 2));
      };
      const Expr first = edge(i[axis + 2], 0);
      return std::pair(first, edge(i[axis + 2] + 1, count - 1) - first);
    };
    const std::pair<Expr, Expr> rows = pixels(0), columns = pixels(1);
    const Expr picture = CheckedIndex(body, regions[i.At({i[0], Dim(0)})], 0, x.size(0)).position;
    const Expr largest = body.Reduce(Op::kMax, rows.second, [&](const Expr& row) {
      return body.Reduce(Op::kMax, columns.second, [&](const Expr& column) {
        return x[i.At({picture, i[1], rows.first + row, columns.first + column})];
      });
    });
    return Select(rows.second > 0 && columns.second > 0, largest, 0);
  });
}

// Each position is theta times the pixel's coordinates from -1 to 1, with x first, and then a 1.
Status LowerAffineGrid(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_ASSIGN(const Shape size, ShapeFromInput(op, 1, "size"));
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes != 2 && axes != 3) {
    return Invalid("size ", op.shapes().Describe(size), " must have 4 or 5 values");
  }
  FERRITE_TRY(RequireShape(op, 0, "theta", {size[0], axes, axes + 1}));
  const bool corners = op.attributes().Int("align_corners") != 0;
  const Operand theta = op.Input(0);
  Shape shape = size;
  shape.erase(shape.begin() + 1);
  shape.emplace_back(axes);
  return op.Define(0, theta.dtype(), shape, [=](const Index& i) {
    const auto real = [&](const Expr& x) { return Convert(x, theta.compute_type()); };
    const auto weight = [&](int k) { return theta[i.At({i[0], i.back(), Dim(k)})]; };
    Expr sum = weight(axes);
    for (int axis = 1; axis <= axes; ++axis) {
      const Dim& count = shape[axis];
      const Expr centred = real(i[axis]) * 2 - real(count - 1);
      sum = MulAdd(centred / real(corners ? Max(count - 1, 1) : count), weight(axes - axis), sum);
    }
    return sum;
  });
}

constexpr Operator kSamplingOperators[] = {
    {"AffineGrid", LowerAffineGrid}, {"DeformConv", nullptr, ExpandDeformConv},
    {"GridSample", LowerGridSample}, {"MaxRoiPool", LowerMaxRoiPool},
    {"RoiAlign", LowerRoiAlign},     {"ferrite.DeformedPatches", LowerDeformedPatches},
};

}  // namespace

std::span<const Operator> SamplingOperators() { return kSamplingOperators; }

}  // namespace ferrite::ops
