#include "core/ops/compaction.h"

#include "core/ops/reducing.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

constexpr int64_t kCompactedBlock = 64;

Expr BlockLength(const Dim& size, const Expr& block) {
  return Max(Min(size - block * kCompactedBlock, kCompactedBlock), 0);
}

}  // namespace

Shape Compaction::CountsShape() const {
  Shape counts = shape;
  counts[axis] = CeilDiv(shape[axis], kCompactedBlock) + 1;
  return counts;
}

Operand Compaction::CountsBefore(Lowering& op) const {
  const Operand counts = Stored(op, DType::kInt32, CountsShape(), [*this](const Index& i) {
    return i.body().Sum(BlockLength(shape[axis], i[axis]), [&](const Expr& k) {
      return Convert(chosen(i.With(axis, i[axis] * kCompactedBlock + k)), Type::kI32);
    });
  });
  return Scanned(op, counts, {.axis = axis, .exclusive = true});
}

Expr Compaction::Total(const Operand& counts, const Index& i) const {
  return Convert(counts[i.With(axis, counts.size(axis) - 1)], Type::kIndex);
}

void Compaction::ForEach(
    Lowering& op, const Operand& counts,
    const std::function<void(const Index& at, const Expr& number)>& visit) const {
  Shape blocks = CountsShape();
  blocks[axis] = blocks[axis] - 1;
  op.Launch(blocks, [*this, counts, visit](const Index& i) {
    Body& body = i.body();
    const Expr first = Convert(counts[i], Type::kIndex);
    const Expr end = Convert(counts[i.With(axis, i[axis] + 1)], Type::kIndex);
    const auto step = [&](const Expr& k, const Body::Values& state) {
      const Expr& number = state[0];
      body.BreakIf(number >= end);
      const Index at = i.With(axis, i[axis] * kCompactedBlock + k);
      const Expr is_chosen = chosen(at);
      visit(at, number);
      return Body::Values{number + Convert(is_chosen, Type::kIndex)};
    };
    body.Fold(BlockLength(shape[axis], i[axis]), {first}, step);
  });
}

}  // namespace ferrite::ops
