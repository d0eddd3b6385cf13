#include <cmath>

#include "core/kernel/legalise/bits.h"
#include "core/kernel/legalise/float_format.h"
#include "core/kernel/legalise/passes.h"

// Every float64 here is the kU64 of its bits.
namespace ferrite::kernel::legalise {
namespace {

constexpr uint64_t kSign = kDouble.sign();
constexpr uint64_t kOne = uint64_t{1023} << 52;
constexpr uint64_t kHalf = uint64_t{1022} << 52;

Value HasSignBit(Value x) { return I32(HighWord(x)) < 0; }
Value False(Value beside) { return beside.writer->Constant(Type::kBool, 0); }

Value AddDoubles(Value x, Value y) {
  const Value swap = (x & ~kSign) < (y & ~kSign);
  const Parts large = Unpack(Select(swap, y, x));
  const Parts small = Unpack(Select(swap, x, y));
  const Value opposite = HasSignBit(x ^ y);
  constexpr int kGuardBits = 9;
  const Value term =
      StickyShiftRight(small.significand << kGuardBits, Min(large.exponent - small.exponent, 63));
  const Value sum = (large.significand << kGuardBits) + Select(opposite, -term, term);
  const Value sign = Select(opposite && sum == 0, 0, large.sign);
  // A NaN has a larger magnitude than any number.
  return Assemble(sign, Round(sum, large.exponent - kGuardBits), False(x), large.is_infinite,
                  large.is_nan || (opposite && small.is_infinite));
}

// The product of two kU32, as a kU64.
Value WideProduct(Value a, Value b) { return U64(a) * U64(b); }

Value MultiplyDoubles(Value x, Value y) {
  const Parts a = UnpackNormalised(x);
  const Parts b = UnpackNormalised(y);
  const Value a_high = HighWord(a.significand), a_low = U32(a.significand);
  const Value b_high = HighWord(b.significand), b_low = U32(b.significand);
  const Value low = WideProduct(a_low, b_low);
  const Value middle = WideProduct(a_high, b_low) + WideProduct(a_low, b_high) + (low >> 32);
  // The upper 58 of the 106 bits.
  const Value upper = (WideProduct(a_high, b_high) << 16) + (middle >> 16);
  const Value inexact = (U32(low) | (U32(middle) & 0xFFFF)) != 0;
  const Value is_zero = a.is_zero || b.is_zero;
  const Value is_infinite = a.is_infinite || b.is_infinite;
  return Assemble(a.sign ^ b.sign, Round(upper | U64(inexact), a.exponent + b.exponent + 48),
                  is_zero, is_infinite, a.is_nan || b.is_nan || (is_zero && is_infinite));
}

// Division and square root find 18 or 19 bits at a time, without a loop. A float32 estimate gives
// each signed digit to within 0.8, even where the target's own division and root are five units
// off, and the exact remainder carries the error into the next digit.

// x / 2^shift, where that fits a kI32.
Value Leading(Value x, int shift) { return F32(I32(I64(x) >> shift)); }

Value Digit(Value estimate, int scale) {
  const Value power = estimate.writer->Float(Type::kF32, std::ldexp(1.0, scale));
  return U64(I32(Apply(Op::kRoundEven, estimate * power)));
}

// Rounds down a result that is less than 1 off, and marks it if inexact.
Value Settle(Value result, Value remainder) {
  return (result - U64(HasSignBit(remainder))) | U64(remainder != 0);
}

Value DivideDoubles(Value x, Value y) {
  const Parts a = UnpackNormalised(x);
  const Parts b = UnpackNormalised(y);
  const Value reciprocal = 1 / Leading(b.significand, 23);
  Value remainder = a.significand;
  Value quotient = x.writer->Constant(Type::kU64, 0);
  for (int bits : {18, 19, 19}) {
    const Value digit = Digit(Leading(remainder, 23) * reciprocal, bits);
    remainder = (remainder << bits) - digit * b.significand;
    quotient = (quotient << bits) + digit;
  }
  return AssembleQuotient(a, b, Round(Settle(quotient, remainder), a.exponent - b.exponent - 56));
}

Value SquareRoot(Value x) {
  const Parts a = UnpackNormalised(x);
  const Value square = Select((a.exponent & 1) != 0, a.significand << 1, a.significand);
  const Value estimate = Apply(Op::kSqrt, Leading(square, 24));  // Of the root / 2^12.
  const Value reciprocal = 1 / estimate;
  Value root = Digit(estimate, 12);
  Value remainder = square - root * root;
  int found = 0;  // The bits of `root` after the point.
  for (int bits : {10, 18}) {
    // Newton's step: the remainder over twice the root.
    root = (root << bits) + Digit(Leading(remainder, 8) * reciprocal, 8 - 13 - found + bits);
    found += bits;
    remainder = (square << (2 * found)) - root * root;
  }
  return Assemble(a.sign, Round(Settle(root, remainder), (a.exponent >> 1) - found), a.is_zero,
                  a.is_infinite, a.is_nan || (HasSignBit(x) && !a.is_zero));
}

Value RoundToWhole(Op op, Value x) {
  const Parts a = Unpack(x);
  // The bit that is worth 1, for a magnitude of at least 1. A carry from it raises the exponent.
  const Value unit = 1 << U64(Min(Max(-a.exponent, 0), 52));
  const Value fraction = unit - 1;
  Value increase, reaches_one;
  if (op == Op::kRoundEven) {
    increase = ((fraction >> 1) + U64((x & unit) != 0)) & fraction;
    reaches_one = a.magnitude > kHalf;
  } else {
    const Value outward = op == Op::kTrunc ? False(x) : HasSignBit(op == Op::kFloor ? x : ~x);
    increase = Select(outward, fraction, 0);
    reaches_one = outward && !a.is_zero;
  }
  return Select(a.exponent < -52, Select(reaches_one, a.sign | kOne, a.sign),
                (x + increase) & ~fraction);
}

Value CompareDoubles(Op op, Value x, Value y) {
  if (op == Op::kNotEqual) return !CompareDoubles(Op::kEqual, x, y);
  const Parts a = Unpack(x);
  const Parts b = Unpack(y);
  const Value ordered = !(a.is_nan || b.is_nan);
  if (op == Op::kEqual) return ordered && (x == y || (a.is_zero && b.is_zero));
  const Value left = I64(Select(HasSignBit(x), -a.magnitude, a.magnitude));
  const Value right = I64(Select(HasSignBit(y), -b.magnitude, b.magnitude));
  return ordered && Apply(op, left, right);
}

Value FromOther(Value value) {
  Rewriter& out = *value.writer;
  if (value.type() == Type::kBool) return Select(value, out.Constant(Type::kU64, kOne), 0);
  if (value.type() == Type::kF32) {
    const Parts a = UnpackNormalised(Bitcast(value, Type::kU32));
    const Value magnitude = (U64(a.exponent + (23 + 1022)) << 52) + (U64(a.significand) << 29);
    return Assemble(U64(a.sign) << 32, magnitude, a.is_zero, a.is_infinite, a.is_nan);
  }
  const Value negative = value < 0;
  const Value magnitude =
      Round(Select(negative, -U64(value), U64(value)), out.Constant(Type::kI32, 0));
  return Select(negative, magnitude | kSign, magnitude);
}

// An integer is in range, as DefineCornerCases has run.
Value ToOther(Value x, Type type) {
  const Parts a = Unpack(x);
  if (type == Type::kBool) return !a.is_zero;
  if (type == Type::kF32) {
    const Value upper = U32(a.significand >> 21) | U32((U32(x) & 0x1FFFFF) != 0);
    return Bitcast(Assemble(HighWord(a.sign), Round(upper, a.exponent + 21), False(x),
                            a.is_infinite, a.is_nan),
                   Type::kF32);
  }
  const Value shift = 11 - a.exponent;
  const Value whole = Select(shift > 63, 0, (a.significand << 11) >> U64(shift & 63));
  return Convert(Select(HasSignBit(x), -whole, whole), type);
}

Value DoubleArithmetic(Op op, Value x, Value y, Value z) {
  switch (op) {
    case Op::kAdd:
      return AddDoubles(x, y);
    case Op::kSub:
      return AddDoubles(x, y ^ kSign);
    case Op::kMul:
      return MultiplyDoubles(x, y);
    case Op::kMulAdd:
      return AddDoubles(MultiplyDoubles(x, y), z);
    case Op::kDiv:
      return DivideDoubles(x, y);
    case Op::kSqrt:
      return SquareRoot(x);
    case Op::kMin:
      return Select(CompareDoubles(Op::kLess, x, y) || Unpack(x).is_nan, x, y);
    case Op::kMax:
      return Select(CompareDoubles(Op::kLess, y, x) || Unpack(x).is_nan, x, y);
    case Op::kNeg:
      return x ^ kSign;
    case Op::kAbs:
      return x & ~kSign;
    default:
      return IsComparison(op) ? CompareDoubles(op, x, y) : RoundToWhole(op, x);
  }
}

bool Rounds(Op op) { return (op >= Op::kAdd && op <= Op::kDiv) || op == Op::kMulAdd; }

Value NativeArithmetic(Rewriter& out, const Instruction& in) {
  const auto operand = [&](int k) {
    return k < OperandCount(in.op) ? Bitcast(out.Operand(in, k), Type::kF64) : Value();
  };
  return Bitcast(out.Emit(in.op, Type::kF64, {operand(0), operand(1), operand(2)}), Type::kU64);
}

}  // namespace

Kernel SoftenFloat64(const Kernel& kernel, bool native_arithmetic) {
  Rewriter out(kernel);
  for (Buffer& buffer : out.buffers()) {
    if (buffer.dtype == DType::kFloat64) buffer.dtype = DType::kUint64;
  }
  return out.Run([&](Instruction in, ValueIndex) {
    const bool gives = in.type == Type::kF64;
    if (gives && native_arithmetic && Rounds(in.op)) return NativeArithmetic(out, in);
    if (gives) in.type = Type::kU64;
    if (!IsArithmetic(in.op) || in.op == Op::kSelect || in.op == Op::kBitcast) return out.Copy(in);
    const bool takes = kernel.instructions[in.operands[0]].type == Type::kF64;
    const Value x = out.Operand(in, 0);
    if (in.op == Op::kConvert && takes != gives) return takes ? ToOther(x, in.type) : FromOther(x);
    if (in.op == Op::kConvert || !takes) return out.Copy(in);
    const auto operand = [&](int k) { return k < OperandCount(in.op) ? out.Operand(in, k) : x; };
    return DoubleArithmetic(in.op, x, operand(1), operand(2));
  });
}

}  // namespace ferrite::kernel::legalise
