// Random operators. Each is arithmetic on noise, and noise is a pure function of an element's
// position and of a ferrite.Entropy, which is a new input in every run. So nothing random is ever
// folded or merged, and every provider draws the same numbers.

#include <bit>
#include <numbers>

#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/philox.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

using kernel::Type;

// A number in [0, 1), from as many bits as `type` holds exactly.
Expr Fraction(const Expr& high, const Expr& low, Type type) {
  const auto top = [&](const Expr& word, int bits) {
    return Convert(Convert(word >> (32 - bits), Type::kI32), type);
  };
  if (type == Type::kF32) return top(high, 24) * 0x1p-24;
  return top(high, 27) * 0x1p-27 + top(low, 26) * 0x1p-53;
}

// ferrite.Noise(entropy, shape) is uniform in [0, 1), or with `normal` standard normal. `key`
// replaces the session's seed.
Status LowerNoise(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  FERRITE_ASSIGN(const Shape shape, op.InputDims(1));
  FERRITE_TRY(RequireSizes(op, shape, "the shape"));
  FERRITE_ASSIGN(const DType dtype, ElementType(op.attributes().Int("dtype")));
  const bool normal = op.attributes().Int("normal") != 0;
  const bool has_key = op.attributes().Has("key");
  const auto own_key = static_cast<uint64_t>(op.attributes().Int("key"));
  const bool is_huge = op.shapes().Less(UINT32_MAX, ElementCount(shape));
  return op.Define(0, dtype, shape, [=, entropy = op.Input(0)](const Index& i) {
    const auto word = [&](int k) { return entropy[i.At({Dim(k)})]; };
    const auto narrow = [](const Expr& value) { return Convert(value, Type::kU32); };
    std::array<Expr, 2> key = {narrow(own_key & UINT32_MAX), narrow(own_key >> 32)};
    if (!has_key) key = {word(0), word(1)};
    const Expr position = Flatten(i, shape);
    const Expr beyond = is_huge ? Convert(position, Type::kI64) >> 32 : Expr(0);
    const auto bits = Philox({narrow(position), narrow(beyond), word(2), word(3)}, key);
    const Type type = kernel::ComputeType(dtype);
    Expr uniform = Fraction(bits[0], bits[1], type);
    if (!normal) return uniform;
    // The Box-Muller transform.
    return Sqrt(Log(1 - uniform) * -2) *
           Cos(Fraction(bits[2], bits[3], type) * (2 * std::numbers::pi));
  });
}

// ferrite.PickOutcome(totals[N, C], fractions[N, S]) finds, in rows of running totals, the first
// that exceeds each fraction of the last.
Status LowerPickOutcome(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  const Operand totals = op.Input(0), fractions = op.Input(1);
  const Dim last = totals.size(1) - 1;
  return op.Define(0, DType::kInt32, fractions.shape(), [=](const Index& i) {
    const Expr whole = totals[i.With(1, last)];
    const Expr wanted = fractions[i] * whole;
    const auto halve = [&](const Expr&, const Body::Values& bounds) {
      const Expr middle = bounds[0] + ((bounds[1] - bounds[0]) >> 1);
      const Expr total = totals[i.With(1, middle)];
      // `wanted` may have rounded up to the whole, past outcomes that are impossible.
      const Expr passed = total <= wanted && total < whole;
      return Body::Values{Select(passed, middle + 1, bounds[0]), Select(passed, bounds[1], middle)};
    };
    return i.body().Fold(CeilLog2(last + 1), {Convert(0, Type::kIndex), last}, halve)[0];
  });
}

