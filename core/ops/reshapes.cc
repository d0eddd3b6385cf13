// Views that rearrange or repeat every element of their input.

#include <algorithm>

#include "core/ops/indexing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

// In the requested shape, 0 copies the input's size unless `allowzero` is set, and one -1 stands
// for whatever size is left.
Status LowerReshape(Lowering& op) {
  ShapeContext& shapes = op.shapes();
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const Shape requested, op.InputDims(1));
  const auto refuse = [&](const char* reason) {
    return Invalid("cannot reshape ", shapes.Describe(x.shape()), " to ",
                   shapes.Describe(requested), reason);
  };
  const bool zero_copies = op.attributes().Int("allowzero") == 0;
  Shape shape = requested;
  Dim* inferred = nullptr;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    if (axis < x.rank() && size == x.size(axis)) continue;
    if (shapes.Less(size, 0)) {
      if (!shapes.Equal(size, -1)) return refuse(": a size is below -1");
      if (inferred != nullptr) return refuse(": only one size may be -1");
      inferred = &size;
      size = 1;
    } else if (zero_copies && shapes.Equal(size, 0)) {
      if (axis >= x.rank()) return refuse(": a 0 has no size to copy");
      size = x.size(axis);
    }
  }
  const Dim count = ElementCount(x.shape());
  if (inferred != nullptr) {
    const Dim others = ElementCount(shape);
    if (shapes.Equal(others, 0)) return refuse(": -1 could be any size");
    *inferred = count / others;
  }
  if (!shapes.Equal(ElementCount(shape), count)) return refuse("");
  return op.SetOutput(0, x.Reshaped(shape));
}

Status LowerFlatten(Lowering& op) {
  const Operand x = op.Input(0);
  const int64_t given = op.attributes().Int("axis", 1);
  int axis = x.rank();
  if (given != axis) {
    FERRITE_ASSIGN(axis, op.Axis(given, x.rank()));
  }
  return op.SetOutput(0, x.Reshaped({ElementCount(SubShape(x.shape(), 0, axis)),
                                     ElementCount(SubShape(x.shape(), axis, x.rank()))}));
}

// Without axes, every axis of size 1 goes.
Status LowerSqueeze(Lowering& op) {
  const Operand x = op.Input(0);
  std::vector<int> axes;
  if (op.HasInput(1)) {
    FERRITE_ASSIGN(const std::vector<int64_t> given, op.InputInts(1));
    FERRITE_ASSIGN(axes, NormaliseAxes(given, x.rank()));
  }
  Shape shape;
  std::vector<int> kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool listed = std::ranges::count(axes, axis) > 0;
    if ((listed || axes.empty()) && op.shapes().Equal(x.size(axis), 1)) continue;
    if (listed) {
      return Invalid("cannot squeeze axis ", axis, " of shape ", op.shapes().Describe(x.shape()),
                     ": its size is not 1");
    }
    kept.push_back(axis);
    shape.push_back(x.size(axis));
  }
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i.At(std::vector<Expr>(x.rank(), Dim(0)));
    for (size_t k = 0; k < kept.size(); ++k) at[kept[k]] = i[k];
    return x[at];
  });
}

Status LowerUnsqueeze(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const std::vector<int64_t> given, op.InputInts(1));
  FERRITE_ASSIGN(std::vector<int> axes,
                 NormaliseAxes(given, x.rank() + static_cast<int>(given.size())));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (int axis : axes) shape.insert(shape.begin() + axis, 1);
  return op.SetOutput(0, x.Reshaped(shape));
}

Status LowerTranspose(Lowering& op) {
  const Operand x = op.Input(0);
  std::vector<int64_t> reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  FERRITE_ASSIGN(const std::vector<int> permutation,
                 NormaliseAxes(op.attributes().Ints("perm", reversed), x.rank()));
  return op.SetOutput(0, x.Transposed(permutation));
}

