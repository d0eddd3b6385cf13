// Operators that keep a region of their input and fill the rest.

#include <numeric>

#include "core/ops/expansion.h"
#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

enum class PadMode { kConstant, kEdge, kReflect, kWrap };

// Negative pads crop an axis first, and then positive ones extend what is kept.
struct PaddedAxis {
  int axis = 0;
  Dim first_kept;
  Dim kept;
  Dim before;
  Dim after;
  bool reflects_once = false;
};

// The axes that change.
StatusOr<std::vector<PaddedAxis>> ReadPads(Lowering& op, const Operand& x, PadMode mode) {
  ShapeContext& shapes = op.shapes();
  FERRITE_ASSIGN(const std::vector<Dim> pads, op.InputDims(1));
  std::vector<int64_t> given_axes(x.rank());
  std::iota(given_axes.begin(), given_axes.end(), 0);
  if (op.HasInput(3)) {
    FERRITE_ASSIGN(given_axes, op.InputInts(3));
  }
  FERRITE_ASSIGN(const std::vector<int> axes, NormaliseAxes(given_axes, x.rank()));
  if (pads.size() != 2 * axes.size()) {
    return Invalid(axes.size(), " axes need ", 2 * axes.size(), " pads, but there are ",
                   pads.size());
  }
  const auto positive_part = [&](const Dim& pad) { return shapes.Less(pad, 0) ? Dim(0) : pad; };
  std::vector<PaddedAxis> padded;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim& begin = pads[k];
    const Dim& end = pads[k + axes.size()];
    if (begin == 0 && end == 0) continue;
    PaddedAxis p = {.axis = axes[k], .before = positive_part(begin), .after = positive_part(end)};
    p.first_kept = p.before - begin;
    p.kept = x.size(p.axis) - p.first_kept - (p.after - end);
    const Dim size = p.before + p.kept + p.after;
    const bool nothing_to_repeat =
        mode != PadMode::kConstant && shapes.AtMost(p.kept, 0) && shapes.Less(0, size);
    if (shapes.Less(size, 0) || nothing_to_repeat) {
      return Invalid("pads ", shapes.Describe(pads), " leave too few elements on axis ", p.axis,
                     " of shape ", shapes.Describe(x.shape()));
    }
    // Cropping more than the axis has leaves only filler, and positions that may not fit an index.
    if (shapes.Less(p.kept, 0)) p = {.axis = p.axis, .before = size};
    p.reflects_once =
        mode == PadMode::kReflect && shapes.Less(p.before, p.kept) && shapes.Less(p.after, p.kept);
    padded.push_back(std::move(p));
  }
  return padded;
}

// The kept element that supplies `position`, which counts from the first one kept.
Expr SourcePosition(const Expr& position, const PaddedAxis& p, PadMode mode) {
  switch (mode) {
    case PadMode::kConstant:
      break;
    case PadMode::kEdge:
      return Clamp(position, 0, p.kept - 1);
    case PadMode::kWrap:
      return FloorMod(position, p.kept);
    case PadMode::kReflect: {
      const Dim period = 2 * (p.kept - 1);
      const Expr phase = p.reflects_once ? Max(position, -position) : FloorMod(position, period);
      return Min(phase, period - phase);
    }
  }
  return position;
}

Status LowerPad(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const PadMode mode,
                 ReadChoice<PadMode>(op, "mode", {"constant", "edge", "reflect", "wrap"}));
  FERRITE_ASSIGN(const std::vector<PaddedAxis> padded, ReadPads(op, x, mode));
  // Exporters also omit the constant by giving an empty one.
  Operand constant = op.Input(2);
  if (constant.defined() && ElementCount(constant.shape()) == 0) constant = Operand();
  if (constant.defined()) {
    FERRITE_TRY(RequireSameType(op, {0, 2}));
    FERRITE_TRY(RequireScalar(op, 2));
  }
  Shape shape = x.shape();
  for (const PaddedAxis& p : padded) shape[p.axis] = p.before + p.kept + p.after;

  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i;
    Expr inside;
    const auto require = [&](const Expr& test) {
      inside = inside.defined() ? inside && test : test;
    };
    for (const PaddedAxis& p : padded) {
      const Expr position = i[p.axis] - p.before;
      at[p.axis] = SourcePosition(position, p, mode) + p.first_kept;
      if (p.before != 0) require(position >= 0);
      if (p.after != 0) require(position < p.kept);
    }
    if (mode != PadMode::kConstant || !inside.defined()) return x[at];
    const Expr filler =
        constant.defined() ? ReadScalar(constant, i.body()) : Convert(0, x.compute_type());
    return i.body().Choose(
        inside, [&] { return x[at]; }, [&] { return filler; });
  });
}

// An odd element is added at the end, or cut from the end.
Status ExpandCenterCropPad(Expansion& op) {
  const Shape shape = op.InputType(0).shape;
  FERRITE_ASSIGN(const Shape wanted, op.InputDims(1));
  FERRITE_TRY(RequireSizes(op, wanted, "the shape"));
  std::vector<int64_t> every_axis(shape.size());
  std::iota(every_axis.begin(), every_axis.end(), 0);
  FERRITE_ASSIGN(const std::vector<int> axes,
                 NormaliseAxes(op.attributes().Ints("axes", every_axis), op.InputType(0).rank()));
  if (wanted.size() != axes.size()) {
    return Invalid("the shape ", op.shapes().Describe(wanted), " must have ", axes.size(),
                   " sizes");
  }
  Shape pads(2 * shape.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim growth = wanted[k] - shape[axes[k]];
    pads[axes[k]] = op.shapes().Less(growth, 0) ? -(-growth / 2) : growth / 2;
    pads[axes[k] + shape.size()] = growth - pads[axes[k]];
  }
  op.SetOutput(0, op.Emit("Pad", {op.Input(0), op.Sizes(pads)}));
  return OkStatus();
}

// Keeps the elements on and above diagonal k of each matrix, or on and below it.
Status LowerTrilu(Lowering& op) {
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireScalar(op, 1));
  const bool upper = op.attributes().Int("upper", 1) != 0;
  return op.Define(0, [upper, x = op.Input(0), k = op.Input(1)](const Index& i) {
    const int rows = x.rank() - 2;
    Expr border = Dim(0);
    if (k.defined()) {
      const Expr given = Convert(ReadScalar(k, i.body()), kernel::Type::kI64);
      border = Convert(Clamp(given, -x.size(rows), x.size(rows + 1)), kernel::Type::kIndex);
    }
    const Expr diagonal = i[rows + 1] - i[rows];
    return Select(upper ? diagonal >= border : diagonal <= border, x[i],
                  Convert(0, x.compute_type()));
  });
}

constexpr Operator kPaddingOperators[] = {
    {"CenterCropPad", nullptr, ExpandCenterCropPad},
    {"Pad", LowerPad},
    {"Trilu", LowerTrilu},
};

}  // namespace

std::span<const Operator> PaddingOperators() { return kPaddingOperators; }

}  // namespace ferrite::ops
