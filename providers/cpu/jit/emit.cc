#include "providers/cpu/jit/emit.h"

#include <algorithm>
#include <utility>

#include "providers/cpu/jit/borders.h"
#include "providers/cpu/jit/liveness.h"
#include "providers/cpu/jit/lower.h"
#include "providers/cpu/jit/nest.h"
#include "providers/cpu/jit/vectorise.h"
#include "providers/cpu/jit/x86/function.h"

namespace ferrite::cpu {
namespace {

// Returns the instruction set to write. AVX-512 gives way to AVX2, whose vectors may hold 64-bit
// values, for a kernel that is then cheaper.
Isa Vectorise(jit::Nest& nest, int64_t few_columns, const Isa& isa) {
  const auto is_wide = [](const jit::Node& node) { return jit::IsWide(node.type); };
  if (isa.lanes <= jit::kWideLanes || std::ranges::none_of(nest.nodes, is_wide)) {
    if (isa.lanes > 1) jit::ChooseVectorLoops(nest, isa.lanes, few_columns);
    return isa;
  }
  jit::Nest narrower = nest;
  if (jit::ChooseVectorLoops(nest, isa.lanes, few_columns) <=
      jit::ChooseVectorLoops(narrower, jit::kWideLanes, few_columns)) {
    return isa;
  }
  nest = std::move(narrower);
  return kAvx2;
}

}  // namespace

Status EmitKernel(const kernel::Kernel& kernel, int64_t few_columns, const Isa& isa,
                  asmjit::CodeHolder& code) {
  if (isa.lanes != 1 && isa.lanes != 4 && isa.lanes != 8 && isa.lanes != 16) {
    return Unsupported("the emitter writes vectors of 1, 4, 8 or 16 lanes, not ", isa.lanes);
  }
  if (kernel.workgroup_size != 0) return Unsupported("the CPU does not run workgroup kernels");
  FERRITE_ASSIGN(jit::Nest nest, jit::BuildNest(kernel));
  if (isa.lanes > 1 && few_columns == 0) jit::SplitBorders(nest);
  const Isa chosen = Vectorise(nest, few_columns, isa);
  jit::LowerOperands(nest, chosen.lanes);
  jit::FindLastUses(nest);
  jit::ChooseInterleaving(nest, chosen.vector_registers);
  return jit::WriteFunction(nest, chosen, code);
}

}  // namespace ferrite::cpu