DType NoiseType(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

ValueId Noise(Expansion& op, ValueId shape, DType dtype, bool normal = false) {
  Attributes attributes = {{"dtype", static_cast<int64_t>(dtype)},
                           {"normal", static_cast<int64_t>(normal)}};
  if (const auto* seed = op.attributes().Find<float>("seed")) {
    attributes.Set("key", int64_t{std::bit_cast<uint32_t>(*seed)});
  } else if (op.attributes().Has("seed")) {
    attributes.Set("key", op.attributes().Int("seed"));
  }
  return op.Emit("ferrite.Noise", {op.Emit("ferrite.Entropy", {}), shape}, std::move(attributes));
}

StatusOr<DType> ResultType(const OpContext& op, DType otherwise) {
  if (!op.attributes().Has("dtype")) return otherwise;
  return ElementType(op.attributes().Int("dtype"));
}

// RandomUniform and RandomNormal, and their forms that are like an input.
template <bool kNormal>
Status ExpandDistribution(Expansion& op) {
  const Attributes& attributes = op.attributes();
  const bool like = op.HasInput(0);
  FERRITE_ASSIGN(const DType dtype, ResultType(op, like ? op.InputType(0).dtype : DType::kFloat32));
  if (!IsFloat(dtype)) {
    return Invalid("the result must hold floats, but is ", std::string(Name(dtype)));
  }
  const double offset = attributes.Float(kNormal ? "mean" : "low", 0);
  const double scale =
      kNormal ? attributes.Float("scale", 1) : attributes.Float("high", 1) - offset;
  const ValueId shape = like ? op.Emit("Shape", {op.Input(0)}) : op.Ints(attributes.Ints("shape"));
  const DType working = NoiseType(dtype);
  const ValueId scaled =
      op.Emit("Mul", {Noise(op, shape, working, kNormal), op.Scalar(working, scale)});
  op.SetOutput(0, Converted(op, op.Emit("Add", {scaled, op.Scalar(working, offset)}), dtype));
  return OkStatus();
}

Status ExpandBernoulli(Expansion& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_ASSIGN(const DType dtype, ResultType(op, op.InputType(0).dtype));
  const DType working = NoiseType(op.InputType(0).dtype);
  const ValueId noise = Noise(op, op.Emit("Shape", {op.Input(0)}), working);
  op.SetOutput(0,
               Converted(op, op.Emit("Less", {noise, Converted(op, op.Input(0), working)}), dtype));
  return OkStatus();
}

Status ExpandMultinomial(Expansion& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  FERRITE_TRY(RequireRank(op, 0, 2));
  FERRITE_ASSIGN(const DType dtype, ResultType(op, DType::kInt32));
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    return Invalid("dtype must be int32 or int64, but is ", std::string(Name(dtype)));
  }
  const TensorType logits = op.InputType(0);
  if (op.shapes().Equal(logits.shape[1], 0)) return Invalid("there are no classes to draw from");
  const DType working = NoiseType(logits.dtype);
  const ValueId weights = op.Emit("Softmax", {Converted(op, op.Input(0), working)});
  const ValueId totals = op.Emit("CumSum", {weights, op.Ints({1})});
  const ValueId shape = op.Sizes({logits.shape[0], op.attributes().Int("sample_size", 1)});
  const ValueId outcomes = op.Emit("ferrite.PickOutcome", {totals, Noise(op, shape, working)});
  op.SetOutput(0, Converted(op, outcomes, dtype));
  return OkStatus();
}

// A Dropout that does not train stays as it is.
Status ExpandDropout(Expansion& op) {
  if (!op.HasInput(2)) return OkStatus();
  FERRITE_TRY(RequireScalar(op, 1));
  FERRITE_TRY(RequireScalar(op, 2));
  FERRITE_ASSIGN(const std::vector<int64_t> training, op.InputInts(2));
  if (training[0] == 0) return OkStatus();
  const DType dtype = op.InputType(0).dtype, working = NoiseType(dtype);
  const ValueId ratio = op.HasInput(1)
                            ? op.Emit("Reshape", {Converted(op, op.Input(1), working), op.Ints({})})
                            : op.Scalar(working, 0.5);
  const ValueId noise = Noise(op, op.Emit("Shape", {op.Input(0)}), working);
  const ValueId mask = op.Emit("GreaterOrEqual", {noise, ratio});
  const ValueId share = op.Emit("Sub", {op.Scalar(working, 1), ratio});
  const ValueId scaled = op.Emit("Div", {Converted(op, op.Input(0), working), share});
  op.SetOutput(0, Converted(op, op.Emit("Where", {mask, scaled, op.Scalar(working, 0)}), dtype));
  op.SetOutput(1, mask);
  return OkStatus();
}

Status LowerDropout(Lowering& op) {
  const Operand x = op.Input(0);
  FERRITE_TRY(op.SetOutput(0, x));
  if (!op.HasOutput(1)) return OkStatus();
  return op.Define(1, DType::kBool, x.shape(), [](const Index&) { return Expr(true); });
}

constexpr Operator kRandomOperators[] = {
    {"Bernoulli", nullptr, ExpandBernoulli},
    {"Dropout", LowerDropout, ExpandDropout},
    {"Multinomial", nullptr, ExpandMultinomial},
    {"RandomNormal", nullptr, ExpandDistribution<true>},
    {"RandomNormalLike", nullptr, ExpandDistribution<true>},
    {"RandomUniform", nullptr, ExpandDistribution<false>},
    {"RandomUniformLike", nullptr, ExpandDistribution<false>},
    {"ferrite.Noise", LowerNoise},
    {"ferrite.PickOutcome", LowerPickOutcome},
};

}  // namespace

std::span<const Operator> RandomOperators() { return kRandomOperators; }

}  // namespace ferrite::ops
