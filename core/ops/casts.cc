// Changes of element type.

#include <limits>

#include "core/kernel/codes.h"
#include "core/kernel/math.h"
#include "core/ops/expansion.h"
#include "core/ops/lowering.h"
#include "core/ops/registry.h"
#include "core/ops/requirements.h"

namespace ferrite::ops {
namespace {

using kernel::PowerRounding;
using kernel::Type;

Status LowerIdentity(Lowering& op) { return op.SetOutput(0, op.Input(0)); }

StatusOr<PowerRounding> RoundMode(const OpContext& op) {
  const std::string mode(op.attributes().String("round_mode", "up"));
  if (mode == "up") return PowerRounding::kUp;
  if (mode == "down") return PowerRounding::kDown;
  if (mode == "nearest") return PowerRounding::kNearest;
  return Invalid("round_mode is '", mode, "', but must be 'up', 'down' or 'nearest'");
}

Status LowerCast(Lowering& op) {
  FERRITE_ASSIGN(const DType to, ElementType(op.attributes().Int("to")));
  const Operand x = op.Input(0);
  if (x.dtype() == to) return op.SetOutput(0, x);
  const bool saturate = op.attributes().Int("saturate", 1) != 0;
  FERRITE_ASSIGN(const PowerRounding rounding, RoundMode(op));
  // Import sets this for the opsets in which infinity did not saturate to these types.
  const bool infinity_is_nan = op.attributes().Has("fnuz_infinity_is_nan") && IsFloat(x.dtype()) &&
                               (to == DType::kFloat8E4M3Fnuz || to == DType::kFloat8E5M2Fnuz);
  // A result is always stored, which rounds it.
  if (op.IsResult(0) && x.dtype() == DType::kFloat32 && IsFloat(to) && !IsCoded(to)) {
    return op.Define(0, to, x.shape(), [=](const Index& i) { return x[i]; });
  }
  return op.Define(0, to, x.shape(), [=](const Index& i) {
    Expr value = x[i];
    // Processors convert signed integers faster, and these fit one.
    if (value.type() == Type::kU32 && ByteSize(x.dtype()) < 4 && IsFloat(to))
      value = Convert(value, Type::kI32);
    if (infinity_is_nan)
      value = Select(IsInf(value), std::numeric_limits<double>::quiet_NaN(), value);
    return IsCoded(to) ? Decode(Encode(value, to, saturate, rounding), to) : CastTo(value, to);
  });
}

// As a Cast, the node no longer depends on the value of its second input.
Status ExpandCastLike(Expansion& op) {
  Attributes attributes = op.attributes();
  attributes.Set("to", static_cast<int64_t>(op.InputType(1).dtype));
  op.SetOutput(0, op.Emit("Cast", {op.Input(0)}, std::move(attributes)));
  return OkStatus();
}

// float16 has 10 fraction bits to float32's 23, and an exponent bias of 15 to its 127.
constexpr int kHalfShift = 13;
constexpr int kHalfRebias = (127 - 15) << 10;
constexpr int kHalfInfinity = 0x7c00;
constexpr int kHalfLeastNormal = 0x400;

Expr Float16Bits(const Expr& x) {
  const Expr bits = Bitcast(Abs(x), Type::kU32) >> kHalfShift;
  const Expr finite =
      Select(Abs(x) < 0x1p-14, Convert(Abs(x) * 0x1p24, Type::kU32), bits - kHalfRebias);
  const Expr magnitude = Select(IsNan(x) || IsInf(x), bits & 0x7fff, finite);
  return magnitude | ((Bitcast(x, Type::kU32) >> 16) & 0x8000);
}

Expr Float16FromBits(const Expr& bits) {
  const Expr magnitude = bits & 0x7fff;
  const Expr rebiased =
      Select(magnitude >= kHalfInfinity, magnitude + 2 * kHalfRebias, magnitude + kHalfRebias);
  const Expr subnormal = Bitcast(Convert(magnitude, Type::kF32) * 0x1p-24, Type::kU32);
  const Expr widened = Select(magnitude < kHalfLeastNormal, subnormal, rebiased << kHalfShift);
  return Bitcast(widened | ((bits & 0x8000) << 16), Type::kF32);
}

// The bits of an element of one or two bytes, at the low end of a kU32.
Expr NarrowBits(const Expr& x, DType dtype) {
  if (IsCoded(dtype)) return Encode(x, dtype);
  if (dtype == DType::kFloat16) return Float16Bits(CastTo(x, dtype));
  if (dtype == DType::kBfloat16) return Bitcast(CastTo(x, dtype), Type::kU32) >> 16;
  return Convert(x, Type::kU32);
}

Expr FromNarrowBits(const Expr& bits, DType dtype) {
  if (IsCoded(dtype)) return Decode(bits & 0xff, dtype);
  if (dtype == DType::kFloat16) return Float16FromBits(bits);
  if (dtype == DType::kBfloat16) return Bitcast(bits << 16, Type::kF32);
  return bits;
}

Status LowerBitCast(Lowering& op) {
  FERRITE_ASSIGN(const DType to, ElementType(op.attributes().Int("to")));
  const Operand x = op.Input(0);
  if (BitWidth(x.dtype()) != BitWidth(to)) {
    return Invalid("cannot reinterpret ", std::string(Name(x.dtype())), " as ",
                   std::string(Name(to)), ", which has another width");
  }
  if (x.dtype() == to) return op.SetOutput(0, x);
  return op.Define(0, to, x.shape(), [=](const Index& i) {
    if (ByteSize(to) >= 4) return Bitcast(x[i], kernel::ComputeType(to));
    return FromNarrowBits(NarrowBits(x[i], x.dtype()), to);
  });
}

constexpr Operator kCastOperators[] = {
    {"BitCast", LowerBitCast},
    {"Cast", LowerCast},
    {"CastLike", nullptr, ExpandCastLike},
    {"Identity", LowerIdentity},
};

}  // namespace

std::span<const Operator> CastOperators() { return kCastOperators; }

}  // namespace ferrite::ops
