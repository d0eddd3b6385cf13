// Operators that put the contents of windows back where the windows were.

#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"
#include "core/ops/window.h"

namespace ferrite::ops {
namespace {

// Each pixel sums the taps that lie on it, so no two points write one element.
Status LowerCol2Im(Lowering& op) {
  FERRITE_TRY(RequireRank(op, 0, 3));
  const Operand x = op.Input(0);
  ShapeContext& shapes = op.shapes();
  FERRITE_ASSIGN(Shape shape, ShapeFromInput(op, 1, "image_shape"));
  FERRITE_ASSIGN(const std::vector<int64_t> sizes, op.InputInts(2));
  const Shape block(sizes.begin(), sizes.end());
  const Dim taps = ElementCount(block);
  shape.insert(shape.begin(), {x.size(0), x.size(1) / taps});
  FERRITE_ASSIGN(const Window window, SlidingWindow(op, sizes, shape));
  const Shape windows = SubShape(OutputShape(window, 1, 1), 2, static_cast<int>(shape.size()));
  if (!shapes.Equal(x.size(1) % taps, 0) || !shapes.Equal(x.size(2), ElementCount(windows))) {
    return Invalid("the input ", shapes.Describe(x.shape()), " does not hold ",
                   shapes.Describe(windows), " blocks of ", shapes.Describe(block));
  }
  const kernel::Type type = x.dtype() == DType::kBool ? kernel::Type::kI32 : x.compute_type();
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Body& body = i.body();
    return ReduceTaps(body, window, kernel::Op::kAdd, false, [&](const std::vector<Expr>& tap) {
      std::vector<Expr> source;
      Expr inside = true;
      for (size_t k = 0; k < tap.size(); ++k) {
        const Expr offset = i[k + 2] - window[k].Position(0, tap[k]);
        source.push_back(offset / window[k].stride);
        inside = inside && offset % window[k].stride == 0 && offset >= 0 && source[k] < windows[k];
      }
      const Index at = i.At({i[0], i[1] * taps + Flatten(tap, block), Flatten(source, windows)});
      return body.Choose(
          inside, [&] { return Convert(x[at], type); }, [&] { return Convert(0, type); });
    });
  });
}

Status ExpandMaxUnpool(Expansion& op) {
  FERRITE_TRY(RequireNumeric(op, 0));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 3));
  const TensorType x = op.InputType(0);
  ShapeContext& shapes = op.shapes();
  FERRITE_TRY(RequireShape(op, 1, "the tensor of indices", x.shape));
  Shape shape;
  if (op.HasInput(2)) {
    FERRITE_ASSIGN(shape, ShapeFromInput(op, 2, "output_shape"));
    if (shape.size() != x.shape.size()) {
      return Invalid("output_shape ", shapes.Describe(shape), " must have ", x.rank(), " sizes");
    }
  } else {
    FERRITE_ASSIGN(const Window window, TransposedWindow(op, op.attributes().Ints("kernel_shape")));
    shape = OutputShape(window, x.shape[0], x.shape[1]);
  }
  const ValueId zeros = op.Emit("Expand", {op.Scalar(x.dtype, 0), op.Sizes({ElementCount(shape)})});
  const Shape flat = {ElementCount(x.shape)};
  const ValueId filled = op.Emit(
      "ScatterElements", {zeros, Reshaped(op, op.Input(1), flat), Reshaped(op, op.Input(0), flat)});
  op.SetOutput(0, Reshaped(op, filled, shape));
  return OkStatus();
}

constexpr Operator kUnfoldingOperators[] = {
    {"Col2Im", LowerCol2Im},
    {"MaxUnpool", nullptr, ExpandMaxUnpool},
};

}  // namespace

std::span<const Operator> UnfoldingOperators() { return kUnfoldingOperators; }

}  // namespace ferrite::ops
