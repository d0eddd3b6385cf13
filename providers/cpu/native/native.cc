#include "providers/cpu/native/native.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "providers/cpu/native/node.h"

namespace ferrite::cpu {
namespace {

// Those of one operator are tried in this order.
constexpr const Implementation* kImplementations[] = {
    &kMatMul,        &kMixedMatMul,   &kDepthwiseConv,
    &kConv,          &kMixedConv,     &kWinogradConv,
    &kConvTranspose, &kMatMulInteger, &kDepthwiseConvInteger,
    &kConvInteger,   &kMatMulNBits,   &kAttention,
    &kRnn,           &kGru,           &kLstm,
    &kQuantisedLstm,
};

Status CheckOperands(const abi::Node& node, bool checks_types) {
  for (const auto* operands : {node.inputs(), node.outputs()}) {
    for (const abi::Operand* operand : *operands) {
      const auto dtype = static_cast<DType>(operand->dtype());
      if (dtype == DType::kUndefined) continue;
      if (dtype != DType::kFloat32 && !checks_types)
        return Unsupported("an operand is not float32");
      for (const abi::Size* size : *operand->shape()) {
        if (IsFixed(size) && size->value() == 0) return Unsupported("an operand is empty");
      }
    }
  }
  for (const abi::Operand* input : *node.inputs()) {
    if (static_cast<DType>(input->dtype()) == DType::kUndefined) continue;
    FERRITE_TRY(CheckElementCount(ViewOf(*input)));
  }
  return OkStatus();
}

// The first implementation that takes the node, which has then filled in `claim`.
StatusOr<const Implementation*> Choose(const Isa& isa, const abi::Node& node,
                                       ferrite_claim& claim) {
  Status refusal = Unsupported("the operator has no tuned code");
  for (const Implementation* implementation : kImplementations) {
    if (implementation->op != node.op()->c_str()) continue;
    FERRITE_TRY(CheckOperands(node, implementation->checks_types));
    refusal = implementation->claim(isa, node, claim);
    if (refusal.ok()) return implementation;
  }
  return refusal;
}

StatusOr<const Implementation*> Claimant(const Isa& isa, const abi::Node& node) {
  std::vector<ferrite_layout_request> inputs(node.inputs()->size());
  std::vector<ferrite_layout_request> outputs(node.outputs()->size());
  ferrite_claim claim{.inputs = inputs.data(), .outputs = outputs.data()};
  return Choose(isa, node, claim);
}

}  // namespace

Status CheckElementCount(const View& input) {
  double count = 1;
  for (int axis = 0; axis < input.rank; ++axis) count *= static_cast<double>(input.shape[axis]);
  if (count <= 0x1p40) return OkStatus();
  return Exhausted("an input of a product or a convolution has more than 2^40 elements");
}

Status CheckWeightType(const abi::Node& node) {
  const bool has_halves = InputType(node, 1) == DType::kFloat16 && IsPackable(Input(node, 1));
  if (InputType(node, 0) == DType::kFloat32 &&
      (InputType(node, 1) == DType::kFloat32 || has_halves)) {
    return OkStatus();
  }
  return Unsupported("an operand is not float32");
}

Status ClaimNative(const Isa& isa, const abi::Node& node, ferrite_claim& claim) {
  const Status status = Choose(isa, node, claim).status();
  if (absl::IsResourceExhausted(status)) return status;
  claim.answer = status.ok() ? FERRITE_CLAIM_NATIVE : FERRITE_CLAIM_KERNELS;
  std::snprintf(claim.reason, sizeof(claim.reason), "%s", std::string(status.message()).c_str());
  return OkStatus();
}

Status PackNative(const Isa& isa, const Threads& threads, const abi::Node& node, int input,
                  const void* source, void* packed) {
  FERRITE_ASSIGN(const Implementation* implementation, Claimant(isa, node));
  if (!implementation->pack) return Internal(node.op()->c_str(), " packs no input");
  implementation->pack(isa, threads, node, source, input, packed);
  return OkStatus();
}

StatusOr<std::unique_ptr<NativeOp>> CompileNative(Jit& jit, const abi::Node& node) {
  FERRITE_ASSIGN(const Implementation* implementation, Claimant(jit.isa(), node));
  return implementation->compile(jit, node);
}

}  // namespace ferrite::cpu
