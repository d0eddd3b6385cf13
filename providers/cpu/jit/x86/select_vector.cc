#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

constexpr uint32_t kSignBit = 0x80000000;

// The immediates of vpshufd that swap the halves of 128 bits, and neighbouring lanes.
constexpr int kSwapPairs = 0x4E;
constexpr int kSwapNeighbours = 0xB1;

// Rounds toward zero. Doubles hold the operands exactly, and no quotient rounds to an integer.
Vec Quotient(Machine& m, const Vec& a, const Vec& b) {
  auto& cc = m.cc;
  const auto four_lanes = [&](const Vec& x, const Vec& y) {
    const Vec numerator = cc.newYmm();
    const Vec denominator = cc.newYmm();
    const Vec result = m.NewVector();
    cc.vcvtdq2pd(numerator, x.xmm());
    cc.vcvtdq2pd(denominator, y.xmm());
    cc.vcvttpd2dq(result.xmm(), m.Do(Inst::kIdVdivpd, numerator, denominator));
    return result;
  };
  const Vec low = four_lanes(a, b);
  if (m.lanes() == 4) return low;
  const auto upper = [&](const Vec& x) { return m.Do(Inst::kIdVperm2i128, x, x, Imm(1)); };
  const Vec high = four_lanes(upper(a), upper(b));
  return m.Do(Inst::kIdVinserti128, low, high.xmm(), Imm(1));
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
    const Vec exact = m.Do(Inst::kIdVpcmpeqd, remainder, m.Bits(x, 0));
    const Vec adjust = m.Do(Inst::kIdVpandn, exact, signs_differ);
    result =
        m.Do(Inst::kIdVpaddd, result, wants_quotient ? adjust : m.Do(Inst::kIdVpand, adjust, y));
  }
  if (b.constant && *b.constant != 0) return result;
  return m.Do(Inst::kIdVpandn, m.Do(Inst::kIdVpcmpeqd, y, m.Bits(y, 0)), result);
}

Vec MulHigh(Machine& m, const Vec& a, const Vec& b) {
  const auto odd = [&](const Vec& x) { return m.Do(Inst::kIdVpshufd, x, Imm(kSwapNeighbours)); };
  const Vec even_products = m.Do(Inst::kIdVpmuludq, a, b);
  const Vec odd_products = m.Do(Inst::kIdVpmuludq, odd(a), odd(b));
  return m.Do(Inst::kIdVpblendd, odd(even_products), odd_products, Imm(0xAA));
}

// The instructions already give 0 or the sign for a count that is too large.
Vec Shift(Machine& m, InstId by_constant, InstId by_lane, const Value& a, const Value& b) {
  if (b.constant && *b.constant >= 0 && *b.constant < 32) {
    return m.Do(by_constant, m.InVec(a), Imm(*b.constant));
  }
  return m.Binary(by_lane, a, b);
}

Vec Greater(Machine& m, const Value& a, const Value& b) {
  if (!IsUnsigned(a.type)) return m.Binary(Inst::kIdVpcmpgtd, a, b);
  const auto biased = [&](const Vec& x) { return m.Do(Inst::kIdVpxor, x, m.Bits(x, kSignBit)); };
  const Vec left = biased(m.InVec(a));
  return m.Do(Inst::kIdVpcmpgtd, left, biased(m.InVec(b)));
}

Vec Choose(Machine& m, const Value& condition, const Value& if_true, const Value& if_false) {
  if (if_false.constant == 0) return m.Binary(Inst::kIdVandps, condition, if_true);
  if (if_true.constant == 0) return m.Binary(Inst::kIdVandnps, condition, if_false);
  return m.Do(Inst::kIdVblendvps, m.InVec(if_false), m.Source(if_true), m.InVec(condition));
}

}  // namespace

Vec SelectVector(Machine& m, const Operation& operation) {
  const auto& [op, type, a, b, c] = operation;
  if (op == Op::kSelect) return Choose(m, a, b, c);
  if (op == Op::kConvert) return ConvertVector(m, a, type);
  if (op == Op::kBitcast) return m.Take(a).as<Vec>();
  if (IsReal(a.type)) return SelectFloat(m, operation);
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
      return m.Commutative(Inst::kIdVpcmpeqd, a, b);
    case Op::kNotEqual:
      return m.Not(m.Commutative(Inst::kIdVpcmpeqd, a, b));
    case Op::kLess:
      return Greater(m, b, a);
    case Op::kLessEqual:
      return m.Not(Greater(m, a, b));
    default:
      m.cc.reportError(asmjit::kErrorInvalidInstruction, "not an operation on integers");
      return m.NewVector();
  }
}

Vec Broadcast(Machine& m, const Value& scalar) {
  auto& cc = m.cc;
  const Vec result = m.NewVector();
  if (IsReal(scalar.type)) {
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
    vector = SelectVector(m, {combine, type, {type, true, vector}, {type, true, shuffled}});
  };
  if (m.lanes() > 4) fold(m.Do(Inst::kIdVperm2f128, vector, vector, Imm(1)));
  fold(m.Do(Inst::kIdVpshufd, vector, Imm(kSwapPairs)));
  fold(m.Do(Inst::kIdVpshufd, vector, Imm(kSwapNeighbours)));
  const Reg result = m.New(type, false);
  m.cc.emit(IsReal(type) ? Inst::kIdVmovaps : Inst::kIdVmovd, result, vector.xmm());
  return result;
}

}  // namespace ferrite::cpu::jit
