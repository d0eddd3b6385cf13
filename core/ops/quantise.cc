// Linear quantisation, in both directions.

#include "core/kernel/codes.h"
#include "core/kernel/math.h"
#include "core/ops/indexing.h"
#include "core/ops/quantising.h"
#include "core/ops/reducing.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::Op;
using kernel::Type;

// Input 0 with its scales and zero points, all of one shape. That shape may have an axis more than
// the input's.
struct Quantisation {
  Operand x;
  Operand scale;
  Operand zero_point;  // Optional.
};

// Gives each element of `x` its own of input `k`, which is per tensor, per axis or per block.
StatusOr<Operand> Spread(Lowering& op, int k, const Operand& x) {
  Operand given = op.Input(k);
  ShapeContext& shapes = op.shapes();
  if (!given.defined()) return given;
  if (shapes.Equal(ElementCount(given.shape()), 1))
    return given.Reshaped({}).BroadcastTo(x.shape());
  const Shape& whole = op.InputType(0).shape;
  const int rank = static_cast<int>(whole.size());
  FERRITE_ASSIGN(const int axis, op.Axis(rank == 1 ? 0 : op.attributes().Int("axis", 1), rank));
  const int64_t block = op.attributes().Int("block_size");
  Shape needed = {whole[axis]};
  if (block > 0) {
    needed = whole;
    needed[axis] = CeilDiv(whole[axis], block);
  }
  if (needed.size() != given.shape().size() || !shapes.Equal(needed, given.shape())) {
    return Invalid(k == 1 ? "the scale" : "the zero point", " has shape ",
                   shapes.Describe(given.shape()), ", but an input of shape ",
                   shapes.Describe(whole), " with axis=", axis, " and block_size=", block,
                   " needs ", shapes.Describe(needed));
  }
  return op.Compute(given.dtype(), x.shape(), [=](const Index& i) {
    if (block == 0) return given[i.At({i[axis]})];
    if (x.rank() > rank) return given[i.At({i.begin(), i.end() - 1})];
    return given[i.With(axis, i[axis] / block)];
  });
}

StatusOr<Quantisation> ReadQuantisation(Lowering& op) {
  FERRITE_TRY(RequireInputs(op, 2));
  const int64_t block = op.attributes().Int("block_size");
  if (block < 0) return Invalid("block_size is ", block, ", but must not be negative");
  Quantisation q = {op.Input(0)};
  // Blocks along the last axis get an axis of their own, so that the inner loop has one scale.
  const int rank = q.x.rank();
  const int64_t axis = op.attributes().Int("axis", 1);
  if (block > 1 && rank > 0 && rank < kMaxRank && (axis == -1 || axis == rank - 1) &&
      q.x.shape().back() % block == 0) {
    Shape split = q.x.shape();
    split.back() = split.back() / block;
    split.emplace_back(block);
    q.x = q.x.Reshaped(split);
  }
  FERRITE_ASSIGN(q.scale, Spread(op, 1, q.x));
  FERRITE_ASSIGN(q.zero_point, Spread(op, 2, q.x));
  return q;
}

// The type that an attribute names, where 0 means `otherwise`.
StatusOr<DType> TypeAttribute(const OpContext& op, const char* name, DType otherwise) {
  const int64_t number = op.attributes().Int(name);
  return number == 0 ? otherwise : ElementType(number);
}

// The float `whole` as the nearest integer that `dtype` holds. NaN gives 0.
Expr Saturated(const Expr& whole, DType dtype) {
  Expr number = Convert(whole, Type::kI32);
  if (BitWidth(dtype) >= 32) return number;
  const int values = 1 << BitWidth(dtype);
  const int least = IsSigned(dtype) ? -values / 2 : 0;
  return Clamp(number, least, least + values - 1);
}

// Saturated(RoundEven(x) + zero_point, dtype), for an integer `zero_point` that `dtype` holds.
Expr RoundedSteps(const Expr& x, const Expr& zero_point, DType dtype) {
  if (x.type() != Type::kF32 || BitWidth(dtype) > 16) {
    return Saturated(RoundEven(x) + Convert(zero_point, x.type()), dtype);
  }
  // Floats near the rounder are the integers, and their bits count them. Bits further off are in
  // order too, or else negative.
  const Expr rounder = Convert(0x1.8p23, Type::kF32);
  const Expr origin = Bitcast(rounder, Type::kI32);
  const Expr bits = Bitcast(x + rounder, Type::kI32);
  const int values = 1 << BitWidth(dtype);
  if (!IsSigned(dtype)) {
    // Infinity now lies just below the largest integer, so a NaN wraps, to below the range.
    const int lift = (1 << 23) - values;
    const Expr lifted = bits + (Convert(zero_point, Type::kI32) + lift);
    return Clamp(lifted, origin + lift, origin + (lift + values - 1)) & (values - 1);
  }
  const Expr zero = origin - Convert(zero_point, Type::kI32);
  return Select(IsNan(x), 0, Clamp(bits, zero - values / 2, zero + (values / 2 - 1)) - zero);
}

