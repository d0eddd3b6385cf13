#include "core/kernel/legalise/bits.h"
#include "core/kernel/legalise/passes.h"

namespace ferrite::kernel::legalise {
namespace {

// Two kU32, whether or not the integer is signed.
struct WordPair {
  Value low, high;
};

WordPair Pick(Value condition, WordPair a, WordPair b) {
  return {Select(condition, a.low, b.low), Select(condition, a.high, b.high)};
}

WordPair Add(WordPair a, WordPair b) {
  const Value low = a.low + b.low;
  // Adding a constant 0 folds away, and so does its carry.
  if (low.at == a.low.at || low.at == b.low.at) return {low, a.high + b.high};
  return {low, a.high + b.high + U32(low < b.low)};
}

WordPair Subtract(WordPair a, WordPair b) {
  return {a.low - b.low, a.high - b.high - U32(a.low < b.low)};
}
WordPair Negate(WordPair a) { return {-a.low, -a.high - U32(a.low != 0)}; }
Value IsNegative(WordPair a) { return I32(a.high) < 0; }
WordPair Magnitude(WordPair a) { return Pick(IsNegative(a), Negate(a), a); }

WordPair Multiply(WordPair a, WordPair b) {
  return {a.low * b.low, Apply(Op::kMulHigh, a.low, b.low) + a.low * b.high + a.high * b.low};
}

Value Compare(Op op, WordPair a, WordPair b, bool is_signed) {
  if (op == Op::kEqual) return a.low == b.low && a.high == b.high;
  if (op == Op::kNotEqual) return a.low != b.low || a.high != b.high;
  const Value by_high = is_signed ? I32(a.high) < I32(b.high) : a.high < b.high;
  return by_high || (a.high == b.high && Apply(op, a.low, b.low));
}

// In both shifts `count` is below 64. The bits that cross over move by 32 - count, which may be 32,
// so that is masked to 0 and the result dropped.
WordPair ShiftLeft(WordPair a, Value count) {
  const Value by = count & 31;
  const Value low = a.low << by;
  const Value high = (a.high << by) | Select(by == 0, 0, a.low >> (-count & 31));
  return {Select(count < 32, low, 0), Select(count < 32, high, low)};
}

WordPair ShiftRight(WordPair a, Value count, bool is_signed) {
  const Value by = count & 31;
  const Value high = is_signed ? U32(I32(a.high) >> I32(by)) : a.high >> by;
  const Value low = (a.low >> by) | Select(by == 0, 0, a.high << (-count & 31));
  const Value fill = is_signed ? U32(I32(a.high) >> 31) : Value(0);
  return {Select(count < 32, low, high), Select(count < 32, high, fill)};
}

WordPair Carry(WordPair initial) {
  Rewriter& out = *initial.low.writer;
  return {out.Emit(Op::kCarry, Type::kU32, {initial.low}),
          out.Emit(Op::kCarry, Type::kU32, {initial.high})};
}

void Next(WordPair carry, WordPair value) {
  carry.low.writer->Emit(Op::kNext, Type::kVoid, {carry.low, value.low});
  carry.low.writer->Emit(Op::kNext, Type::kVoid, {carry.high, value.high});
}

Value LengthOf(WordPair a) {
  const Value is_long = a.high != 0;
  return BitLength(Select(is_long, a.high, a.low)) + I32(Select(is_long, 32, 0));
}

// Unsigned, by a divisor other than 0. Long division finds one bit of the quotient at a time, and
// is skipped when both numbers fit a word.
WordPair Divide(Op op, WordPair a, WordPair b) {
  Rewriter& out = *a.low.writer;
  const Value zero = out.Constant(Type::kU32, 0);
  const Value is_short = (a.high | b.high) == 0;
  const Value gap = LengthOf(a) - LengthOf(b);
  const WordPair aligned = ShiftLeft(b, U32(Max(gap, 0)));
  out.Emit(Op::kLoop, Type::kIndex, {Convert(Select(is_short, 0, Max(gap + 1, 0)), Type::kIndex)});
  const WordPair quotient = Carry({zero, zero});
  const WordPair remainder = Carry(a);
  const WordPair divisor = Carry(aligned);
  const Value one = out.Constant(Type::kU32, 1);
  const Value fits = Compare(Op::kLessEqual, divisor, remainder, false);
  const WordPair doubled = ShiftLeft(quotient, one);
  Next(quotient, {doubled.low | U32(fits), doubled.high});
  Next(remainder, Pick(fits, Subtract(remainder, divisor), remainder));
  Next(divisor, ShiftRight(divisor, one, false));
  out.Emit(Op::kEnd, Type::kVoid);
  return Pick(is_short, {Apply(op, a.low, Max(b.low, 1)), zero},
              op == Op::kDiv ? quotient : remainder);
}

// The conversion of the upper 32 bits, with a sticky one, rounds as that of all 64 would.
Value ToFloat(WordPair a, bool is_signed) {
  const WordPair magnitude = is_signed ? Magnitude(a) : a;
  const Value shift = U32(BitLength(magnitude.high));
  const Value inexact = shift != 0 && (magnitude.low << (-shift & 31)) != 0;
  const Value upper = ShiftRight(magnitude, shift, false).low | U32(inexact);
  const Value bits = Bitcast(F32(upper), Type::kU32) + (shift << 23);
  return Bitcast(is_signed ? bits | (a.high & 0x80000000) : bits, Type::kF32);
}

// `x` is in range. Every step is exact.
WordPair FromFloat(Value x) {
  Rewriter& out = *x.writer;
  const Value magnitude = Apply(Op::kAbs, x);
  const Value high = Apply(Op::kTrunc, magnitude * out.Float(Type::kF32, 0x1p-32));
  const WordPair whole = {U32(magnitude - high * out.Float(Type::kF32, 0x1p32)), U32(high)};
  return Pick(x < 0, Negate(whole), whole);
}

WordPair Widen(Value value) {
  const Type type = value.type();
  if (type == Type::kF32) return FromFloat(value);
  if (type == Type::kF64) {
    const Value bits = Bitcast(value, Type::kU64);
    return {U32(bits), U32(bits >> 32)};
  }
  if (type == Type::kI32 || type == Type::kIndex) return {U32(value), U32(I32(value) >> 31)};
  return {U32(value), value.writer->Constant(Type::kU32, 0)};
}

Value Narrow(WordPair a, bool is_signed, Type type) {
  if (type == Type::kF32) return ToFloat(a, is_signed);
  if (type == Type::kBool) return (a.low | a.high) != 0;
  return Convert(I32(a.low), type);
}

WordPair Arithmetic(Op op, WordPair a, WordPair b, bool is_signed) {
  switch (op) {
    case Op::kAdd:
      return Add(a, b);
    case Op::kSub:
      return Subtract(a, b);
    case Op::kMul:
      return Multiply(a, b);
    case Op::kDiv:
    case Op::kRem:
      return Divide(op, a, b);
    case Op::kMin:
      return Pick(Compare(Op::kLess, a, b, is_signed), a, b);
    case Op::kMax:
      return Pick(Compare(Op::kLess, a, b, is_signed), b, a);
    case Op::kNeg:
      return Negate(a);
    case Op::kAbs:
      return is_signed ? Magnitude(a) : a;
    case Op::kNot:
      return {~a.low, ~a.high};
    case Op::kShiftLeft:
      return ShiftLeft(a, b.low);
    case Op::kShiftRight:
      return ShiftRight(a, b.low, is_signed);
    case Op::kConvert:
    case Op::kBitcast:
      return a;
    default:
      return {Apply(op, a.low, b.low), Apply(op, a.high, b.high)};
  }
}

class Splitter {
 public:
  explicit Splitter(const Kernel& kernel)
      : code_(kernel.instructions), out_(kernel), pairs_(code_.size()) {}

