#pragma once

#include <asmjit/x86.h>

#include <cstddef>
#include <cstdint>

#include "providers/cpu/jit/first_error.h"
#include "providers/cpu/native/microkernel.h"

namespace ferrite::cpu {

namespace x86 = asmjit::x86;

// A function of one pointer that may use every register, in either calling convention.
class Microkernel : public x86::Assembler {
 protected:
  using Label = asmjit::Label;

  static constexpr x86::Gp kArguments = x86::rdi;
  static constexpr int kFloat = sizeof(float);
  static constexpr int kLogFloat = 2;
  static constexpr int kLine = 64;

  Microkernel(asmjit::CodeHolder& code, int lanes) : x86::Assembler(&code), lanes_(lanes) {
    setErrorHandler(&errors_);
    asmjit::FuncDetail detail;
    detail.init(asmjit::FuncSignatureT<void, void*>(asmjit::CallConvId::kHost), code.environment());
    frame_.init(detail);
    frame_.setAvxEnabled();
    frame_.setAvxCleanup();
    frame_.setDirtyRegs(asmjit::RegGroup::kGp, 0xffff & ~(1u << x86::Gp::kIdSp));
    frame_.setDirtyRegs(asmjit::RegGroup::kVec, 0xffff);
    asmjit::FuncArgsAssignment assignment(&detail);
    assignment.assignAll(kArguments);
    assignment.updateFuncFrame(frame_);
    frame_.finalize();
    emitProlog(frame_);
    emitArgsAssignment(frame_, assignment);
  }

  void Return() { emitEpilog(frame_); }
  Status status() const { return errors_.status(); }

  int vector_bytes() const { return lanes_ * kFloat; }
  x86::Vec Vector(int id) const {
    return lanes_ == 16 ? x86::Vec(x86::zmm(id)) : x86::Vec(x86::ymm(id));
  }
  void Zero(const x86::Vec& vector) { vxorps(vector, vector, vector); }
  // Adds the four products in each word. Needs VNNI.
  void AddByteDots(const x86::Vec& sum, const x86::Vec& unsigned_bytes, const x86::Vec& bytes) {
    if (sum.isYmm()) vex();
    vpdpbusd(sum, unsigned_bytes, bytes);
  }
  static x86::Mem Field(size_t offset) {
    return x86::qword_ptr(kArguments, static_cast<int32_t>(offset));
  }
  Label Here() {
    const Label label = newLabel();
    bind(label);
    return label;
  }
  // Writes a vector with `word` in each lane. Call it after the code.
  void Constant(const Label& label, uint32_t word) {
    align(asmjit::AlignMode::kData, kLine);
    bind(label);
    embedUInt32(word, lanes_);
  }

 private:
  int lanes_;
  asmjit::FuncFrame frame_;
  FirstError errors_;
};

}  // namespace ferrite::cpu
