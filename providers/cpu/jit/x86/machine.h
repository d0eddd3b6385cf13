#pragma once

#include <asmjit/x86.h>

#include <array>
#include <cstdint>
#include <optional>

#include "providers/cpu/jit/jit.h"
#include "providers/cpu/jit/nest.h"

// How values live in registers. A scalar integer is in a general register of its width, a scalar
// bool in one as 0 or 1, and a scalar float in the low lane of an XMM register. Apart from
// those of wide.h, every lane of a vector has 32 bits, and a true lane has them all set. With
// AVX-512, a comparison's result stays in its K register, and becomes such a vector wherever one is
// asked for.
namespace ferrite::cpu::jit {

using asmjit::Imm;
using asmjit::InstId;
using asmjit::Label;
using asmjit::Operand;
using asmjit::x86::CondCode;
using asmjit::x86::Gp;
using asmjit::x86::KReg;
using asmjit::x86::Mem;
using asmjit::x86::Reg;
using asmjit::x86::Vec;
namespace Inst = asmjit::x86::Inst;

inline bool IsUnsigned(Type type) {
  return type == Type::kBool || type == Type::kU32 || type == Type::kU64;
}
// As a scalar.
inline bool Is64Bit(Type type) { return IsWide(type) || type == Type::kIndex; }

// The immediates of vcmpps.
enum class Predicate : uint8_t {
  kEqual = 0,
  kUnordered = 3,
  kNotEqual = 4,
  kOrdered = 7,
  kLess = 17,
  kLessEqual = 18,
  kGreaterEqual = 29,
};

struct Value {
  Type type = Type::kVoid;
  bool vector = false;
  Reg reg;
  std::optional<int64_t> constant;  // Usually instead of a register.
  bool expendable = false;          // The register may be overwritten.
  Reg upper;                        // The last four lanes, if each has 64 bits.
};

// The start of a register, as the narrowest one that holds so many bytes.
inline Vec FirstBytes(const Vec& vector, size_t bytes) {
  return bytes <= 16 ? Vec(vector.xmm()) : bytes <= 32 ? Vec(vector.ymm()) : Vec(vector.zmm());
}

// The function being written.
class Machine {
 public:
  explicit Machine(const Isa& isa) : lanes_(isa.lanes) {}

  // Nothing may be emitted unless this succeeds.
  asmjit::Error Attach(asmjit::CodeHolder& code) {
    const asmjit::Error error = code.attach(&cc);
    if (error != asmjit::kErrorOk) cc._code = nullptr;  // Or AsmJit would detach it, and crash.
    return error;
  }

  int lanes() const { return lanes_; }
  bool has_mask_registers() const { return lanes_ == 16; }

  // The narrowest register that holds so many bytes.
  Vec NewBytes(size_t bytes);
  Vec NewVector() { return NewBytes(lanes_ * sizeof(float)); }
  Vec NewLike(const Vec& like) { return NewBytes(like.size()); }
  Gp NewGp(Type type) { return Is64Bit(type) ? cc.newInt64() : cc.newInt32(); }
  Reg New(Type type, bool vector);
  // One of two places on the stack that hold a vector for the length of one access.
  Mem Slot(int number);

  // Constants in memory, as wide as the register `like`.
  Mem Bits(const Reg& like, uint32_t bits) { return Ramp(like, bits, 0); }
  Mem Float(const Reg& like, float value);
  Mem Ramp(const Reg& like, int64_t first, int64_t step);
  // As wide as an XMM register.
  Mem Bits64(uint64_t bits);
  Mem Double(double value);

  void Move(const Reg& to, const Reg& from);
  void Move(const Reg& to, const Value& from);
  // The register itself, unless it is a K register.
  Vec AsVector(const Reg& reg);
  Reg InRegister(const Value& value);
  Gp InGp(const Value& value) { return InRegister(value).as<Gp>(); }
  Vec InVec(const Value& value) { return InRegister(value).as<Vec>(); }
  // For an instruction's last operand: a constant becomes an immediate or stays in memory.
  Operand Source(const Value& value);
  // A register with the value in it, which the caller may overwrite.
  Reg Take(const Value& value);
  Gp TakeGp(const Value& value) { return Take(value).as<Gp>(); }

  Vec Zero(const Vec& like);
  Vec Load(const Vec& like, const Mem& memory);
  // Emits an instruction whose result is a new register as wide as `a`.
  template <typename... Rest>
  Vec Do(InstId instruction, const Vec& a, const Rest&... rest) {
    const Vec result = NewLike(a);
    cc.emit(FormFor(a, instruction), result, a, rest...);
    return result;
  }
  // A three-operand instruction, which reuses the register of `a` if it can.
  Vec Binary(InstId instruction, const Value& a, const Value& b);
  Vec Commutative(InstId instruction, const Value& a, const Value& b) {
    return a.constant ? Binary(instruction, b, a) : Binary(instruction, a, b);
  }
  Vec Not(const Vec& a) { return Do(Inst::kIdVpxor, a, Bits(a, ~0u)); }
  // Of a YMM or ZMM register, and back.
  Vec UpperHalf(const Vec& vector);
  Vec Join(const Vec& lower, const Vec& upper);

  asmjit::x86::Compiler cc;

 private:
  // Some instructions have another name for ZMM registers.
  static InstId FormFor(const Vec& operand, InstId instruction);
  Mem InMemory(const Value& constant);

  int lanes_;
  std::array<std::optional<Mem>, 2> slots_;
};

}  // namespace ferrite::cpu::jit