StatusOr<DType> QuantisedType(const OpContext& op) {
  const DType implied = op.HasInput(2) ? op.InputType(2).dtype : DType::kUint8;
  FERRITE_ASSIGN(const DType dtype, TypeAttribute(op, "output_dtype", implied));
  if (op.HasInput(2) && dtype != implied) {
    return Invalid("output_dtype is ", std::string(Name(dtype)), ", but the zero point is ",
                   std::string(Name(implied)));
  }
  if (IsFloat(dtype) ? !IsCoded(dtype)
                     : !IsInteger(dtype) || (BitWidth(dtype) > 16 && dtype != DType::kInt32)) {
    return Invalid("cannot quantise to ", std::string(Name(dtype)));
  }
  return dtype;
}

Status LowerQuantizeLinear(Lowering& op) {
  FERRITE_ASSIGN(const Quantisation q, ReadQuantisation(op));
  FERRITE_ASSIGN(const DType dtype, QuantisedType(op));
  FERRITE_ASSIGN(DType precision, TypeAttribute(op, "precision", q.scale.dtype()));
  if (IsCoded(precision)) precision = DType::kFloat32;
  if (!IsFloat(precision)) precision = DType::kFloat64;
  const bool saturate = op.attributes().Int("saturate", 1) != 0;
  const Operand y = op.Compute(dtype, q.x.shape(), [=](const Index& i) {
    Expr value = CastTo(CastTo(q.x[i], precision) / CastTo(q.scale[i], precision), precision);
    const bool shifts = q.zero_point.defined();
    if (IsInteger(dtype)) return RoundedSteps(value, shifts ? q.zero_point[i] : 0, dtype);
    if (shifts) value = value + Convert(q.zero_point[i], value.type());
    return Decode(Encode(value, dtype, saturate), dtype);
  });
  return op.SetOutput(0, y.Reshaped(op.InputType(0).shape));
}

Status LowerDequantizeLinear(Lowering& op) {
  FERRITE_ASSIGN(const Quantisation q, ReadQuantisation(op));
  FERRITE_TRY(RequireSameType(op, {0, 2}));
  const DType implied = IsCoded(q.scale.dtype()) ? DType::kFloat32 : q.scale.dtype();
  FERRITE_ASSIGN(const DType dtype, TypeAttribute(op, "output_dtype", implied));
  if (!IsFloat(dtype)) return Invalid("cannot dequantise to ", std::string(Name(dtype)));
  const Operand y = op.Compute(dtype, q.x.shape(), [=](const Index& i) {
    return Convert(Centred(q.x, q.zero_point, i), Type::kF32) * Convert(q.scale[i], Type::kF32);
  });
  return op.SetOutput(0, y.Reshaped(op.InputType(0).shape));
}

// Quantises to uint8 over the range of the input, widened to hold 0.
Status LowerDynamicQuantizeLinear(Lowering& op) {
  FERRITE_TRY(RequireFloat(op, 0));
  const Operand x = op.Input(0);
  const Operand least = Extreme(op, Op::kMin, x, AxisRange(0, x.rank()));
  const Operand most = Extreme(op, Op::kMax, x, AxisRange(0, x.rank()));
  const Operand scale = op.Scratch(x.dtype(), {}), zero_point = op.Scratch(DType::kUint8, {});
  op.Launch({}, [=](const Index& i) {
    const Expr low = Min(ReadScalar(least, i.body()), 0);
    const Expr range = Max(ReadScalar(most, i.body()), 0) - low;
    const Expr step = CastTo(Select(range == 0, 1, range / 255), x.dtype());
    scale.Store(i, step);
    zero_point.Store(i, RoundedSteps(-low / step, 0, DType::kUint8));
  });
  FERRITE_TRY(op.SetOutput(1, scale));
  FERRITE_TRY(op.SetOutput(2, zero_point));
  return op.Define(0, DType::kUint8, x.shape(), [=](const Index& i) {
    return RoundedSteps(x[i] / scale[i.At({})], zero_point[i.At({})], DType::kUint8);
  });
}

// com.microsoft's forms differ only in the types that they allow.
Status ExpandToStandard(Expansion& op) {
  const std::string& name = op.node().op;
  op.SetOutput(0, op.Emit(name.substr(name.rfind('.') + 1), op.node().inputs, op.attributes()));
  return OkStatus();
}

constexpr Operator kQuantiseOperators[] = {
    {"DequantizeLinear", LowerDequantizeLinear},
    {"DynamicQuantizeLinear", LowerDynamicQuantizeLinear},
    {"QuantizeLinear", LowerQuantizeLinear},
    {"com.microsoft.DequantizeLinear", nullptr, ExpandToStandard},
    {"com.microsoft.QuantizeLinear", nullptr, ExpandToStandard},
};

}  // namespace

std::span<const Operator> QuantiseOperators() { return kQuantiseOperators; }

}  // namespace ferrite::ops
