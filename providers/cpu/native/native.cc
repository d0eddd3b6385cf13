#include "providers/cpu/native/native.h"

#include <cstdio>

namespace ferrite::cpu {

void ClaimNative(const Isa& /*isa*/, const abi::Node& /*node*/, ferrite_claim& claim) {
  claim.answer = FERRITE_CLAIM_KERNELS;
}

Status PackNative(const Isa& /*isa*/, const Threads& /*threads*/, const abi::Node& /*node*/,
                  int /*input*/, const void* /*source*/, void* /*packed*/) {
  return absl::InternalError("the node was not claimed");
}

StatusOr<std::unique_ptr<NativeOp>> CompileNative(Jit& /*jit*/, const abi::Node& /*node*/) {
  return absl::InternalError("the node was not claimed");
}

}  // namespace ferrite::cpu
