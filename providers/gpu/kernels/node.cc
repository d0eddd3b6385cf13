#include "providers/gpu/kernels/node.h"

#include <algorithm>
#include <array>

#include "core/kernel/math.h"

namespace ferrite::gpu {

Tensor::Tensor(const abi::Operand& operand)
    : dtype(static_cast<DType>(operand.dtype())), alignment(operand.alignment()) {
  for (const abi::Size* size : *operand.shape()) shape.push_back(CountOf(*size));
  if (operand.strides()) {
    for (const abi::Size* stride : *operand.strides()) strides.push_back(NumberOf(*stride));
  }
  strides.resize(shape.size());
  if (operand.binding()) range = RangeOf(*operand.binding());
}

Dim Tensor::Address(std::span<const Dim> position) const {
  position = position.last(shape.size());
  Dim address;
  for (int axis = 0; axis < rank(); ++axis) address = address + position[axis] * strides[axis];
  return address;
}

bool Tensor::HasRuns(int axis, int length) const {
  return alignment >= length && strides[axis] == 1 && std::ranges::count(strides, Dim(1)) == 1 &&
         shape[axis] % length == 0;
}

NativeNode::NativeNode(const Capabilities& device, const abi::Node& node,
                       const abi::Launch* epilogue_launch, const kernel::Kernel* epilogue,
                       int choice)
    : device_(device),
      node_(node),
      epilogue_launch_(epilogue_launch),
      epilogue_(epilogue),
      choice_(choice),
      index_bits_(epilogue ? epilogue->index_bits : 32) {
  for (const auto* operands : {node.inputs(), node.outputs()}) {
    for (const abi::Operand* operand : *operands) {
      for (const abi::Size* size : *operand->shape()) {
        if (size->slot() < 0) continue;
        if (size->slot() >= std::ssize(typical_)) typical_.resize(size->slot() + 1);
        typical_[size->slot()] = size->value();
      }
      if (const abi::Binding* binding = operand->binding()) {
        const auto element = static_cast<int64_t>(ByteSize(static_cast<DType>(operand->dtype())));
        if (binding->bytes().value() / element > INT32_MAX) index_bits_ = 64;
      }
    }
  }
}

int64_t NativeNode::Typical(const Dim& size, int64_t floor) const {
  return std::max(size.Evaluate(typical_), size.is_constant() ? 1 : floor);
}

Epilogue::Epilogue(DispatchWriter& out, const NativeNode& node)
    : dtype_(node.Output(0).dtype),
      inliner_(out, *node.epilogue_, ParametersOf(*node.epilogue_launch_),
               out.Bind(*node.epilogue_, *node.epilogue_launch_)) {}

void Epilogue::Apply(const Dim& row, const Dim& column, const Expr& value) {
  inliner_.Write(std::array<Expr, 2>{row, column}, CastTo(value, dtype_));
}

}  // namespace ferrite::gpu
