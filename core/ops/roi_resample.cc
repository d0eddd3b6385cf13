// RoiResample and its gradient. Positions are worked out in float64, because a sample's place
// decides between an element, its neighbour and the border.

#include <array>
#include <cmath>

#include "core/kernel/math.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;
using Values = Body::Values;

// On each axis of a cell. It bounds the time that one wild box can take.
constexpr int64_t kMostSamples = 16384;

// Arrays of two hold the rows' value, then the columns'.
struct RegionSampler {
  Operand x;
  Shape output;
  std::array<double, 2> scales = {};
  bool takes_max = false;
  bool nearest = false;
  bool aligns_corners = false;
  double input_offset = 0;
  double output_offset = 0;
  double outside_value = 0;

  Operand images;   // [box]: the checked batch index.
  Operand spans;    // [box, axis, 2]: the start and the length, in elements.
  Operand samples;  // [box, axis]: how many each cell has.
};

// The column of `rois` that holds the start or the end of an axis.
Expr RoiColumn(const Expr& axis, const Expr& end) { return 1 - axis + end * 2; }

Status ReadAttributes(const OpContext& op, RegionSampler& s) {
  const Attributes& attributes = op.attributes();
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"avg", "max"}));
  FERRITE_ASSIGN(const int interpolation, ReadChoice(op, "interpolation", {"linear", "nearest"}));
  s.takes_max = mode == 1;
  s.nearest = interpolation == 1;
  s.aligns_corners = attributes.Int("align_corners") != 0;
  s.scales = {attributes.Float("spatial_scale_y", 1), attributes.Float("spatial_scale_x", 1)};
  s.input_offset = attributes.Float("input_offset", 0.5f);
  s.output_offset = attributes.Float("output_offset", -0.5f);
  s.outside_value = attributes.Float("out_of_bounds_value");
  if (!std::isfinite(s.scales[0] + s.scales[1] + s.input_offset + s.output_offset)) {
    return Invalid("the scales and offsets must be finite");
  }
  for (const char* name : {"output_height", "output_width"}) {
    const int64_t size = attributes.Int(name, 1);
    if (size < 1 || size > ShapeContext::kMaxSymbol)
      return Invalid(name, " ", size, " is out of range");
    s.output.emplace_back(size);
  }
  for (const char* name : {"min_samples", "max_samples"}) {
    const int64_t count = attributes.Int(name);
    if (count < 0) return Invalid(name, " ", count, " is negative");
  }
  return OkStatus();
}

// Checks each box, and fills the sampler's tables. A box that fails becomes a harmless one.
void MeasureBoxes(Lowering& op, RegionSampler& s, const Operand& rois, const Operand& images) {
  s.images = Stored(op, DType::kInt32, images.shape(), [=, count = s.x.size(0)](const Index& i) {
    const Expr image = Convert(images[i], Type::kI64);
    const Expr valid = image >= 0 && image < count;
    i.body().If(!valid, [&] {
      i.body().Fail("batch index {value} is outside a batch of {limit}", image, count);
    });
    return Select(valid, image, 0);
  });
  s.spans = op.Scratch(DType::kFloat64, {rois.size(0), 2, 2});
  s.samples = op.Scratch(DType::kInt32, {rois.size(0), 2});
  const auto least = static_cast<double>(std::max<int64_t>(op.attributes().Int("min_samples"), 1));
  const auto most = static_cast<double>(op.attributes().Int("max_samples"));
  op.Launch(s.samples.shape(), [=](const Index& i) {
    Body& body = i.body();
    const auto for_axis = [&](const Expr& rows, const Expr& columns) {
      return Select(i[1] == 0, Convert(rows, Type::kF64), Convert(columns, Type::kF64));
    };
    const Expr start = Convert(rois[i.With(1, RoiColumn(i[1], 0))], Type::kF64);
    const Expr end = Convert(rois[i.With(1, RoiColumn(i[1], 1))], Type::kF64);
    const Expr scale = for_axis(s.scales[0], s.scales[1]);
    const Expr length = (end - start) * scale;
    Expr count = Max(Ceil(Abs(length) / for_axis(s.output[2], s.output[3])), least);
    if (most > 0) count = Min(count, most);

    const Expr finite = Abs(length) < kernel::Highest(Type::kF64);
    const Expr valid = finite && count <= kMostSamples;
    const Expr box = Convert(i[0], Type::kI64);
    body.If(!finite, [&] { body.Fail("box {value} has a coordinate that is not finite", box, 0); });
    body.If(finite && !valid, [&] {
      body.Fail("box {value} needs more than {limit} samples across a cell; set max_samples", box,
                kMostSamples);
    });
    s.spans.Store(i.At({i[0], i[1], 0}), Select(valid, start * scale, 0));
    s.spans.Store(i.At({i[0], i[1], 1}), Select(valid, length, 0));
    s.samples.Store(i, Convert(Select(valid, count, 1), Type::kI32));
  });
}

