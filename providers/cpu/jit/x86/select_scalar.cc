#include <bit>
#include <utility>

#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

int Width(Type type) { return Is64Bit(type) ? 64 : 32; }

Gp InPlace(Machine& m, InstId instruction, const Value& a, const Value& b) {
  const Gp result = m.TakeGp(a);
  m.cc.emit(instruction, result, m.Source(b));
  return result;
}

Gp Commutative(Machine& m, InstId instruction, const Value& a, const Value& b) {
  return a.constant || b.expendable ? InPlace(m, instruction, b, a) : InPlace(m, instruction, a, b);
}

Gp Multiply(Machine& m, Value a, Value b) {
  if (a.constant) std::swap(a, b);
  if (!b.constant) return Commutative(m, Inst::kIdImul, a, b);
  const Operand factor = m.Source(b);
  if (!factor.isImm())
    return InPlace(m, Inst::kIdImul, a, {.type = b.type, .reg = factor.as<Gp>()});
  const Gp result = m.NewGp(a.type);
  m.cc.imul(result, m.InGp(a), factor.as<Imm>());
  return result;
}

Gp DivideScalars(Machine& m, Op op, const Value& a, const Value& b) {
  auto& cc = m.cc;
  const bool is_signed = !IsUnsigned(a.type);
  const bool rounds_down = op == Op::kFloorDiv || op == Op::kFloorMod;
  const bool wants_quotient = op == Op::kDiv || op == Op::kFloorDiv;
  if (const std::optional<int> shift = ExactLog2(b); shift && (rounds_down || !is_signed)) {
    if (!wants_quotient) {
      return InPlace(m, Inst::kIdAnd, a, {.type = b.type, .constant = *b.constant - 1});
    }
    return InPlace(m, is_signed ? Inst::kIdSar : Inst::kIdShr, a,
                   {.type = b.type, .constant = *shift});
  }

  const Gp quotient = m.TakeGp(a);
  if (const std::optional<int> shift = ExactLog2(b); shift > 0 && op == Op::kDiv) {
    // Adding one less than the divisor to a negative number makes the shift round toward zero.
    const Gp bias = m.NewGp(a.type);
    cc.mov(bias, quotient);
    cc.sar(bias, Width(a.type) - 1);
    cc.shr(bias, Width(a.type) - *shift);
    cc.add(quotient, bias);
    cc.sar(quotient, *shift);
    return quotient;
  }
  const Gp remainder = m.NewGp(a.type);
  const Gp divisor = m.InGp(b);
  const Label done = cc.newLabel();
  cc.xor_(remainder, remainder);
  if (!b.constant || static_cast<int32_t>(*b.constant) <= 0) {
    // The instruction traps on 0 and -1. For both, the quotient is a times the divisor.
    const Label ordinary = cc.newLabel();
    const Gp above = m.NewGp(a.type);
    cc.mov(above, divisor);
    if (is_signed) cc.inc(above);
    cc.cmp(above, is_signed ? 1 : 0);
    cc.ja(ordinary);
    cc.imul(quotient, divisor);
    cc.jmp(done);
    cc.bind(ordinary);
  }
  if (is_signed) {
    cc.mov(remainder, quotient);
    cc.sar(remainder, Width(a.type) - 1);
  }
  cc.emit(is_signed ? Inst::kIdIdiv : Inst::kIdDiv, remainder, quotient, divisor);
  if (is_signed && rounds_down) {
    cc.test(remainder, remainder);
    cc.jz(done);
    const Gp signs = m.NewGp(a.type);
    cc.mov(signs, remainder);
    cc.xor_(signs, divisor);
    cc.jns(done);
    cc.dec(quotient);
    cc.add(remainder, divisor);
  }
  cc.bind(done);
  return wants_quotient ? quotient : remainder;
}

Gp ShiftScalars(Machine& m, Op op, const Value& a, const Value& b) {
  auto& cc = m.cc;
  const bool keeps_sign = op == Op::kShiftRight && !IsUnsigned(a.type);
  const InstId shift = op == Op::kShiftLeft ? Inst::kIdShl
                       : keeps_sign         ? Inst::kIdSar
                                            : Inst::kIdShr;
  const int last_bit = Width(a.type) - 1;
  if (b.constant && *b.constant >= 0 && *b.constant <= last_bit) return InPlace(m, shift, a, b);

  const Gp result = m.TakeGp(a);
  const Gp count = m.TakeGp(b);
  if (keeps_sign) {
    const Gp most = m.InGp({.type = a.type, .constant = last_bit});
    cc.cmp(count, most);
    cc.cmova(count, most);
  } else {
    const Gp zero = m.InGp({.type = a.type, .constant = 0});
    cc.cmp(count, last_bit);
    cc.cmova(result, zero);
  }
  cc.emit(shift, result, count.r8());
  return result;
}

Gp ScalarExtreme(Machine& m, CondCode replace_if, const Value& a, const Value& b) {
  const Gp result = m.TakeGp(a);
  const Gp other = m.InGp(b);
  m.cc.cmp(result, other);
  m.cc.cmov(replace_if, result, other);
  return result;
}

