#include <cstdint>
#include <limits>

#include "providers/cpu/jit/x86/mask.h"
#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

constexpr float kTwoTo31 = 0x1p31f;
constexpr float kTwoTo32 = 0x1p32f;
constexpr double kTwoTo63 = 0x1p63;
constexpr double kTwoTo64 = 0x1p64;

Gp Extend(Machine& m, const Value& value) {
  if (Is64Bit(value.type)) return m.TakeGp(value);
  const Gp result = m.cc.newInt64();
  if (IsUnsigned(value.type)) {
    m.cc.mov(result.r32(), m.InGp(value));
  } else {
    m.cc.movsxd(result, m.InGp(value));
  }
  return result;
}

Gp Truncate(Machine& m, const Gp& wide) {
  const Gp result = m.cc.newInt32();
  m.cc.mov(result, wide.r32());
  return result;
}

Vec IntegerToFloat(Machine& m, const Value& value, Type to) {
  auto& cc = m.cc;
  const InstId convert = to == Type::kF32 ? Inst::kIdVcvtsi2ss : Inst::kIdVcvtsi2sd;
  const Gp x = Extend(m, value);
  const Vec result = m.Do(convert, m.Zero(cc.newXmm()), x);
  if (value.type != Type::kU64) return result;

  // Halve what does not fit a signed integer, keeping the lost bit for the rounding, and double it.
  const Label done = cc.newLabel();
  const Gp lost = cc.newInt64();
  cc.test(x, x);
  cc.jns(done);
  cc.mov(lost, x);
  cc.and_(lost, 1);
  cc.shr(x, 1);
  cc.or_(x, lost);
  cc.emit(convert, result, result, x);
  cc.emit(to == Type::kF32 ? Inst::kIdVaddss : Inst::kIdVaddsd, result, result, result);
  cc.bind(done);
  return result;
}

Gp FloatToInteger(Machine& m, const Value& value, Type to) {
  auto& cc = m.cc;
  Vec x = m.InVec(value);
  if (value.type == Type::kF32) x = m.Do(Inst::kIdVcvtss2sd, x, x);
  x = m.Do(Inst::kIdVandps, x, m.Do(Inst::kIdVcmpsd, x, x, Imm(Predicate::kOrdered)));
  if (IsUnsigned(to)) x = m.Do(Inst::kIdVmaxsd, x, m.Double(0));
  if (to == Type::kI32) x = m.Do(Inst::kIdVmaxsd, x, m.Double(-kTwoTo31));
  if (!Is64Bit(to)) {
    x = m.Do(Inst::kIdVminsd, x, m.Double((to == Type::kI32 ? kTwoTo31 : kTwoTo32) - 1.0));
  }
  const auto truncate = [&](const Vec& real) {
    const Gp whole = cc.newInt64();
    cc.emit(Inst::kIdVcvttsd2si, whole, real);
    return whole;
  };
  const Gp result = truncate(x);
  const auto from_bound = [&](double bound, const Gp& replacement) {
    cc.emit(Inst::kIdVucomisd, x, m.Double(bound));
    cc.cmovae(result, replacement);
  };
  if (!Is64Bit(to)) return Truncate(m, result);
  if (to != Type::kU64) {
    from_bound(kTwoTo63, m.InGp({.type = to, .constant = std::numeric_limits<int64_t>::max()}));
    return result;
  }
  const Gp upper_half = truncate(m.Do(Inst::kIdVsubsd, x, m.Double(kTwoTo63)));
  cc.bts(upper_half, 63);
  from_bound(kTwoTo63, upper_half);
  from_bound(kTwoTo64, m.InGp({.type = to, .constant = -1}));
  return result;
}

Operation NotZero(const Value& value) {
  return {Op::kNotEqual,
          Type::kBool,
          value,
          {.type = value.type, .vector = value.vector, .constant = 0}};
}

Vec AtLeast(Machine& m, const Vec& x, float bound) {
  return m.AsVector(CompareFloats(m, x, Predicate::kGreaterEqual, m.Float(x, bound)));
}

