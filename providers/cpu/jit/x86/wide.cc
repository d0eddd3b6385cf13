#include "providers/cpu/jit/x86/wide.h"

#include <bit>
#include <cstdint>

#include "providers/cpu/jit/x86/mask.h"

namespace ferrite::cpu::jit {
namespace {

constexpr int kHalfLanes = 4;
constexpr int kHalfBytes = 32;

Value Half(Value value, int half) {
  if (half == 1 && IsWide(value)) value.reg = value.upper;
  return value;
}

template <typename Make>
Place ByHalves(const Make& make) {
  const Reg lower = make(0);
  return {lower, make(1)};
}

Mem Quads(Machine& m, int64_t bits) {
  return m.Source({.type = Type::kI64, .vector = true, .constant = bits}).as<Mem>();
}

Mem Doubles(Machine& m, double value) { return Quads(m, std::bit_cast<int64_t>(value)); }

Vec FourLanes(Machine& m, const Vec& narrow, int half) {
  return half == 0 ? Vec(narrow.xmm()) : m.UpperHalf(narrow);
}

// Four lanes of an ordinary vector, each made wide by `instruction`.
Vec Widened(Machine& m, InstId instruction, const Vec& narrow, int half) {
  const Vec result = m.NewVector();
  m.cc.emit(instruction, result, FourLanes(m, narrow, half));
  return result;
}

Vec WideMask(Machine& m, const Reg& mask, int half) {
  return Widened(m, Inst::kIdVpmovsxdq, mask.as<Vec>(), half);
}

// The low 32 bits of each lane.
Vec Narrowed(Machine& m, const Place& wide) {
  constexpr int kEvenOfEach = 0x88;
  constexpr int kMiddleSwapped = 0xD8;
  const Vec mixed = m.Do(Inst::kIdVshufps, wide.reg.as<Vec>(), wide.upper, Imm(kEvenOfEach));
  return m.Do(Inst::kIdVpermpd, mixed, Imm(kMiddleSwapped));
}

Vec GreaterQuads(Machine& m, const Value& a, const Value& b) {
  const Vec x = m.InVec(a);
  if (!IsUnsigned(a.type)) return m.Do(Inst::kIdVpcmpgtq, x, m.Source(b));
  const auto biased = [&](const Vec& v) { return m.Do(Inst::kIdVpxor, v, Quads(m, INT64_MIN)); };
  const Vec left = biased(x);
  return m.Do(Inst::kIdVpcmpgtq, left, biased(m.InVec(b)));
}

Vec NegativeQuads(Machine& m, const Vec& x) { return m.Do(Inst::kIdVpcmpgtq, m.Zero(x), x); }

// The product of the two upper halves does not reach the result.
Vec MultiplyQuads(Machine& m, const Vec& a, const Vec& b) {
  const auto upper_times = [&](const Vec& x, const Vec& y) {
    return m.Do(Inst::kIdVpmuludq, m.Do(Inst::kIdVpsrlq, x, Imm(32)), y);
  };
  const Vec first = upper_times(a, b);
  const Vec cross = m.Do(Inst::kIdVpaddq, first, upper_times(b, a));
  const Vec shifted = m.Do(Inst::kIdVpsllq, cross, Imm(32));
  return m.Do(Inst::kIdVpaddq, shifted, m.Do(Inst::kIdVpmuludq, a, b));
}

// AVX2 shifts only zeros in, so a negative number is inverted before and after.
Vec ShiftQuadsRight(Machine& m, const Value& a, const Value& b) {
  if (IsUnsigned(a.type)) return m.Binary(Inst::kIdVpsrlvq, a, b);
  const Vec x = m.InVec(a);
  const Vec sign = NegativeQuads(m, x);
  const Vec shifted = m.Do(Inst::kIdVpsrlvq, m.Do(Inst::kIdVpxor, x, sign), m.Source(b));
  return m.Do(Inst::kIdVpxor, shifted, sign);
}

// On four integers. A comparison gives a wide mask.
Vec SelectQuads(Machine& m, const Operation& operation) {
  const auto& [op, type, a, b, c] = operation;
  switch (op) {
    case Op::kAdd:
      return m.Commutative(Inst::kIdVpaddq, a, b);
    case Op::kSub:
      return m.Binary(Inst::kIdVpsubq, a, b);
    case Op::kMul:
      return MultiplyQuads(m, m.InVec(a), m.InVec(b));
    case Op::kMin:
    case Op::kMax: {
      const Vec takes_b = op == Op::kMin ? GreaterQuads(m, a, b) : GreaterQuads(m, b, a);
      return m.Do(Inst::kIdVblendvps, m.InVec(a), m.Source(b), takes_b);
    }
    case Op::kNeg:
      return m.Binary(Inst::kIdVpsubq, {.type = type, .vector = true, .constant = 0}, a);
    case Op::kAbs: {
      if (IsUnsigned(type)) return m.Take(a).as<Vec>();
      const Vec x = m.InVec(a);
      const Vec sign = NegativeQuads(m, x);
      return m.Do(Inst::kIdVpsubq, m.Do(Inst::kIdVpxor, x, sign), sign);
    }
    case Op::kShiftLeft:
      return m.Binary(Inst::kIdVpsllvq, a, b);
    case Op::kShiftRight:
      return ShiftQuadsRight(m, a, b);
    case Op::kEqual:
      return m.Commutative(Inst::kIdVpcmpeqq, a, b);
    case Op::kNotEqual:
      return m.Not(m.Commutative(Inst::kIdVpcmpeqq, a, b));
    case Op::kLess:
      return GreaterQuads(m, b, a);
    case Op::kLessEqual:
      return m.Not(GreaterQuads(m, a, b));
    default:  // Operations on bits are the same at any width.
      return SelectVector(m, operation).as<Vec>();
  }
}

Reg SelectHalf(Machine& m, const Operation& whole, int half) {
  Operation operation{whole.op, whole.type, Half(whole.a, half), Half(whole.b, half),
                      Half(whole.c, half)};
  if (whole.op == Op::kSelect) {
    const Value mask{Type::kBool, true, WideMask(m, m.InVec(whole.a), half), {}, true};
    return Choose(m, mask, operation.b, operation.c);
  }
  if (whole.op == Op::kBitcast) return m.Take(operation.a);
  return IsFloat(whole.a.type) ? SelectFloat(m, operation) : SelectQuads(m, operation);
}

// Each half of an integer goes exactly into the fraction of a power of two, so the only rounding is
// that of their sum.
Vec QuadsToDoubles(Machine& m, const Vec& x, bool is_signed) {
  constexpr int kOddLanes = 0xAA;
  const double upper_bias = is_signed ? 0x1p84 + 0x1p63 : 0x1p84;
  const Vec low = m.Do(Inst::kIdVpblendd, x, Doubles(m, 0x1p52), Imm(kOddLanes));
  const Vec high = m.Do(Inst::kIdVpxor, m.Do(Inst::kIdVpsrlq, x, Imm(32)), Doubles(m, upper_bias));
  return m.Do(Inst::kIdVaddpd, m.Do(Inst::kIdVsubpd, high, Doubles(m, upper_bias + 0x1p52)), low);
}

Reg HalfToWide(Machine& m, const Value& value, Type to, int half) {
  const bool is_signed = !IsUnsigned(value.type);
  if (IsWide(value)) {
    const Value part = Half(value, half);
    if (IsFloat(to) == IsFloat(value.type)) return m.Take(part);
    return QuadsToDoubles(m, m.InVec(part), is_signed);
  }
  const Vec x = m.InVec(value);
  if (value.type == Type::kBool) {
    return m.Do(Inst::kIdVpand, WideMask(m, x, half), IsFloat(to) ? Doubles(m, 1) : Quads(m, 1));
  }
  if (value.type == Type::kF32) return Widened(m, Inst::kIdVcvtps2pd, x, half);
  if (IsFloat(to) && is_signed) return Widened(m, Inst::kIdVcvtdq2pd, x, half);
  const Vec whole = Widened(m, is_signed ? Inst::kIdVpmovsxdq : Inst::kIdVpmovzxdq, x, half);
  return IsFloat(to) ? QuadsToDoubles(m, whole, false) : whole;
}

Reg FromWide(Machine& m, const Value& value, Type to) {
  if (to == Type::kBool) {
    const Value zero{.type = value.type, .vector = true, .constant = 0};
    return Evaluate(m, {Op::kNotEqual, to, value, zero}).reg;
  }
  const Place halves = ByHalves([&](int half) {
    Vec x = m.InVec(Half(value, half));
    if (!IsFloat(value.type)) return x;
    if (!IsFloat(to)) {
      // The instruction gives the lowest integer for whatever is out of range.
      x = m.Do(Inst::kIdVandps, x, m.Do(Inst::kIdVcmppd, x, x, Imm(Predicate::kOrdered)));
      x = m.Do(Inst::kIdVminpd, x, Doubles(m, INT32_MAX));
    }
    const Vec narrow = m.cc.newXmm();
    m.cc.emit(IsFloat(to) ? Inst::kIdVcvtpd2ps : Inst::kIdVcvttpd2dq, narrow, x);
    return narrow;
  });
  return IsFloat(value.type) ? m.Join(halves.reg.as<Vec>(), halves.upper.as<Vec>())
                             : Narrowed(m, halves);
}

}  // namespace

Place NewPlace(Machine& m, Type type, bool vector) {
  return {m.New(type, vector), vector && IsWide(type) ? Reg(m.NewVector()) : Reg()};
}

void MoveTo(Machine& m, const Place& to, const Value& from) {
  m.Move(to.reg, from);
  if (IsWide(from)) m.Move(to.upper, Half(from, 1));
}

void MoveWhere(Machine& m, const Reg& mask, const Place& to, const Value& from) {
  if (!IsWide(from)) return MoveWhere(m, mask, to.reg.as<Vec>(), m.Source(from));
  MoveWhere(m, WideMask(m, mask, 0), to.reg.as<Vec>(), m.Source(from));
  MoveWhere(m, WideMask(m, mask, 1), to.upper.as<Vec>(), m.Source(Half(from, 1)));
}

Place Evaluate(Machine& m, const Operation& operation) {
  const Value& a = operation.a;
  const bool gives_wide = a.vector && IsWide(operation.type);
  if (!gives_wide && !IsWide(a)) return {Select(m, operation)};
  if (operation.op == Op::kConvert) {
    if (!gives_wide) return {FromWide(m, a, operation.type)};
    return ByHalves([&](int half) { return HalfToWide(m, a, operation.type, half); });
  }
  const Place result = ByHalves([&](int half) { return SelectHalf(m, operation, half); });
  return gives_wide ? result : Place{Narrowed(m, result)};
}

Place BroadcastWide(Machine& m, const Value& scalar) {
  Reg low = m.InRegister(scalar);
  if (low.isGp()) {
    const Vec moved = m.cc.newXmm();
    m.cc.emit(Inst::kIdVmovq, moved, low);
    low = moved;
  }
  const Vec result = m.NewVector();
  m.cc.emit(Inst::kIdVpbroadcastq, result, low);
  return {result, result};
}

Reg CombineWideLanes(Machine& m, Op combine, const Value& vector) {
  constexpr int kOtherLane = 0x4E;
  const Type type = vector.type;
  Vec total = vector.reg.as<Vec>();
  const auto fold = [&](const Reg& other) {
    total = SelectHalf(m, {combine, type, {type, true, total}, {type, true, other}}, 0).as<Vec>();
  };
  fold(vector.upper);
  fold(m.Do(Inst::kIdVperm2f128, total, total, Imm(1)));
  fold(m.Do(Inst::kIdVpshufd, total, Imm(kOtherLane)));
  const Reg result = m.New(type, false);
  m.cc.emit(IsFloat(type) ? Inst::kIdVmovaps : Inst::kIdVmovq, result, total.xmm());
  return result;
}

Gp WideLane(Machine& m, const Value& vector, const Gp& lane) {
  Mem lanes = m.cc.newStack(2 * kHalfBytes, 16);
  for (const int half : {0, 1}) {
    m.cc.vmovups(lanes.cloneAdjusted(int64_t{half} * kHalfBytes), m.InVec(Half(vector, half)));
  }
  const Gp result = m.cc.newInt64();
  lanes.setIndex(lane, 3);
  m.cc.mov(result, lanes);
  return result;
}

Place LoadWide(Machine& m, const VectorAccess& access) {
  const std::optional<Reg>& mask = access.active.mask;
  const Vec like = m.NewVector();
  if (!access.indices && access.stride == 1) {
    return ByHalves([&](int half) {
      const Mem start = access.address.cloneAdjusted(int64_t{half} * kHalfBytes);
      return mask ? m.Do(Inst::kIdVmaskmovpd, WideMask(m, *mask, half), start)
                  : m.Load(like, start);
    });
  }
  const Gp base = m.cc.newIntPtr();
  m.cc.lea(base, access.address);
  return ByHalves([&](int half) {
    const Vec indices =
        access.indices ? FourLanes(m, *access.indices, half)
                       : m.Load(like.xmm(), m.Ramp(like.xmm(), access.stride * half * kHalfLanes,
                                                   access.stride));
    const Vec pending = mask ? WideMask(m, *mask, half) : m.Load(like, Quads(m, -1));
    const Vec result = m.Zero(like);
    m.cc.vgatherdpd(result, asmjit::x86::ptr(base, indices, 3), pending);
    return result;
  });
}

void StoreWide(Machine& m, const VectorAccess& access, const Value& value) {
  for (const int half : {0, 1}) {
    const Mem start = access.address.cloneAdjusted(int64_t{half} * kHalfBytes);
    const Vec part = m.InVec(Half(value, half));
    if (access.active.mask) {
      StoreMasked(m, start, part, WideMask(m, *access.active.mask, half));
    } else {
      m.cc.vmovups(start, part);
    }
  }
}

}  // namespace ferrite::cpu::jit