// X, the boxes and their batch indices are the inputs from `first` on.
StatusOr<RegionSampler> MakeSampler(Lowering& op, int first) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, first, first + 1}));
  FERRITE_TRY(RequireInteger(op, first + 2));
  FERRITE_TRY(RequireRank(op, first, 4));
  FERRITE_TRY(RequireRank(op, first + 1, 2));
  const Operand rois = op.Input(first + 1);
  FERRITE_TRY(RequireShape(op, first + 1, "rois", {rois.size(0), 4}));
  FERRITE_TRY(RequireShape(op, first + 2, "batch_indices", {rois.size(0)}));
  RegionSampler s = {op.Input(first)};
  s.output = {rois.size(0), s.x.size(1)};
  FERRITE_TRY(ReadAttributes(op, s));
  if (op.shapes().Equal(ElementCount(s.x.shape()), 0) &&
      !op.shapes().Equal(ElementCount(s.output), 0)) {
    return Invalid("X has shape ", op.shapes().Describe(s.x.shape()),
                   ", so there is nothing to sample");
  }
  MeasureBoxes(op, s, rois, op.Input(first + 2));
  return s;
}

// Where a sample lies on one axis.
struct Place {
  std::array<Expr, 2> taps;
  std::array<Expr, 2> weights;
  Expr inside;
  Expr clamped;
  Expr fraction;  // Of the way from the box's start to its end.
};

using Sample = std::array<Place, 2>;

// One element of Y.
class Cell {
 public:
  Cell(const RegionSampler& sampler, const Index& i) : s_(sampler), i_(i) {
    image_ = Convert(s_.images[i.At({i[0]})], Type::kIndex);
    for (int axis : {0, 1}) counts_[axis] = Convert(s_.samples[i.At({i[0], axis})], Type::kIndex);
  }

  Index Corner(const Sample& sample, int row, int column) const {
    return i_.At({image_, i_[1], sample[0].taps[row], sample[1].taps[column]});
  }

  Expr Result() const {
    const Op combine = s_.takes_max ? Op::kMax : Op::kAdd;
    const Expr total = i_.body().Reduce(combine, counts_[0], [&](const Expr& row) {
      return i_.body().Reduce(combine, counts_[1],
                              [&](const Expr& column) { return Value(At(row, column)); });
    });
    return s_.takes_max ? total : total / (counts_[0] * counts_[1]);
  }

  // Folds over the samples that `dy` reaches, giving each its share of it.
  Values Distribute(
      const Expr& dy, const Values& initial,
      const std::function<Values(const Sample&, const Expr& share, const Values&)>& visit) const {
    const auto give = [&](const Sample& sample, const Expr& share, const Values& state) {
      return visit(sample, Select(sample[0].inside && sample[1].inside, share, 0), state);
    };
    if (s_.takes_max) return give(FirstLargest(), dy, initial);
    return FoldSamples(initial, [&](const Expr& row, const Expr& column, const Values& state) {
      return give(At(row, column), dy / (counts_[0] * counts_[1]), state);
    });
  }

  // The derivative of a linear sample with respect to its place on `axis`.
  Expr Slope(const Sample& sample, int axis) const {
    Sample difference = sample;
    difference[axis].weights = {Number(-1), Number(1)};
    return Select(sample[axis].clamped, 0, Blend(difference));
  }

 private:
  Expr Number(const Expr& value) const { return Convert(value, s_.x.compute_type()); }

  Place Locate(int axis, const Expr& number) const {
    const Expr count = Convert(counts_[axis], Type::kF64);
    Expr numerator = count * i_[axis + 2] + number;
    Expr denominator = count * s_.output[axis + 2];
    if (s_.aligns_corners) {
      numerator = Select(denominator == 1, 0.5, numerator);
      denominator = Max(denominator - 1, 1);
    } else {
      numerator = numerator - s_.output_offset;
    }
    const Expr start = s_.spans[i_.At({i_[0], axis, 0})];
    const Expr length = s_.spans[i_.At({i_[0], axis, 1})];
    // Dividing last keeps ties exact.
    const Expr position = start + numerator * length / denominator - s_.input_offset;
    const Dim& size = s_.x.size(axis + 2);
    const Expr held = Clamp(position, 0, size - 1);
    const Expr whole = s_.nearest ? Ceil(held - 0.5) : Floor(held);
    const Expr low = Clamp(Convert(whole, Type::kIndex), 0, size - 1);
    const Expr weight = Number(s_.nearest ? Expr(0) : held - whole);
    return {{low, Min(low + 1, size - 1)},
            {1 - weight, weight},
            position >= -1 && position <= size,
            position != held,
            Number(numerator) / Number(denominator)};
  }

  Sample At(const Expr& row, const Expr& column) const {
    return {Locate(0, row), Locate(1, column)};
  }

  Expr Blend(const Sample& sample) const {
    if (s_.nearest) return s_.x[Corner(sample, 0, 0)];
    const auto along_row = [&](int row) {
      return s_.x[Corner(sample, row, 0)] * sample[1].weights[0] +
             s_.x[Corner(sample, row, 1)] * sample[1].weights[1];
    };
    return along_row(0) * sample[0].weights[0] + along_row(1) * sample[0].weights[1];
  }

  Expr Value(const Sample& sample) const {
    return Select(sample[0].inside && sample[1].inside, Blend(sample), s_.outside_value);
  }

