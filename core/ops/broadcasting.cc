#include "core/ops/broadcasting.h"

#include <algorithm>
#include <map>

#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

// Whether `size` is a symbol that may be 1, or the largest of some. If so, adds them to `symbols`.
bool IsFlexible(const Dim& size, std::map<int, Dim>& symbols) {
  if (size.terms().size() != 1 || size.terms()[0].factors.size() != 1) return false;
  const Atom& atom = size.terms()[0].factors[0];
  if (size != ToDim(atom)) return false;
  if (atom.kind == Atom::Kind::kMax) {
    return IsFlexible(atom.a, symbols) && IsFlexible(atom.b, symbols);
  }
  if (atom.kind != Atom::Kind::kSymbol || atom.min != 1) return false;
  symbols.emplace(atom.id, size);
  return true;
}

// The size `from_end` axes before the end of input k, where a missing axis has size 1.
Dim SizeFromEnd(const OpContext& op, int k, int from_end) {
  const TensorType& type = op.InputType(k);
  return from_end <= type.rank() ? type.shape[type.rank() - from_end] : Dim(1);
}

// The common size of an axis along which some input is flexible. Nothing for any other axis, and
// for sample sizes that do not broadcast.
std::optional<Dim> FlexibleSize(const OpContext& op, int from_end) {
  std::map<int, Dim> symbols;
  Dim common = 1;
  for (int k = 0; k < op.input_count(); ++k) {
    const Dim size = SizeFromEnd(op, k, from_end);
    if (IsFlexible(size, symbols) || size == 1) continue;
    if (size.LowerBound() < 2) return std::nullopt;
    common = size;
  }
  if (symbols.empty()) return std::nullopt;
  if (common == 1) {
    for (const auto& [id, symbol] : symbols) common = Max(common, symbol);
  }
  for (int k = 0; k < op.input_count(); ++k) {
    const Dim size = SizeFromEnd(op, k, from_end);
    if (!op.shapes().Equal((size - 1) * (size - common), 0)) return std::nullopt;
  }
  return common;
}

// `x` at the sizes that `flexible` gives, which counts axes from the end.
Operand Stretched(Lowering& op, const Operand& x, const std::vector<std::optional<Dim>>& flexible) {
  Shape shape = x.shape();
  Shape steps(shape.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<Dim>& common = flexible[x.rank() - 1 - axis];
    if (!common || shape[axis] == *common) continue;
    steps[axis] = Min(shape[axis] - 1, 1);
    shape[axis] = *common;
  }
  if (shape == x.shape()) return x;
  return op.Compute(x.dtype(), shape, [=](const Index& i) {
    Index at = i;
    for (int axis = 0; axis < x.rank(); ++axis) at[axis] = i[axis] * steps[axis];
    return x[at];
  });
}

}  // namespace

StatusOr<std::vector<Operand>> BroadcastInputs(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, op.input_count()));
  std::vector<std::optional<Dim>> flexible;
  for (int k = 0; k < op.input_count(); ++k) {
    while (std::ssize(flexible) < op.InputType(k).rank()) {
      flexible.push_back(FlexibleSize(op, static_cast<int>(flexible.size()) + 1));
    }
  }
  std::vector<Operand> inputs;
  Shape shape;
  for (int k = 0; k < op.input_count(); ++k) {
    inputs.push_back(Stretched(op, op.Input(k), flexible));
    FERRITE_ASSIGN(shape, op.BroadcastShape(shape, inputs.back().shape()));
  }
  for (Operand& input : inputs) input = input.BroadcastTo(shape);
  return inputs;
}

}  // namespace ferrite::ops