Gp CompareScalars(Machine& m, CondCode condition, const Value& a, const Value& b) {
  const Gp result = m.cc.newInt32();
  m.cc.xor_(result, result);
  m.cc.emit(Inst::kIdCmp, m.InGp(a), m.Source(b));
  m.cc.set(condition, result.r8());
  return result;
}

Reg ChooseScalars(Machine& m, const Value& condition, const Value& if_true, const Value& if_false) {
  auto& cc = m.cc;
  if (IsFloat(if_true.type)) {
    const Gp bits = m.TakeGp(condition);
    const Vec mask = cc.newXmm();
    cc.neg(bits);
    cc.emit(Inst::kIdVmovd, mask, bits);
    return m.Do(Inst::kIdVblendvps, m.InVec(if_false), m.Source(if_true),
                m.Do(Inst::kIdVpbroadcastd, mask));
  }
  const Gp result = m.TakeGp(if_false);
  const Gp other = m.InGp(if_true);
  const Gp flag = m.InGp(condition);
  cc.test(flag, flag);
  cc.cmovnz(result, other);
  return result;
}

Reg Bitcast(Machine& m, const Value& a, Type to) {
  if (IsFloat(a.type) == IsFloat(to)) return m.Take(a);
  const Reg result = m.New(to, false);
  m.cc.emit(Is64Bit(to) ? Inst::kIdVmovq : Inst::kIdVmovd, result, m.InRegister(a));
  return result;
}

Gp SelectInteger(Machine& m, const Operation& operation) {
  auto& cc = m.cc;
  const auto& [op, type, a, b, c] = operation;
  const bool is_unsigned = IsUnsigned(a.type);
  switch (op) {
    case Op::kAdd:
      return Commutative(m, Inst::kIdAdd, a, b);
    case Op::kSub:
      return InPlace(m, Inst::kIdSub, a, b);
    case Op::kMul:
      return Multiply(m, a, b);
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kFloorMod:
      return DivideScalars(m, op, a, b);
    case Op::kMin:
      return ScalarExtreme(m, is_unsigned ? CondCode::kA : CondCode::kG, a, b);
    case Op::kMax:
      return ScalarExtreme(m, is_unsigned ? CondCode::kB : CondCode::kL, a, b);
    case Op::kNeg: {
      const Gp result = m.TakeGp(a);
      cc.neg(result);
      return result;
    }
    case Op::kAbs: {
      if (is_unsigned) return m.TakeGp(a);
      const Gp x = m.InGp(a);
      const Gp result = m.NewGp(type);
      cc.mov(result, x);
      cc.neg(result);
      cc.cmovs(result, x);
      return result;
    }
    case Op::kMulHigh: {
      const Gp high = m.NewGp(type);
      cc.mul(high, m.TakeGp(a), m.InGp(b));
      return high;
    }
    case Op::kAnd:
      return Commutative(m, Inst::kIdAnd, a, b);
    case Op::kOr:
      return Commutative(m, Inst::kIdOr, a, b);
    case Op::kXor:
      return Commutative(m, Inst::kIdXor, a, b);
    case Op::kNot:
      return InPlace(m, Inst::kIdXor, a, {.type = type, .constant = type == Type::kBool ? 1 : -1});
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return ShiftScalars(m, op, a, b);
    case Op::kEqual:
      return CompareScalars(m, CondCode::kE, a, b);
    case Op::kNotEqual:
      return CompareScalars(m, CondCode::kNE, a, b);
    case Op::kLess:
      return CompareScalars(m, is_unsigned ? CondCode::kB : CondCode::kL, a, b);
    case Op::kLessEqual:
      return CompareScalars(m, is_unsigned ? CondCode::kBE : CondCode::kLE, a, b);
    default:
      cc.reportError(asmjit::kErrorInvalidInstruction, "not an operation on integers");
      return m.NewGp(type);
  }
}

}  // namespace

std::optional<int> ExactLog2(const Value& value) {
  if (!value.constant || *value.constant <= 0) return std::nullopt;
  const auto bits = static_cast<uint64_t>(*value.constant);
  if (!std::has_single_bit(bits)) return std::nullopt;
  return std::countr_zero(bits);
}

Reg SelectScalar(Machine& m, const Operation& operation) {
  const auto& [op, type, a, b, c] = operation;
  if (op == Op::kSelect) return ChooseScalars(m, a, b, c);
  if (op == Op::kConvert) return ConvertScalar(m, a, type);
  if (op == Op::kBitcast) return Bitcast(m, a, type);
  if (!IsFloat(a.type)) return SelectInteger(m, operation);
  const Reg result = SelectFloat(m, operation);
  if (type != Type::kBool) return result;
  const Gp flag = m.cc.newInt32();
  m.cc.emit(Inst::kIdVmovd, flag, result);
  m.cc.and_(flag, 1);
  return flag;
}

}  // namespace ferrite::cpu::jit
