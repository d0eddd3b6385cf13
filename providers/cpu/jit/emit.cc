#include "providers/cpu/jit/emit.h"

#include "providers/cpu/jit/liveness.h"
#include "providers/cpu/jit/lower.h"
#include "providers/cpu/jit/nest.h"
#include "providers/cpu/jit/vectorise.h"
#include "providers/cpu/jit/x86/function.h"

namespace ferrite::cpu {

Status EmitKernel(const kernel::Kernel& kernel, int64_t few_columns, const Isa& isa,
                  asmjit::CodeHolder& code) {
  if (isa.lanes != 1 && isa.lanes != 4 && isa.lanes != 8 && isa.lanes != 16) {
    return Unsupported("the emitter writes vectors of 1, 4, 8 or 16 lanes, not ", isa.lanes);
  }
  if (kernel.workgroup_size != 0) return Unsupported("the CPU does not run workgroup kernels");
  FERRITE_ASSIGN(jit::Nest nest, jit::BuildNest(kernel));
  if (isa.lanes > 1) jit::ChooseVectorLoops(nest, isa.lanes, few_columns);
  jit::LowerOperands(nest);
  jit::FindLastUses(nest);
  jit::ChooseInterleaving(nest, isa.vector_registers);
  return jit::WriteFunction(nest, isa, code);
}

}  // namespace ferrite::cpu