Status LowerExpand(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const Shape requested, op.InputDims(1));
  FERRITE_TRY(RequireSizes(op, requested, "the shape"));
  FERRITE_ASSIGN(const Shape shape, op.BroadcastShape(x.shape(), requested));
  return op.SetOutput(0, x.BroadcastTo(shape));
}

Status LowerTile(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_ASSIGN(const Shape repeats, op.InputDims(1));
  if (std::ssize(repeats) != x.rank()) {
    return Invalid("there are ", repeats.size(), " repeats for a tensor of rank ", x.rank());
  }
  FERRITE_TRY(RequireSizes(op, repeats, "the repeats"));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(x.size(axis) * repeats[axis]);
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    Index at = i;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] != 1) at[axis] = FloorMod(i[axis], x.size(axis));
    }
    return x[at];
  });
}

// How DepthToSpace and SpaceToDepth lay a square block of pixels out along the channels.
struct Blocks {
  int64_t side = 1;
  // Channels split as [channel, row, column], not [row, column, channel].
  bool channel_first = false;
};

StatusOr<Blocks> ReadBlocks(const OpContext& op) {
  FERRITE_TRY(RequireRank(op, 0, 4));
  const int64_t side = op.attributes().Int("blocksize");
  if (side < 1 || side > ShapeContext::kMaxSymbol) {
    return Invalid("blocksize must be from 1 to ", ShapeContext::kMaxSymbol, ", but is ", side);
  }
  FERRITE_ASSIGN(const int mode, ReadChoice(op, "mode", {"DCR", "CRD"}));
  return Blocks{side, mode == 1};
}

StatusOr<Dim> DivideAxis(const OpContext& op, const Operand& x, int axis, int64_t parts) {
  if (op.shapes().Equal(x.size(axis) % parts, 0)) return x.size(axis) / parts;
  return Invalid("axis ", axis, " of shape ", op.shapes().Describe(x.shape()),
                 " is not a multiple of ", parts);
}

Status LowerDepthToSpace(Lowering& op) {
  FERRITE_ASSIGN(const Blocks blocks, ReadBlocks(op));
  const Operand x = op.Input(0);
  const int64_t side = blocks.side;
  FERRITE_ASSIGN(const Dim channels, DivideAxis(op, x, 1, side * side));
  const Shape shape = {x.size(0), channels, x.size(2) * side, x.size(3) * side};
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    const Expr pixel = i[2] % side * side + i[3] % side;
    const Expr depth =
        blocks.channel_first ? i[1] * (side * side) + pixel : pixel * channels + i[1];
    return x[i.At({i[0], depth, i[2] / side, i[3] / side})];
  });
}

Status LowerSpaceToDepth(Lowering& op) {
  FERRITE_ASSIGN(const Blocks blocks, ReadBlocks(op));
  const Operand x = op.Input(0);
  const int64_t side = blocks.side;
  FERRITE_ASSIGN(const Dim height, DivideAxis(op, x, 2, side));
  FERRITE_ASSIGN(const Dim width, DivideAxis(op, x, 3, side));
  const Shape shape = {x.size(0), x.size(1) * (side * side), height, width};
  return op.Define(0, x.dtype(), shape, [=](const Index& i) {
    const Expr channel = blocks.channel_first ? i[1] / (side * side) : i[1] % x.size(1);
    const Expr pixel = blocks.channel_first ? i[1] % (side * side) : i[1] / x.size(1);
    return x[i.At({i[0], channel, i[2] * side + pixel / side, i[3] * side + pixel % side})];
  });
}

constexpr Operator kReshapeOperators[] = {
    {"DepthToSpace", LowerDepthToSpace},
    {"Expand", LowerExpand},
    {"Flatten", LowerFlatten},
    {"Reshape", LowerReshape},
    {"SpaceToDepth", LowerSpaceToDepth},
    {"Squeeze", LowerSqueeze},
    {"Tile", LowerTile},
    {"Transpose", LowerTranspose},
    {"Unsqueeze", LowerUnsqueeze},
};

}  // namespace

std::span<const Operator> ReshapeOperators() { return kReshapeOperators; }

}  // namespace ferrite::ops
