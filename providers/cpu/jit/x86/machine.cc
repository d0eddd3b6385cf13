#include "providers/cpu/jit/x86/machine.h"

#include <array>
#include <bit>
#include <utility>

namespace ferrite::cpu::jit {
namespace {

int64_t ScalarInteger(const Value& value) {
  return Is64Bit(value.type) ? *value.constant : static_cast<int32_t>(*value.constant);
}

}  // namespace

Vec Machine::NewBytes(size_t bytes) {
  return bytes <= 16 ? Vec(cc.newXmm()) : bytes <= 32 ? Vec(cc.newYmm()) : Vec(cc.newZmm());
}

InstId Machine::FormFor(const Vec& operand, InstId instruction) {
  constexpr std::pair<InstId, InstId> kRenamed[] = {{Inst::kIdVpand, Inst::kIdVpandd},
                                                    {Inst::kIdVpandn, Inst::kIdVpandnd},
                                                    {Inst::kIdVpor, Inst::kIdVpord},
                                                    {Inst::kIdVpxor, Inst::kIdVpxord},
                                                    {Inst::kIdVroundps, Inst::kIdVrndscaleps}};
  for (const auto& [narrow, wide] : kRenamed) {
    if (instruction == narrow && operand.isZmm()) return wide;
  }
  return instruction;
}

Reg Machine::New(Type type, bool vector) {
  if (vector) return NewVector();
  return IsFloat(type) ? Reg(cc.newXmm()) : Reg(NewGp(type));
}

Mem Machine::Slot(int number) {
  if (!slots_[number]) slots_[number] = cc.newStack(lanes_ * sizeof(float), 16);
  return *slots_[number];
}

Mem Machine::Float(const Reg& like, float value) {
  return Bits(like, std::bit_cast<uint32_t>(value));
}

Mem Machine::Ramp(const Reg& like, int64_t first, int64_t step) {
  std::array<uint32_t, 16> elements;
  for (size_t lane = 0; lane < elements.size(); ++lane) {
    elements[lane] = static_cast<uint32_t>(first + static_cast<int64_t>(lane) * step);
  }
  return cc.newConst(asmjit::ConstPoolScope::kLocal, elements.data(), like.size());
}

Mem Machine::Bits64(uint64_t bits) {
  const uint64_t elements[] = {bits, bits};
  return cc.newConst(asmjit::ConstPoolScope::kLocal, elements, sizeof(elements));
}

Mem Machine::Double(double value) { return Bits64(std::bit_cast<uint64_t>(value)); }

Mem Machine::InMemory(const Value& value) {
  if (value.vector && IsWide(value.type)) {
    std::array<int64_t, kWideLanes / 2> elements;
    elements.fill(*value.constant);
    return cc.newConst(asmjit::ConstPoolScope::kLocal, elements.data(), sizeof(elements));
  }
  if (value.type == Type::kF64) return Bits64(*value.constant);
  const int64_t bits = value.type == Type::kBool ? -*value.constant : *value.constant;
  const size_t bytes = (value.vector ? lanes_ : 1) * sizeof(float);
  return Bits(FirstBytes(asmjit::x86::zmm0, bytes), static_cast<uint32_t>(bits));
}

void Machine::Move(const Reg& to, const Reg& from) {
  if (to.id() == from.id()) return;
  cc.emit(to.isGp()       ? Inst::kIdMov
          : from.isKReg() ? Inst::kIdVpmovm2d
                          : Inst::kIdVmovaps,
          to, from);
}

void Machine::Move(const Reg& to, const Value& from) {
  if (!from.constant) {
    Move(to, from.reg);
  } else if (to.isGp()) {
    // Not xor, which would change the flags.
    cc.mov(to.as<Gp>(), Imm(ScalarInteger(from)));
  } else if (*from.constant == 0) {
    cc.emit(Inst::kIdVxorps, to, to, to);
  } else {
    cc.emit(Inst::kIdVmovaps, to, InMemory(from));
  }
}

Vec Machine::AsVector(const Reg& reg) { return InVec({Type::kBool, true, reg}); }

Reg Machine::InRegister(const Value& value) {
  return value.reg.isValid() && !value.reg.isKReg() ? value.reg : Take(value);
}

Operand Machine::Source(const Value& value) {
  if (!value.constant) return InRegister(value);
  if (value.reg.isValid()) return value.reg;
  if (value.vector || IsFloat(value.type)) return InMemory(value);
  if (std::in_range<int32_t>(ScalarInteger(value))) return Imm(ScalarInteger(value));
  return Take(value);
}

Reg Machine::Take(const Value& value) {
  if (value.expendable && !value.reg.isKReg()) return value.reg;
  const Reg copy = New(value.type, value.vector);
  Move(copy, value);
  return copy;
}

Vec Machine::Zero(const Vec& like) {
  const Vec zero = NewLike(like);
  cc.vxorps(zero, zero, zero);
  return zero;
}

Vec Machine::Load(const Vec& like, const Mem& memory) {
  const Vec result = NewLike(like);
  cc.vmovups(result, memory);
  return result;
}

Vec Machine::Binary(InstId instruction, const Value& a, const Value& b) {
  const Vec left = InVec(a);
  if (!a.expendable) return Do(instruction, left, Source(b));
  cc.emit(FormFor(left, instruction), left, left, Source(b));
  return left;
}

Vec Machine::UpperHalf(const Vec& vector) {
  const Vec half = NewBytes(vector.size() / 2);
  cc.emit(vector.isZmm() ? Inst::kIdVextracti32x8 : Inst::kIdVextracti128, half, vector, 1);
  return half;
}

Vec Machine::Join(const Vec& lower, const Vec& upper) {
  const Vec whole = NewBytes(2 * size_t{lower.size()});
  cc.emit(whole.isZmm() ? Inst::kIdVinserti32x8 : Inst::kIdVinserti128, whole,
          FirstBytes(lower, whole.size()), upper, 1);
  return whole;
}

}  // namespace ferrite::cpu::jit
