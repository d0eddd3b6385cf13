#include "providers/cpu/jit/x86/mask.h"

namespace ferrite::cpu::jit {
namespace {

constexpr uint32_t kSignBit = 0x80000000;

// The immediates of vpcmpd.
int IntegerPredicate(Op op) {
  return op == Op::kEqual ? 0 : op == Op::kLess ? 1 : op == Op::kLessEqual ? 2 : 4;
}

Vec Greater(Machine& m, const Value& a, const Value& b) {
  if (!IsUnsigned(a.type)) return m.Binary(Inst::kIdVpcmpgtd, a, b);
  const auto biased = [&](const Vec& x) { return m.Do(Inst::kIdVpxor, x, m.Bits(x, kSignBit)); };
  const Vec left = biased(m.InVec(a));
  return m.Do(Inst::kIdVpcmpgtd, left, biased(m.InVec(b)));
}

template <typename... Operands>
Reg IntoMaskRegister(Machine& m, InstId instruction, const Operands&... operands) {
  const KReg result = m.cc.newKw();
  m.cc.emit(instruction, result, operands...);
  return result;
}

}  // namespace

Reg MaskOf(Machine& m, const Value& condition) {
  if (condition.reg.isKReg()) return condition.reg;
  const Vec lanes = m.InVec(condition);
  return lanes.isZmm() ? IntoMaskRegister(m, Inst::kIdVpmovd2m, lanes) : Reg(lanes);
}

Reg CompareFloats(Machine& m, const Vec& a, Predicate predicate, const Operand& b) {
  return a.isZmm() ? IntoMaskRegister(m, Inst::kIdVcmpps, a, b, Imm(predicate))
                   : Reg(m.Do(Inst::kIdVcmpps, a, b, Imm(predicate)));
}

Reg CompareIntegers(Machine& m, Op op, const Value& a, const Value& b) {
  if (m.has_mask_registers()) {
    const Vec left = m.InVec(a);
    return IntoMaskRegister(m, IsUnsigned(a.type) ? Inst::kIdVpcmpud : Inst::kIdVpcmpd, left,
                            m.Source(b), Imm(IntegerPredicate(op)));
  }
  if (op == Op::kLess) return Greater(m, b, a);
  if (op == Op::kLessEqual) return m.Not(Greater(m, a, b));
  const Vec equal = m.Commutative(Inst::kIdVpcmpeqd, a, b);
  return op == Op::kEqual ? equal : m.Not(equal);
}

Reg CombineMasks(Machine& m, Op op, const Reg& a, const Reg& b) {
  const auto pick = [&](InstId both, InstId either, InstId one) {
    return op == Op::kAnd ? both : op == Op::kOr ? either : one;
  };
  if (a.isKReg()) {
    return IntoMaskRegister(m, pick(Inst::kIdKandw, Inst::kIdKorw, Inst::kIdKxorw), a, b);
  }
  return m.Do(pick(Inst::kIdVandps, Inst::kIdVorps, Inst::kIdVxorps), a.as<Vec>(), b);
}

Reg InvertMask(Machine& m, const Reg& mask) {
  return mask.isKReg() ? IntoMaskRegister(m, Inst::kIdKnotw, mask) : Reg(m.Not(mask.as<Vec>()));
}

void JumpIfEmpty(Machine& m, const Reg& mask, const Label& target) {
  m.cc.emit(mask.isKReg() ? Inst::kIdKortestw : Inst::kIdVtestps, mask, mask);
  m.cc.jz(target);
}

Gp MaskBits(Machine& m, const Reg& mask) {
  const Gp bits = m.cc.newInt32();
  if (mask.isKReg()) {
    // AsmJit would read a spilled mask from the stack, which this instruction cannot do.
    m.cc.emit(Inst::kIdKmovw, bits, IntoMaskRegister(m, Inst::kIdKmovw, mask));
  } else {
    m.cc.emit(Inst::kIdVmovmskps, bits, mask);
  }
  return bits;
}

void MoveWhere(Machine& m, const Reg& mask, const Vec& to, const Operand& from) {
  if (mask.isKReg()) {
    m.cc.k(mask.as<KReg>()).emit(Inst::kIdVmovaps, to, from);
  } else {
    m.cc.emit(Inst::kIdVblendvps, to, to, from, mask);
  }
}

Vec Choose(Machine& m, const Value& condition, const Value& if_true, const Value& if_false) {
  if (m.has_mask_registers()) {
    const Reg mask = MaskOf(m, condition);
    const Operand chosen = m.Source(if_true);
    const Vec result = m.Take(if_false).as<Vec>();
    MoveWhere(m, mask, result, chosen);
    return result;
  }
  if (if_false.constant == 0) return m.Binary(Inst::kIdVandps, condition, if_true);
  if (if_true.constant == 0) return m.Binary(Inst::kIdVandnps, condition, if_false);
  return m.Do(Inst::kIdVblendvps, m.InVec(if_false), m.Source(if_true), m.InVec(condition));
}

}  // namespace ferrite::cpu::jit
