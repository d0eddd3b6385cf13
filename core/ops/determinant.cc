// Det, by Gaussian elimination with partial pivoting.

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// Step k reads what is left of each matrix in one half of `matrices`, and writes the other.
struct Elimination {
  Operand matrices;  // [2, count, size, size]
  Operand pivot_rows;
  Operand determinants;

  Expr Element(const Index& i, const Expr& row, const Expr& column) const {
    return matrices[i.At({i.body().Iteration() % 2, i[0], row, column})];
  }

  void ChoosePivot(const Index& i) const {
    Body& body = i.body();
    const Expr k = body.Iteration();
    const Body::Values best =
        body.Fold(Expr(matrices.size(2)) - k - 1, {k, Element(i, k, k)},
                  [&](const Expr& step, const Body::Values& state) {
                    const Expr row = k + 1 + step;
                    const Expr rival = Element(i, row, k);
                    const Expr wins = Abs(rival) > Abs(state[1]) || IsNan(rival);
                    return Body::Values{Select(wins, row, state[0]), Select(wins, rival, state[1])};
                  });
    pivot_rows.Store(i, best[0]);
    determinants.Store(i, determinants[i] * Select(best[0] == k, best[1], -best[1]));
  }

  void Eliminate(const Index& i) const {
    const Expr k = i.body().Iteration();
    i.body().If(i[1] > k, [&] {
      const Expr pivot_row = Convert(pivot_rows[i.At({i[0]})], Type::kIndex);
      const Expr row = Select(i[1] == pivot_row, k, i[1]);
      const Expr pivot = Element(i, pivot_row, k);
      const Expr factor = Select(pivot == 0, 0, Element(i, row, k) / pivot);
      matrices.Store(i.At({(k + 1) % 2, i[0], i[1], i[2]}),
                     Element(i, row, i[2]) - factor * Element(i, pivot_row, i[2]));
    });
  }
};

Status LowerDet(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  const Operand x = op.Input(0);
  const Dim size = x.shape().back();
  if (!op.shapes().Equal(x.size(x.rank() - 2), size)) {
    return Invalid("the matrices of shape ", op.shapes().Describe(x.shape()), " are not square");
  }
  const Shape batch = SubShape(x.shape(), 0, x.rank() - 2);
  const Dim count = ElementCount(batch);
  const DType dtype = WorkingType(x.dtype());
  const Elimination steps = {op.Scratch(dtype, {2, count, size, size}),
                             op.Scratch(DType::kInt32, {count}),
                             Stored(op, dtype, {count}, [](const Index&) { return Expr(1); })};
  const Operand stack = x.Reshaped({1, count, size, size});
  op.Fill(steps.matrices, Shape(4), stack.shape(), [=](const Index& i) { return stack[i]; });
  op.Repeat(size, {{{count}, [=](const Index& i) { steps.ChoosePivot(i); }},
                   {{count, size, size}, [=](const Index& i) { steps.Eliminate(i); }}});
  return op.Define(0, x.dtype(), batch,
                   [=](const Index& i) { return steps.determinants[i.At({Flatten(i, batch)})]; });
}

constexpr Operator kDeterminantOperators[] = {{"Det", LowerDet}};

}  // namespace

std::span<const Operator> DeterminantOperators() { return kDeterminantOperators; }

}  // namespace ferrite::ops
