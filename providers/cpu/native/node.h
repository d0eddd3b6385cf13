#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "api/abi/steps_generated.h"
#include "providers/cpu/native/native.h"
#include "providers/sdk/node.h"

// What the native operators share for reading nodes and answering claims.
namespace ferrite::cpu {

using sdk::ChannelsLast;
using sdk::FloatsAttribute;
using sdk::HasFixedShape;
using sdk::HasInput;
using sdk::HasOutput;
using sdk::Input;
using sdk::IntAttribute;
using sdk::IntsAttribute;
using sdk::IsFixed;
using sdk::IsPackable;
using sdk::Ordered;
using sdk::Output;
using sdk::Strided;
using sdk::StringAttribute;
using sdk::StringsAttribute;
using sdk::UnitAxis;
using sdk::View;
using sdk::ViewOf;

using Digits = std::vector<ferrite_digit>;

// One way to run an operator. `claim` fills in the layouts, or says why it cannot serve the node.
// It sees only nodes whose operands are not known to be empty, and are float32 unless it says that
// it takes integers.
struct Implementation {
  std::string_view op;
  Status (*claim)(const Isa& isa, const abi::Node& node, ferrite_claim& claim);
  void (*pack)(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
               int input, void* packed);
  StatusOr<std::unique_ptr<NativeOp>> (*compile)(Jit& jit, const abi::Node& node);
  bool takes_integers = false;
};

extern const Implementation kMatMul;
extern const Implementation kDepthwiseConv;
extern const Implementation kConv;
extern const Implementation kConvTranspose;
extern const Implementation kMatMulInteger;
extern const Implementation kConvInteger;
extern const Implementation kAttention;
extern const Implementation kLstm;

inline ferrite_layout_request Packed(const std::string& packing, int64_t floats,
                                     const Digits& digits = {}) {
  return sdk::Packed(packing, floats * int64_t{sizeof(float)}, digits);
}

}  // namespace ferrite::cpu