// The instruction gives the lowest integer for whatever is out of range.
Vec FloatsToSigned(Machine& m, const Vec& x) {
  if (m.has_mask_registers()) {
    const Vec result = m.NewVector();
    const Reg is_number = CompareFloats(m, x, Predicate::kOrdered, x);
    m.cc.k(is_number.as<KReg>()).z().vcvttps2dq(result, x);
    MoveWhere(m, CompareFloats(m, x, Predicate::kGreaterEqual, m.Float(x, kTwoTo31)), result,
              m.Bits(x, INT32_MAX));
    return result;
  }
  const Vec too_large = AtLeast(m, x, kTwoTo31);
  const Vec saturated = m.Do(Inst::kIdVpxor, m.Do(Inst::kIdVcvttps2dq, x), too_large);
  return m.Do(Inst::kIdVpand, saturated, m.AsVector(CompareFloats(m, x, Predicate::kOrdered, x)));
}

Vec FloatsToUnsigned(Machine& m, const Vec& any) {
  const Vec x = m.Do(Inst::kIdVmaxps, any, m.Float(any, 0));  // NaN gives the second operand.
  const Vec upper = AtLeast(m, x, kTwoTo31);
  const Vec reduced = m.Do(Inst::kIdVsubps, x, m.Do(Inst::kIdVandps, upper, m.Float(x, kTwoTo31)));
  const Vec low_bits = m.Do(Inst::kIdVcvttps2dq, reduced);
  const Vec result = m.Do(Inst::kIdVpor, low_bits, m.Do(Inst::kIdVpslld, upper, Imm(31)));
  return m.Do(Inst::kIdVpor, result, AtLeast(m, x, kTwoTo32));
}

// Each half converts exactly, so the only rounding is the last.
Vec UnsignedToFloats(Machine& m, const Vec& x) {
  const Vec high = m.Do(Inst::kIdVcvtdq2ps, m.Do(Inst::kIdVpsrld, x, Imm(16)));
  const Vec result = m.Do(Inst::kIdVcvtdq2ps, m.Do(Inst::kIdVpand, x, m.Bits(x, 0xFFFF)));
  m.cc.vfmadd231ps(result, high, m.Float(x, 0x1p16f));
  return result;
}

}  // namespace

Reg ConvertScalar(Machine& m, const Value& value, Type to) {
  if (value.type == to) return m.Take(value);
  if (to == Type::kBool) return SelectScalar(m, NotZero(value));
  if (IsFloat(value.type) && IsFloat(to)) {
    const Vec x = m.InVec(value);
    return m.Do(to == Type::kF64 ? Inst::kIdVcvtss2sd : Inst::kIdVcvtsd2ss, x, x);
  }
  if (IsFloat(value.type)) return FloatToInteger(m, value, to);
  if (IsFloat(to)) return IntegerToFloat(m, value, to);
  if (Is64Bit(to)) return Extend(m, value);
  return Is64Bit(value.type) ? Truncate(m, m.InGp(value)) : m.TakeGp(value);
}

Reg ConvertVector(Machine& m, const Value& value, Type to) {
  if (value.type == to) return m.Take(value).as<Vec>();
  if (to == Type::kBool) return SelectVector(m, NotZero(value));
  if (value.type != Type::kBool && !IsFloat(value.type) && !IsFloat(to)) {
    return m.Take(value).as<Vec>();
  }
  const Vec x = m.InVec(value);
  if (value.type == Type::kBool) {
    return m.Do(Inst::kIdVandps, x, IsFloat(to) ? m.Float(x, 1) : m.Bits(x, 1));
  }
  if (IsFloat(value.type)) return to == Type::kU32 ? FloatsToUnsigned(m, x) : FloatsToSigned(m, x);
  return value.type == Type::kU32 ? UnsignedToFloats(m, x) : m.Do(Inst::kIdVcvtdq2ps, x);
}

}  // namespace ferrite::cpu::jit
