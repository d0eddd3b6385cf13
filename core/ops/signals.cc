// Fourier transforms, and the mel filters that follow them. The last axis of a signal holds a real
// part, and may hold an imaginary one.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ops/expansion.h"
#include "core/ops/fft.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

constexpr int64_t kMostMelBands = 1 << 20;
// Vocoders take the phase of frames this short as atan(imaginary / real). In float32, the faint
// bins of a constant frame often round to 0 / 0, so such frames are transformed in float64.
constexpr int64_t kLongestPreciseFrame = 32;

StatusOr<Dim> ScalarSize(OpContext& op, int input) {
  FERRITE_TRY(RequireInteger(op, input));
  FERRITE_TRY(RequireScalar(op, input));
  FERRITE_ASSIGN(const std::vector<Dim> values, op.InputDims(input));
  return values[0];
}

// The length decides the passes of a transform, so each new one compiles again.
StatusOr<int64_t> TransformLength(const OpContext& op, const Dim& size) {
  const int64_t length = op.shapes().Specialise(size);
  if (length >= 1 && length <= kLongestTransform) return length;
  return Invalid("the transform's length is ", length, ", but must be from 1 to ",
                 kLongestTransform);
}

StatusOr<bool> IsComplex(const OpContext& op, const Operand& signal) {
  const int64_t parts = op.shapes().Specialise(signal.shape().back());
  if (parts == 1 || parts == 2) return parts == 2;
  return Invalid("the last axis of the signal ", op.shapes().Describe(signal.shape()),
                 " must have size 1 or 2");
}

Complex SampleAt(const Operand& signal, bool is_complex, Index at) {
  at.emplace_back(Dim(0));
  const Expr real = signal[at];
  at.back() = Dim(1);
  return {real, is_complex ? signal[at] : Convert(0, signal.compute_type())};
}

// The element of a FourierTransform for a position of a result whose `axis` is the frequency.
Expr Bin(const Operand& spectra, Index i, int axis) {
  std::rotate(i.begin(), i.begin() + axis, i.begin() + axis + 1);
  std::rotate(i.begin(), i.end() - 1, i.end());
  return spectra[i];
}

Status LowerDft(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const bool is_complex, IsComplex(op, x));
  int axis = x.rank() - 2;
  if (op.HasInput(2)) {
    FERRITE_ASSIGN(const Dim given, ScalarSize(op, 2));
    FERRITE_ASSIGN(axis, op.Axis(op.shapes().Specialise(given), x.rank()));
    if (axis == x.rank() - 1) return Invalid("the last axis holds the parts of complex numbers");
  }
  const bool inverse = op.attributes().Int("inverse") != 0;
  const bool onesided = op.attributes().Int("onesided") != 0;
  const bool mirrored = inverse && onesided;
  const Dim given = x.size(axis);
  Dim size = mirrored ? 2 * (given - 1) : given;
  if (op.HasInput(1)) {
    FERRITE_ASSIGN(size, ScalarSize(op, 1));
  }
  FERRITE_ASSIGN(const int64_t length, TransformLength(op, size));

  Shape batch = SubShape(x.shape(), 0, x.rank() - 1);
  batch.erase(batch.begin() + axis);
  const Operand signal = ZerosIfEmpty(op, x, std::array{axis});
  // An inverse transform is a forward one between two conjugations.
  const auto sample = [=](const Index& i) {
    const Expr n = mirrored ? Min(i[0], length - i[0]) : i[0];
    Index at = i.With(0, Min(n, given - 1));
    std::rotate(at.begin(), at.begin() + 1, at.begin() + axis + 1);
    const Complex value = SampleAt(signal, is_complex, at);
    const Expr conjugated = mirrored ? i[0] <= length / 2 : Expr(inverse);
    return Complex{Select(n < given, value.real, 0),
                   Select(n < given, Select(conjugated, -value.imaginary, value.imaginary), 0)};
  };
  const Operand spectra =
      FourierTransform(op, WorkingType(x.dtype()), length, batch, !is_complex, sample);
  Shape shape = x.shape();
  shape[axis] = onesided && !inverse ? length / 2 + 1 : length;
  shape.back() = mirrored ? 1 : 2;
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Expr value = Bin(spectra, i, axis);
    if (!inverse) return value;
    return Select(i.back() == 0, value, -value) / static_cast<double>(length);
  });
}

