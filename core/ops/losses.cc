// The losses of classifiers.

#include <array>

#include "core/ops/indexing.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

Status CheckLossInputs(const OpContext& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireInteger(op, 1));
  FERRITE_TRY(RequireSameType(op, {0, 2}));
  FERRITE_TRY(RequireRankAtLeast(op, 0, 2));
  const Shape& scores = op.InputType(0).shape;
  Shape samples = scores;
  samples.erase(samples.begin() + 1);
  FERRITE_TRY(RequireShape(op, 1, "the tensor of labels", samples));
  return RequireShape(op, 2, "the vector of weights", {scores[1]});
}

Status LowerNegativeLogLikelihood(Lowering& op) {
  FERRITE_TRY(CheckLossInputs(op));
  enum { kMean, kSum, kNone };
  FERRITE_ASSIGN(const int reduction, ReadChoice(op, "reduction", {"mean", "sum", "none"}));
  const Operand x = ZerosIfEmpty(op, op.Input(0), std::array{1}), labels = op.Input(1);
  const Operand weights = op.HasInput(2) ? ZerosIfEmpty(op, op.Input(2), std::array{0}) : Operand();
  const bool ignores = op.attributes().Has("ignore_index");
  const int64_t ignored = op.attributes().Int("ignore_index");
  // A sample's weight, times its negated score if `scored`.
  const auto term = [=](bool scored) {
    return [=](const Index& i) {
      Body& body = i.body();
      const auto counted = [&] {
        const Expr label = CheckedIndex(body, labels[i], 1, x.size(1)).position;
        Expr weight = weights.defined() ? weights[i.At({label})] : Convert(1, x.compute_type());
        if (!scored) return weight;
        Index at = i;
        at.insert(at.begin() + 1, label);
        return -x[at] * weight;
      };
      if (!ignores) return counted();
      return body.Choose(Convert(labels[i], Type::kI64) != ignored, counted,
                         [&] { return Convert(0, x.compute_type()); });
    };
  };
  if (reduction == kNone) return op.Define(0, x.dtype(), labels.shape(), term(true));

  const auto total = [&](bool scored) {
    return Reduced(op, {Op::kAdd, WorkingType(x.dtype()), labels.shape(),
                        AxisRange(0, labels.rank()), term(scored)});
  };
  const Operand sum = total(true);
  const Operand divisor = reduction == kMean ? total(false) : Operand();
  return op.Define(0, x.dtype(), {}, [=](const Index& i) {
    const Expr value = ReadScalar(sum, i.body());
    return divisor.defined() ? value / ReadScalar(divisor, i.body()) : value;
  });
}

Status ExpandSoftmaxCrossEntropy(Expansion& op) {
  FERRITE_TRY(CheckLossInputs(op));
  const DType dtype = op.InputType(0).dtype, working = WorkingType(dtype);
  const ValueId log_probabilities =
      op.Emit("LogSoftmax", {Converted(op, op.Input(0), working)}, {{"axis", int64_t{1}}});
  const ValueId weights = op.HasInput(2) ? Converted(op, op.Input(2), working) : ValueId();
  const ValueId loss = op.Emit("NegativeLogLikelihoodLoss",
                               {log_probabilities, op.Input(1), weights}, op.attributes());
  op.SetOutput(0, Converted(op, loss, dtype));
  op.SetOutput(1, Converted(op, log_probabilities, dtype));
  return OkStatus();
}

constexpr Operator kLossOperators[] = {
    {"NegativeLogLikelihoodLoss", LowerNegativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", nullptr, ExpandSoftmaxCrossEntropy},
};

}  // namespace

std::span<const Operator> LossOperators() { return kLossOperators; }

}  // namespace ferrite::ops
