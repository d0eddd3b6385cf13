#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "providers/gpu/kernels/dispatch.h"
#include "providers/gpu/kernels/factor.h"

namespace ferrite::gpu {
namespace {

// Those of one operator are tried in this order.
constexpr const Implementation* kImplementations[] = {
    &kMatMul, &kMatMulInteger, &kMatMulNBits,   &kDepthwiseConv, &kDepthwiseConvInteger,
    &kConv,   &kConvInteger,   &kConvTranspose, &kAttention,     &kRnn,
    &kGru,    &kLstm};

// No device holds more, and below this the estimates that choose a kernel cannot overflow.
constexpr int64_t kMostElements = int64_t{1} << 40;

Status CheckOperands(const abi::Node& node, int float_inputs) {
  const auto common = static_cast<DType>(sdk::Input(node, 0).dtype());
  if (float_inputs > 0 && common != DType::kFloat32 && common != DType::kFloat16)
    return Unsupported("an operand is neither float32 nor float16");
  for (const auto* operands : {node.inputs(), node.outputs()}) {
    for (int k = 0; k < static_cast<int>(operands->size()); ++k) {
      const abi::Operand* operand = operands->Get(k);
      const auto dtype = static_cast<DType>(operand->dtype());
      if (dtype == DType::kUndefined) continue;
      const bool is_common = (operands == node.inputs() ? k : 0) < float_inputs;
      if (is_common && dtype != common) return Unsupported("its operands differ in type");
      Dim elements = 1;
      for (const abi::Size* size : *operand->shape()) {
        if (sdk::IsFixed(size) && size->value() == 0) return Unsupported("an operand is empty");
        elements = elements * std::max<int64_t>(size->value(), 1);
      }
      if (elements.constant() > kMostElements) return Unsupported("an operand is too large");
    }
  }
  return OkStatus();
}

struct Claimant {
  const Implementation* implementation;
  bool takes_epilogue;
};

// The first implementation that takes the node, which has then filled in `claim`.
StatusOr<Claimant> Choose(const NativeNode& node, ferrite_claim& claim) {
  Status refusal = Unsupported("the operator has no tiled kernel");
  for (const Implementation* implementation : kImplementations) {
    if (implementation->op != node.abi().op()->c_str()) continue;
    FERRITE_TRY(CheckOperands(node.abi(), implementation->float_inputs));
    refusal = implementation->claim(node, claim);
    if (refusal.ok()) return Claimant{implementation, claim.takes_epilogue != 0};
  }
  return refusal;
}

StatusOr<Claimant> ChooseAgain(const NativeNode& node) {
  std::vector<ferrite_layout_request> inputs(node.abi().inputs()->size());
  std::vector<ferrite_layout_request> outputs(node.abi().outputs()->size());
  ferrite_claim claim{.inputs = inputs.data(), .outputs = outputs.data()};
  return Choose(node, claim);
}

}  // namespace

void ClaimNative(const Capabilities& device, const abi::Node& node, ferrite_claim& claim) {
  const Status status = Choose(NativeNode(device, node), claim).status();
  claim.answer = status.ok() ? FERRITE_CLAIM_NATIVE : FERRITE_CLAIM_KERNELS;
  std::snprintf(claim.reason, sizeof(claim.reason), "%s", std::string(status.message()).c_str());
}

Status PackNative(const Capabilities& device, const abi::Node& node, int input, const void* source,
                  void* packed) {
  const NativeNode native(device, node);
  FERRITE_ASSIGN(const Claimant claimant, ChooseAgain(native));
  if (!claimant.implementation->weights) return Internal(node.op()->c_str(), " packs no input");
  Pack(claimant.implementation->weights(native, input), source, packed);
  return OkStatus();
}

StatusOr<StepDispatches> CompileNative(const Capabilities& device, const abi::Native& step,
                                       const kernel::Kernel* epilogue, int choice) {
  const NativeNode native(device, *step.node(), step.epilogue(), epilogue, choice);
  FERRITE_ASSIGN(const Claimant claimant, ChooseAgain(native));
  if (claimant.takes_epilogue && !(epilogue && step.epilogue()))
    return Internal(step.node()->op()->c_str(), " lacks the epilogue that it claimed");
  return claimant.implementation->compile(native);
}

}  // namespace ferrite::gpu
