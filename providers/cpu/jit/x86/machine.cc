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

Vec Machine::NewVector() { return lanes_ == 4 ? Vec(cc.newXmm()) : Vec(cc.newYmm()); }

Reg Machine::New(Type type, bool vector) {
  if (vector) return NewVector();
  return IsReal(type) ? Reg(cc.newXmm()) : Reg(NewGp(type));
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
  if (value.type == Type::kF64) return Bits64(*value.constant);
  const int64_t bits = value.type == Type::kBool ? -*value.constant : *value.constant;
  const bool wide = value.vector && lanes_ > 4;
  return Bits(wide ? Reg(asmjit::x86::ymm0) : Reg(asmjit::x86::xmm0), static_cast<uint32_t>(bits));
}

void Machine::Move(const Reg& to, const Reg& from) {
  if (to.id() != from.id()) cc.emit(to.isGp() ? Inst::kIdMov : Inst::kIdVmovaps, to, from);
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

Reg Machine::InRegister(const Value& value) {
  return value.reg.isValid() ? value.reg : Take(value);
}

Operand Machine::Source(const Value& value) {
  if (!value.constant) return value.reg;
  if (value.vector || IsReal(value.type)) return InMemory(value);
  if (std::in_range<int32_t>(ScalarInteger(value))) return Imm(ScalarInteger(value));
  return Take(value);
}

Reg Machine::Take(const Value& value) {
  if (value.expendable) return value.reg;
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
  cc.emit(instruction, left, left, Source(b));
  return left;
}

}  // namespace ferrite::cpu::jit