  Kernel Run() {
    for (Buffer& buffer : out_.buffers()) {
      if (ByteSize(buffer.dtype) == 8) buffer.dtype = DType::kUint32;
    }
    return out_.Run([&](const Instruction& in, ValueIndex at) -> Value {
      if (!IsLong(in.type)) return OtherResult(in);
      pairs_[at] = LongResult(in);
      return {};
    });
  }

 private:
  bool TakesLong(const Instruction& in, int k) const {
    return in.operands[k] != kNoValue && IsLong(code_[in.operands[k]].type);
  }
  WordPair Operand(const Instruction& in, int k) const {
    return in.operands[k] == kNoValue ? WordPair{} : pairs_[in.operands[k]];
  }

  WordPair LongResult(const Instruction& in) {
    const WordPair a = Operand(in, 0);
    const WordPair b = Operand(in, 1);
    switch (in.op) {
      case Op::kConstant:
        return {out_.Constant(Type::kU32, in.immediate),
                out_.Constant(Type::kU32, in.immediate >> 32)};
      case Op::kLoad: {
        const Value word = out_.Operand(in, 0) * 2;
        return {out_.Emit(Op::kLoad, Type::kU32, {word}, in.immediate),
                out_.Emit(Op::kLoad, Type::kU32, {word + 1}, in.immediate)};
      }
      case Op::kSelect:
        return Pick(out_.Operand(in, 0), b, Operand(in, 2));
      case Op::kPhi:
        return {out_.Emit(Op::kPhi, Type::kU32, {a.low, b.low}),
                out_.Emit(Op::kPhi, Type::kU32, {a.high, b.high})};
      case Op::kCarry:
        return Carry(a);
      default:
        if (!TakesLong(in, 0)) return Widen(out_.Operand(in, 0));
        return Arithmetic(in.op, a, b, in.type == Type::kI64);
    }
  }

  Value OtherResult(const Instruction& in) {
    if (!TakesLong(in, 0) && !TakesLong(in, 1)) return out_.Copy(in);
    const WordPair a = Operand(in, 0);
    const WordPair b = Operand(in, 1);
    const bool is_signed = code_[in.operands[0]].type == Type::kI64;
    if (in.op == Op::kConvert) return Narrow(a, is_signed, in.type);
    if (in.op == Op::kBitcast) return Bitcast(U64(a.low) | (U64(a.high) << 32), in.type);
    if (IsComparison(in.op)) return Compare(in.op, a, b, is_signed);
    if (in.op == Op::kNext) {
      Next(a, b);
    } else if (in.op == Op::kFault) {
      const Value fits = I32(a.high) == I32(a.low) >> 31;
      const Value saturated = Select(fits, I32(a.low), (I32(a.high) >> 31) ^ INT32_MAX);
      out_.Emit(Op::kFault, Type::kVoid, {I64(saturated)}, in.immediate);
    } else {
      const Value word = out_.Operand(in, 0) * 2;
      out_.Emit(Op::kStore, Type::kVoid, {word, b.low}, in.immediate);
      out_.Emit(Op::kStore, Type::kVoid, {word + 1, b.high}, in.immediate);
    }
    return {};
  }

  const std::vector<Instruction>& code_;
  Rewriter out_;
  std::vector<WordPair> pairs_;
};

}  // namespace

Kernel SplitInt64(const Kernel& kernel) { return Splitter(kernel).Run(); }

}  // namespace ferrite::kernel::legalise
