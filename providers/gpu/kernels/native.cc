#include <cstdio>

#include "providers/gpu/kernels/dispatch.h"

namespace ferrite::gpu {

void ClaimNative(const Capabilities&, const abi::Node&, ferrite_claim& claim) {
  std::snprintf(claim.reason, sizeof(claim.reason), "the operator has no tiled kernel");
}

Status PackNative(const Capabilities&, const abi::Node&, int, const void*, void*) {
  return Unsupported("the operator has no tiled kernel");
}

StatusOr<StepDispatches> CompileNative(const Capabilities&, const abi::Native&,
                                       const kernel::Kernel*) {
  return Unsupported("the operator has no tiled kernel");
}

}  // namespace ferrite::gpu
