#include "providers/cpu/jit/emit.h"

namespace ferrite::cpu {

Status EmitKernel(const kernel::Kernel&, const Isa&, asmjit::CodeHolder&) {
  return Unsupported("the CPU provider has no emitter for generic kernels");
}

}  // namespace ferrite::cpu