Status LowerStft(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireSameType(op, {0, 2}));
  FERRITE_TRY(RequireRank(op, 2, 1));
  Operand x = op.Input(0);
  // PyTorch's exporter leaves out the last axis.
  if (x.rank() == 2) {
    x = x.Reshaped({x.size(0), x.size(1), 1});
  } else {
    FERRITE_TRY(RequireRank(op, 0, 3));
  }
  FERRITE_ASSIGN(const bool is_complex, IsComplex(op, x));
  const Operand window = op.Input(2);
  ShapeContext& shapes = op.shapes();
  FERRITE_ASSIGN(const Dim step, ScalarSize(op, 1));
  if (shapes.Less(step, 1)) return Invalid("frame_step ", shapes.Sample(step), " is not positive");
  Dim size = window.defined() ? window.size(0) : x.size(1);
  if (op.HasInput(3)) {
    FERRITE_ASSIGN(size, ScalarSize(op, 3));
  }
  FERRITE_ASSIGN(const int64_t length, TransformLength(op, size));
  if (window.defined() && !shapes.Equal(window.size(0), length)) {
    return Invalid("the window has ", shapes.Sample(window.size(0)),
                   " elements, but frame_length is ", length);
  }
  if (shapes.Less(x.size(1), length)) {
    return Invalid("the signal ", shapes.Describe(x.shape()), " is shorter than a frame of ",
                   length);
  }

  const Shape batch = {x.size(0), (x.size(1) - length) / step + 1};
  const bool is_precise = window.defined() && length <= kLongestPreciseFrame;
  const DType working = is_precise ? DType::kFloat64 : WorkingType(x.dtype());
  const auto widened = [=](const Expr& part) {
    return Convert(part, kernel::ComputeType(working));
  };
  const auto sample = [=](const Index& i) {
    Complex value = SampleAt(x, is_complex, i.At({i[1], i[2] * step + i[0]}));
    if (!window.defined()) return value;
    const Expr weight = widened(window[i.At({i[0]})]);
    return Complex{widened(value.real) * weight, widened(value.imaginary) * weight};
  };
  const Operand spectra = FourierTransform(op, working, length, batch, !is_complex, sample);
  const int64_t bins = op.attributes().Int("onesided", 1) != 0 ? length / 2 + 1 : length;
  return op.Define(0, x.dtype(), {batch[0], batch[1], bins, 2},
                   [=](const Index& i) { return Convert(Bin(spectra, i, 2), x.compute_type()); });
}

// The bands' edges are rounded down to bins, so they are worked out here, in float64.
Status ExpandMelWeightMatrix(Expansion& op) {
  double values[5];
  for (int k = 0; k < 5; ++k) {
    FERRITE_TRY(k < 3 ? RequireInteger(op, k) : RequireFloat(op, k));
    FERRITE_TRY(RequireScalar(op, k));
    FERRITE_ASSIGN(const std::vector<double> elements, op.InputDoubles(k));
    values[k] = elements[0];
  }
  const auto [bands, length, rate, lowest, highest] = values;
  if (bands < 0 || bands > kMostMelBands || length < 1 || length > kLongestTransform || rate < 1) {
    return Invalid("cannot make ", bands, " bands for a transform of length ", length, " at ", rate,
                   " samples a second");
  }
  if (!(lowest >= 0 && lowest <= highest && highest <= rate)) {
    return Invalid("the edges ", lowest, " and ", highest, " must rise from 0 to the sample rate");
  }
  const double low = std::log1p(lowest / 700), high = std::log1p(highest / 700);
  std::vector<double> edges(static_cast<size_t>(bands) + 2);
  for (size_t k = 0; k < edges.size(); ++k) {
    const double hertz =
        700 * std::expm1(low + (high - low) * static_cast<double>(k) / (bands + 2));
    edges[k] = std::floor((length + 1) * hertz / rate);
  }
  const ValueId table = op.Constant(Tensor::FromDoubles(DType::kInt32, {std::ssize(edges)}, edges));
  op.SetOutput(0, op.Emit("ferrite.Triangles", {table},
                          {{"rows", static_cast<int64_t>(length) / 2 + 1},
                           {"dtype", op.attributes().Int("output_datatype", 1)}}));
  return OkStatus();
}

// ferrite.Triangles(edges): column k rises from row edges[k] to 1 at the next edge, and falls to 0
// at the one after.
Status LowerTriangles(Lowering& op) {
  const Operand edges = op.Input(0);
  FERRITE_ASSIGN(const DType dtype, ElementType(op.attributes().Int("dtype")));
  const kernel::Type type = dtype == DType::kFloat64 ? kernel::Type::kF64 : kernel::Type::kF32;
  const Operand y = Stored(op, dtype, {op.attributes().Int("rows"), edges.size(0) - 2},
                           [](const Index&) { return Expr(0); });
  op.Launch({y.size(1)}, [=](const Index& i) {
    const auto edge = [&](int k, kernel::Type as) { return Convert(edges[i.At({i[0] + k})], as); };
    const Expr first = Max(edge(0, kernel::Type::kIndex), 0);
    const Expr last = Min(edge(2, kernel::Type::kIndex), y.size(0) - 1);
    i.body().For(Max(last - first + 1, 0), [&](const Expr& k) {
      const Expr row = Convert(first + k, type), peak = edge(1, type);
      const Expr foot = Select(row < peak, edge(0, type), edge(2, type));
      y.Store(i.At({first + k, i[0]}),
              Select(row == peak, 1, Max((row - foot) / (peak - foot), 0)));
    });
  });
  return op.SetOutput(0, y);
}

constexpr Operator kSignalOperators[] = {
    {"DFT", LowerDft},
    {"MelWeightMatrix", nullptr, ExpandMelWeightMatrix},
    {"STFT", LowerStft},
    {"ferrite.Triangles", LowerTriangles},
};

}  // namespace

std::span<const Operator> SignalOperators() { return kSignalOperators; }

}  // namespace ferrite::ops
