#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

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
// it checks their types. At their typical sizes, the inputs pass CheckElementCount.
struct Implementation {
  std::string_view op;
  Status (*claim)(const Isa& isa, const abi::Node& node, ferrite_claim& claim);
  void (*pack)(const Isa& isa, const Threads& threads, const abi::Node& node, const void* source,
               int input, void* packed);
  StatusOr<std::unique_ptr<NativeOp>> (*compile)(Jit& jit, const abi::Node& node);
  bool checks_types = false;
};

extern const Implementation kMatMul;
extern const Implementation kDepthwiseConv;
extern const Implementation kDepthwiseConvInteger;
extern const Implementation kConv;
extern const Implementation kConvTranspose;
extern const Implementation kMatMulInteger;
extern const Implementation kConvInteger;
extern const Implementation kAttention;
extern const Implementation kMixedMatMul;
extern const Implementation kMixedConv;
extern const Implementation kWinogradConv;
extern const Implementation kMatMulNBits;
extern const Implementation kRnn;
extern const Implementation kGru;
extern const Implementation kLstm;
extern const Implementation kQuantisedLstm;

inline DType InputType(const abi::Node& node, int input) {
  return static_cast<DType>(Input(node, input).dtype());
}

inline int64_t ElementCount(const View& view) {
  return std::accumulate(view.shape.begin(), view.shape.begin() + view.rank, int64_t{1},
                         std::multiplies<>());
}

// The elements of an input of signed or unsigned bytes. An omitted one is a single 0.
class InputBytes {
 public:
  InputBytes(const abi::Node& node, const NativeCall& call, int input) {
    if (!HasInput(node, input)) return;
    data_ = static_cast<const uint8_t*>(call.inputs[input]);
    sign_ = InputType(node, input) == DType::kInt8 ? 0x80 : 0;
  }

  int32_t operator[](int64_t index) const { return (data_[index] ^ sign_) - sign_; }
  bool AreZero(int64_t count) const { return std::count(data_, data_ + count, 0) == count; }

 private:
  static constexpr uint8_t kOmitted = 0;

  const uint8_t* data_ = &kOmitted;
  int32_t sign_ = 0;
};

// A broadcast input may have far more elements than any memory. Below this check's limit, the sizes
// of packed copies and of scratch memory cannot overflow.
Status CheckElementCount(const View& input);

// Passes a product of floats, whose weights may also be a float16 constant.
Status CheckWeightType(const abi::Node& node);

inline ferrite_layout_request Packed(const std::string& packing, int64_t elements,
                                     const Digits& digits = {}, DType dtype = DType::kFloat32) {
  return sdk::Packed(packing, elements * static_cast<int64_t>(ByteSize(dtype)), digits);
}

}  // namespace ferrite::cpu
