#include "providers/cpu/jit/x86/mask.h"
#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

// Immediates of the shuffles of four parts, which are lanes or else the quarters of a ZMM register.
constexpr int kSwapPairs = 0x4E;
constexpr int kSwapNeighbours = 0xB1;
constexpr int kSwapMiddle = 0xD8;
constexpr int kOddOfEach = 0xDD;

// Rounds toward zero. Doubles hold the operands exactly, and no quotient rounds to an integer.
Vec Quotient(Machine& m, const Vec& a, const Vec& b) {
  const auto divide = [&](const Vec& x, const Vec& y) {
    const Vec numerator = m.NewBytes(2 * size_t{x.size()});
    const Vec denominator = m.NewLike(numerator);
    const Vec result = m.NewLike(x);
    m.cc.vcvtdq2pd(numerator, x);
    m.cc.vcvtdq2pd(denominator, y);
    m.cc.vcvttpd2dq(result, m.Do(Inst::kIdVdivpd, numerator, denominator));
    return result;
  };
  if (a.isXmm()) return divide(a, b);
  const Vec lower = divide(FirstBytes(a, a.size() / 2), FirstBytes(b, b.size() / 2));
  return m.Join(lower, divide(m.UpperHalf(a), m.UpperHalf(b)));
}

Vec ZeroLanes(Machine& m, const Vec& x) {
  return m.AsVector(
      CompareIntegers(m, Op::kEqual, {Type::kI32, true, x}, {Type::kI32, true, {}, 0}));
}

// For signed lanes.
Vec Divide(Machine& m, Op op, const Value& a, const Value& b) {
  const bool rounds_down = op == Op::kFloorDiv || op == Op::kFloorMod;
  const bool wants_quotient = op == Op::kDiv || op == Op::kFloorDiv;
  const Vec x = m.InVec(a);
  if (const std::optional<int> shift = ExactLog2(b)) {
    const Mem low_bits = m.Bits(x, (1u << *shift) - 1);
    if (rounds_down) {
      return wants_quotient ? m.Do(Inst::kIdVpsrad, x, Imm(*shift))
                            : m.Do(Inst::kIdVpand, x, low_bits);
    }
    // Adding one less than the divisor to a negative number makes the shift round toward zero.
    const Vec bias = m.Do(Inst::kIdVpand, m.Do(Inst::kIdVpsrad, x, Imm(31)), low_bits);
    const Vec biased = m.Do(Inst::kIdVpaddd, x, bias);
    return wants_quotient ? m.Do(Inst::kIdVpsrad, biased, Imm(*shift))
                          : m.Do(Inst::kIdVpsubd, m.Do(Inst::kIdVpand, biased, low_bits), bias);
  }
  const Vec y = m.InVec(b);
  const Vec quotient = Quotient(m, x, y);
  const Vec remainder = m.Do(Inst::kIdVpsubd, x, m.Do(Inst::kIdVpmulld, quotient, y));
  Vec result = wants_quotient ? quotient : remainder;
  if (rounds_down) {
    const Vec signs_differ = m.Do(Inst::kIdVpsrad, m.Do(Inst::kIdVpxor, remainder, y), Imm(31));
    const Vec exact = ZeroLanes(m, remainder);
    const Vec adjust = m.Do(Inst::kIdVpandn, exact, signs_differ);
    result =
        m.Do(Inst::kIdVpaddd, result, wants_quotient ? adjust : m.Do(Inst::kIdVpand, adjust, y));
  }
  if (b.constant && *b.constant != 0) return result;
  return m.Do(Inst::kIdVpandn, ZeroLanes(m, y), result);
}

Vec MulHigh(Machine& m, const Vec& a, const Vec& b) {
  const auto odd = [&](const Vec& x) { return m.Do(Inst::kIdVpshufd, x, Imm(kSwapNeighbours)); };
  const Vec even_products = m.Do(Inst::kIdVpmuludq, a, b);
  const Vec odd_products = m.Do(Inst::kIdVpmuludq, odd(a), odd(b));
  const Vec highs = m.Do(Inst::kIdVshufps, even_products, odd_products, Imm(kOddOfEach));
  return m.Do(Inst::kIdVpshufd, highs, Imm(kSwapMiddle));
}

// The instructions already give 0 or the sign for a count that is too large.
Vec Shift(Machine& m, InstId by_constant, InstId by_lane, const Value& a, const Value& b) {
  if (b.constant && *b.constant >= 0 && *b.constant < 32) {
    return m.Do(by_constant, m.InVec(a), Imm(*b.constant));
  }
  return m.Binary(by_lane, a, b);
}

}  // namespace

