#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/kernel/inliner.h"
#include "providers/gpu/kernels/writer.h"
#include "providers/sdk/node.h"

// What the tiled operators share for reading a node and storing its result.
namespace ferrite::gpu {

struct Tensor {
  explicit Tensor(const abi::Operand& operand);

  int rank() const { return static_cast<int>(shape.size()); }
  // The element at `position`. Missing axes at the front, and axes of size 1, broadcast.
  Dim Address(std::span<const Dim> position) const;
  // Whether `axis` divides into runs of four elements that can each be loaded as a quad.
  bool HasQuads(int axis) const { return HasRuns(axis, 4); }
  bool HasRuns(int axis, int length) const;

  DType dtype;
  Shape shape;
  Shape strides;  // Zeros while claiming.
  Range range;
  int alignment;
};

class NativeNode {
 public:
  NativeNode(const Capabilities& device, const abi::Node& node,
             const abi::Launch* epilogue_launch = nullptr, const kernel::Kernel* epilogue = nullptr,
             int choice = 0);

  const Capabilities& device() const { return device_; }
  const abi::Node& abi() const { return node_; }
  Tensor Input(int index) const { return Tensor(sdk::Input(node_, index)); }
  Tensor Output(int index) const { return Tensor(sdk::Output(node_, index)); }
  int choice() const { return choice_; }
  int index_bits() const { return index_bits_; }

  // The value to tune for, which is at least 1. A size that varies counts as at least `floor`.
  int64_t Typical(const Dim& size, int64_t floor = 1) const;

 private:
  friend class Epilogue;

  const Capabilities& device_;
  const abi::Node& node_;
  const abi::Launch* epilogue_launch_;
  const kernel::Kernel* epilogue_;
  std::vector<int64_t> typical_;  // By slot.
  int choice_;
  int index_bits_;
};

// A node's epilogue, bound in one kernel.
class Epilogue {
 public:
  Epilogue(DispatchWriter& out, const NativeNode& node);

  // Writes one copy of it, for the element whose float32 or int32 sum is `value`.
  void Apply(const Dim& row, const Dim& column, const Expr& value);

 private:
  DType dtype_;
  kernel::Inliner inliner_;
};

struct Factor;

// One way to run an operator. `claim` fills in the layouts, or says why it cannot serve the node.
// It sees only nodes whose operands are not known to be empty, nor too large for any device.
struct Implementation {
  std::string_view op;
  Status (*claim)(const NativeNode& node, ferrite_claim& claim);
  // Describes an input that the claim asked to have packed, as it is before packing.
  Factor (*weights)(const NativeNode& node, int input);
  StatusOr<StepDispatches> (*compile)(const NativeNode& node);
  // This many of the first inputs, and with them the outputs, are all float32 or all float16. The
  // types of the others are for `claim` to check.
  int float_inputs = std::numeric_limits<int>::max();
};

extern const Implementation kMatMul;
extern const Implementation kMatMulInteger;
extern const Implementation kMatMulNBits;
extern const Implementation kDepthwiseConv;
extern const Implementation kDepthwiseConvInteger;
extern const Implementation kConv;
extern const Implementation kConvInteger;
extern const Implementation kConvTranspose;
extern const Implementation kAttention;
extern const Implementation kRnn;
extern const Implementation kGru;
extern const Implementation kLstm;

}  // namespace ferrite::gpu