  Values FoldSamples(
      const Values& initial,
      const std::function<Values(const Expr& row, const Expr& column, const Values&)>& next) const {
    return i_.body().Fold(counts_[0], initial, [&](const Expr& row, const Values& outer) {
      return i_.body().Fold(counts_[1], outer, [&](const Expr& column, const Values& state) {
        return next(row, column, state);
      });
    });
  }

  // NaN counts as the largest.
  Sample FirstLargest() const {
    const Values start = {Lowest(s_.x.compute_type()), Dim(0), Dim(0)};
    const Values best =
        FoldSamples(start, [&](const Expr& row, const Expr& column, const Values& state) {
          const Expr value = Value(At(row, column));
          const Expr wins = !(value <= state[0]) && !IsNan(state[0]);
          return Values{Select(wins, value, state[0]), Select(wins, row, state[1]),
                        Select(wins, column, state[2])};
        });
    return At(best[1], best[2]);
  }

  const RegionSampler& s_;
  Index i_;
  Expr image_;
  std::array<Expr, 2> counts_;
};

Status LowerRoiResample(Lowering& op) {
  FERRITE_ASSIGN(const RegionSampler s, MakeSampler(op, 0));
  return op.Define(0, s.x.dtype(), s.output, [=](const Index& i) { return Cell(s, i).Result(); });
}

// Boxes overlap, so one point of the grid adds up a whole channel of an image, in order.
Operand ImageGradient(Lowering& op, const RegionSampler& s, const Operand& dy) {
  Operand dx =
      Stored(op, WorkingType(dy.dtype()), s.x.shape(), [](const Index&) { return Expr(0); });
  const auto add_cell = [=](const Index& at) {
    const Cell cell(s, at);
    cell.Distribute(dy[at], {}, [&](const Sample& sample, const Expr& share, const Values&) {
      for (int corner = 0; corner < (s.nearest ? 1 : 4); ++corner) {
        const int row = corner / 2, column = corner % 2;
        const Index to = cell.Corner(sample, row, column);
        dx.Store(to, dx[to] + share * sample[0].weights[row] * sample[1].weights[column]);
      }
      return Values();
    });
  };
  op.Launch({dx.size(0), dx.size(1)}, [=](const Index& i) {
    Body& body = i.body();
    body.For(dy.size(0), [&](const Expr& box) {
      body.If(s.images[i.At({box})] == i[0], [&] {
        body.For(dy.size(2), [&](const Expr& row) {
          body.For(dy.size(3), [&](const Expr& column) {
            add_cell(i.At({box, i[1], row, column}));
          });
        });
      });
    });
  });
  return dx;
}

// [box, 1, 1, 1, coordinate]
Operand BoxGradient(Lowering& op, const RegionSampler& s, const Operand& dy) {
  Shape shape = s.output;
  shape.emplace_back(4);
  const Operand by_cell = op.Scratch(WorkingType(dy.dtype()), shape);
  op.Launch(s.output, [=](const Index& i) {
    const Cell cell(s, i);
    const Values zeros(4, Convert(0, dy.compute_type()));
    const Values totals =
        cell.Distribute(dy[i], zeros, [&](const Sample& sample, const Expr& share, Values sums) {
          for (int axis : {0, 1}) {
            const Expr change =
                Select(share == 0, 0, share * cell.Slope(sample, axis) * s.scales[axis]);
            sums[1 - axis] = sums[1 - axis] + change * (1 - sample[axis].fraction);
            sums[3 - axis] = sums[3 - axis] + change * sample[axis].fraction;
          }
          return sums;
        });
    for (int k = 0; k < 4; ++k) by_cell.Store(i.At({i[0], i[1], i[2], i[3], k}), totals[k]);
  });
  return Reduced(op, {Op::kAdd, by_cell.dtype(), shape, {1, 2, 3}, [=](const Index& i) {
                        return by_cell[i];
                      }});
}

Status LowerRoiResampleGrad(Lowering& op) {
  FERRITE_ASSIGN(const RegionSampler s, MakeSampler(op, 1));
  FERRITE_TRY(RequireShape(op, 0, "dY", s.output));
  const Operand dy = op.Input(0);
  const Operand dx = ImageGradient(op, s, dy);
  FERRITE_TRY(op.Define(0, dy.dtype(), dx.shape(), [=](const Index& i) { return dx[i]; }));
  if (!op.HasOutput(1)) return OkStatus();
  const Operand boxes = s.nearest ? Operand() : BoxGradient(op, s, dy);
  return op.Define(1, dy.dtype(), {dy.size(0), 4}, [=](const Index& i) {
    return boxes.defined() ? boxes[i.At({i[0], 0, 0, 0, i[1]})] : Expr(0);
  });
}

constexpr Operator kRoiResampleOperators[] = {
    {"ai.ferrite.RoiResample", LowerRoiResample},
    {"ai.ferrite.RoiResampleGrad", LowerRoiResampleGrad},
};

}  // namespace

std::span<const Operator> RoiResampleOperators() { return kRoiResampleOperators; }

}  // namespace ferrite::ops