Reg SelectVector(Machine& m, const Operation& operation) {
  const auto& [op, type, a, b, c] = operation;
  if (op == Op::kSelect) return Choose(m, a, b, c);
  if (op == Op::kConvert) return ConvertVector(m, a, type);
  if (op == Op::kBitcast) return m.Take(a).as<Vec>();
  if (IsFloat(a.type)) return SelectFloat(m, operation);
  if (a.reg.isKReg() && op == Op::kNot) return InvertMask(m, a.reg);
  if (a.reg.isKReg() && b.reg.isKReg() && (op == Op::kAnd || op == Op::kOr || op == Op::kXor)) {
    return CombineMasks(m, op, a.reg, b.reg);
  }
  const bool is_unsigned = IsUnsigned(a.type);
  switch (op) {
    case Op::kAdd:
      return m.Commutative(Inst::kIdVpaddd, a, b);
    case Op::kSub:
      return m.Binary(Inst::kIdVpsubd, a, b);
    case Op::kMul:
      return m.Commutative(Inst::kIdVpmulld, a, b);
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kFloorMod:
      return Divide(m, op, a, b);
    case Op::kMin:
      return m.Commutative(is_unsigned ? Inst::kIdVpminud : Inst::kIdVpminsd, a, b);
    case Op::kMax:
      return m.Commutative(is_unsigned ? Inst::kIdVpmaxud : Inst::kIdVpmaxsd, a, b);
    case Op::kNeg:
      return m.Binary(Inst::kIdVpsubd, {.type = type, .vector = true, .constant = 0}, a);
    case Op::kAbs:
      return is_unsigned ? m.Take(a).as<Vec>() : m.Do(Inst::kIdVpabsd, m.InVec(a));
    case Op::kMulHigh:
      return MulHigh(m, m.InVec(a), m.InVec(b));
    case Op::kAnd:
      return m.Commutative(Inst::kIdVpand, a, b);
    case Op::kOr:
      return m.Commutative(Inst::kIdVpor, a, b);
    case Op::kXor:
      return m.Commutative(Inst::kIdVpxor, a, b);
    case Op::kNot:
      return m.Not(m.InVec(a));
    case Op::kShiftLeft:
      return Shift(m, Inst::kIdVpslld, Inst::kIdVpsllvd, a, b);
    case Op::kShiftRight:
      return is_unsigned ? Shift(m, Inst::kIdVpsrld, Inst::kIdVpsrlvd, a, b)
                         : Shift(m, Inst::kIdVpsrad, Inst::kIdVpsravd, a, b);
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return CompareIntegers(m, op, a, b);
    default:
      m.cc.reportError(asmjit::kErrorInvalidInstruction, "not an operation on integers");
      return m.NewVector();
  }
}

Vec Broadcast(Machine& m, const Value& scalar) {
  auto& cc = m.cc;
  const Vec result = m.NewVector();
  if (IsFloat(scalar.type)) {
    cc.emit(Inst::kIdVbroadcastss, result, m.InVec(scalar));
    return result;
  }
  const bool is_bool = scalar.type == Type::kBool;
  const Gp bits = is_bool ? m.TakeGp(scalar) : m.InGp(scalar);
  if (is_bool) cc.neg(bits);
  const Vec low = cc.newXmm();
  cc.emit(Inst::kIdVmovd, low, bits.r32());
  cc.vpbroadcastd(result, low);
  return result;
}

Reg CombineLanes(Machine& m, Op combine, Type type, Vec vector) {
  const auto fold = [&](const Vec& shuffled) {
    vector =
        m.AsVector(SelectVector(m, {combine, type, {type, true, vector}, {type, true, shuffled}}));
  };
  if (vector.isYmm()) fold(m.Do(Inst::kIdVperm2f128, vector, vector, Imm(1)));
  if (vector.isZmm()) {
    fold(m.Do(Inst::kIdVshuff32x4, vector, vector, Imm(kSwapPairs)));
    fold(m.Do(Inst::kIdVshuff32x4, vector, vector, Imm(kSwapNeighbours)));
  }
  fold(m.Do(Inst::kIdVpshufd, vector, Imm(kSwapPairs)));
  fold(m.Do(Inst::kIdVpshufd, vector, Imm(kSwapNeighbours)));
  const Reg result = m.New(type, false);
  m.cc.emit(IsFloat(type) ? Inst::kIdVmovaps : Inst::kIdVmovd, result, vector.xmm());
  return result;
}

}  // namespace ferrite::cpu::jit
