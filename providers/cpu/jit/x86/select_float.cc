#include <bit>
#include <cmath>
#include <utility>

#include "providers/cpu/jit/x86/mask.h"
#include "providers/cpu/jit/x86/select.h"

namespace ferrite::cpu::jit {
namespace {

// One instruction for vectors of floats and of doubles, a float and a double.
struct Forms {
  InstId packed;
  InstId packed_wide;
  InstId single;
  InstId wide;

  InstId For(const Value& value) const {
    if (value.type == Type::kF32) return value.vector ? packed : single;
    return value.vector ? packed_wide : wide;
  }
};

constexpr Forms kAdd = {Inst::kIdVaddps, Inst::kIdVaddpd, Inst::kIdVaddss, Inst::kIdVaddsd};
constexpr Forms kSub = {Inst::kIdVsubps, Inst::kIdVsubpd, Inst::kIdVsubss, Inst::kIdVsubsd};
constexpr Forms kMul = {Inst::kIdVmulps, Inst::kIdVmulpd, Inst::kIdVmulss, Inst::kIdVmulsd};
constexpr Forms kDiv = {Inst::kIdVdivps, Inst::kIdVdivpd, Inst::kIdVdivss, Inst::kIdVdivsd};
constexpr Forms kMin = {Inst::kIdVminps, Inst::kIdVminpd, Inst::kIdVminss, Inst::kIdVminsd};
constexpr Forms kMax = {Inst::kIdVmaxps, Inst::kIdVmaxpd, Inst::kIdVmaxss, Inst::kIdVmaxsd};
constexpr Forms kSqrt = {Inst::kIdVsqrtps, Inst::kIdVsqrtpd, Inst::kIdVsqrtss, Inst::kIdVsqrtsd};
constexpr Forms kRound = {Inst::kIdVroundps, Inst::kIdVroundpd, Inst::kIdVroundss,
                          Inst::kIdVroundsd};
constexpr Forms kCompare = {Inst::kIdVcmpps, Inst::kIdVcmppd, Inst::kIdVcmpss, Inst::kIdVcmpsd};
constexpr Forms kFma132 = {Inst::kIdVfmadd132ps, Inst::kIdVfmadd132pd, Inst::kIdVfmadd132ss,
                           Inst::kIdVfmadd132sd};
constexpr Forms kFma213 = {Inst::kIdVfmadd213ps, Inst::kIdVfmadd213pd, Inst::kIdVfmadd213ss,
                           Inst::kIdVfmadd213sd};
constexpr Forms kFma231 = {Inst::kIdVfmadd231ps, Inst::kIdVfmadd231pd, Inst::kIdVfmadd231ss,
                           Inst::kIdVfmadd231sd};

// The immediates of vroundps, with the bit that hides inexactness.
enum class Rounding : uint8_t { kEven = 8, kDown = 9, kUp = 10, kTowardZero = 11 };

bool IsNumber(const Value& value) {
  if (!value.constant) return false;
  return value.type == Type::kF64
             ? !std::isnan(std::bit_cast<double>(*value.constant))
             : !std::isnan(std::bit_cast<float>(static_cast<uint32_t>(*value.constant)));
}

Reg Compare(Machine& m, const Value& a, Predicate predicate, const Value& b) {
  const Vec left = m.InVec(a);
  return a.vector && a.type == Type::kF32
             ? CompareFloats(m, left, predicate, m.Source(b))
             : Reg(m.Do(kCompare.For(a), left, m.Source(b), Imm(predicate)));
}

// The instruction gives its second operand when either is NaN.
Vec Extreme(Machine& m, const Forms& forms, const Value& a, const Value& b) {
  if (IsNumber(a)) return m.Binary(forms.For(a), a, b);
  if (IsNumber(b)) return m.Binary(forms.For(a), b, a);
  const Vec first = m.InVec(b);
  const Value other{b.type, b.vector, first};
  const Reg is_nan = Compare(m, other, Predicate::kUnordered, other);
  const Vec extreme = m.Do(forms.For(a), first, m.Source(a));
  if (is_nan.isKReg()) {
    MoveWhere(m, is_nan, extreme, first);
    return extreme;
  }
  const Vec result = a.expendable ? a.reg.as<Vec>() : extreme;
  m.cc.vorps(result, extreme, is_nan.as<Vec>());
  return result;
}

// Picks the form that overwrites a dying operand and leaves a constant in memory.
Vec MulAdd(Machine& m, Value a, Value b, const Value& c) {
  if (a.constant || (b.expendable && !a.expendable)) std::swap(a, b);
  const auto emit = [&](const Forms& forms, const Value& target, const Value& second,
                        const Value& last) {
    const Reg result = m.Take(target);
    m.cc.emit(forms.For(a), result, m.InRegister(second), m.Source(last));
    return result.as<Vec>();
  };
  if (a.expendable) return b.constant ? emit(kFma132, a, c, b) : emit(kFma213, a, b, c);
  return emit(kFma231, c, a, b);
}

template <typename... Rest>
Vec Unary(Machine& m, const Forms& forms, const Value& a, const Rest&... rest) {
  const Vec x = m.InVec(a);
  return a.vector ? m.Do(forms.For(a), x, rest...) : m.Do(forms.For(a), x, x, rest...);
}

Value WithBits(const Value& like, uint64_t bits) {
  return {.type = like.type, .vector = like.vector, .constant = static_cast<int64_t>(bits)};
}

}  // namespace

Reg SelectFloat(Machine& m, const Operation& operation) {
  const auto& [op, type, a, b, c] = operation;
  const uint64_t sign = uint64_t{1} << (a.type == Type::kF64 ? 63 : 31);
  switch (op) {
    case Op::kAdd:
      return m.Commutative(kAdd.For(a), a, b);
    case Op::kSub:
      return m.Binary(kSub.For(a), a, b);
    case Op::kMul:
      return m.Commutative(kMul.For(a), a, b);
    case Op::kDiv:
      return m.Binary(kDiv.For(a), a, b);
    case Op::kMin:
      return Extreme(m, kMin, a, b);
    case Op::kMax:
      return Extreme(m, kMax, a, b);
    case Op::kNeg:
      return m.Binary(Inst::kIdVxorps, a, WithBits(a, sign));
    case Op::kAbs:
      return m.Binary(Inst::kIdVandps, a, WithBits(a, sign - 1));
    case Op::kMulAdd:
      return MulAdd(m, a, b, c);
    case Op::kSqrt:
      return Unary(m, kSqrt, a);
    case Op::kFloor:
      return Unary(m, kRound, a, Imm(Rounding::kDown));
    case Op::kCeil:
      return Unary(m, kRound, a, Imm(Rounding::kUp));
    case Op::kTrunc:
      return Unary(m, kRound, a, Imm(Rounding::kTowardZero));
    case Op::kRoundEven:
      return Unary(m, kRound, a, Imm(Rounding::kEven));
    case Op::kEqual:
      return Compare(m, a, Predicate::kEqual, b);
    case Op::kNotEqual:
      return Compare(m, a, Predicate::kNotEqual, b);
    case Op::kLess:
      return Compare(m, a, Predicate::kLess, b);
    case Op::kLessEqual:
      return Compare(m, a, Predicate::kLessEqual, b);
    default:
      m.cc.reportError(asmjit::kErrorInvalidInstruction, "not an operation on floats");
      return m.InVec(a);
  }
}

}  // namespace ferrite::cpu::jit
