#include "core/ops/shaping.h"

#include <utility>

namespace ferrite::ops {

ValueId Reshaped(Expansion& op, ValueId value, const Shape& shape) {
  return op.Emit("Reshape", {value, op.Sizes(shape)}, {{"allowzero", int64_t{1}}});
}

ValueId Permuted(Expansion& op, ValueId value, std::vector<int64_t> order) {
  return op.Emit("Transpose", {value}, {{"perm", std::move(order)}});
}

ValueId Narrowed(Expansion& op, ValueId value, int axis, const Dim& begin, const Dim& end) {
  return op.Emit("Slice", {value, op.Sizes({begin}), op.Sizes({end}), op.Ints({axis})});
}

ValueId Joined(Expansion& op, std::vector<ValueId> parts, int axis) {
  return op.Emit("Concat", std::move(parts), {{"axis", int64_t{axis}}});
}

ValueId Converted(Expansion& op, ValueId value, DType dtype) {
  return op.Emit("Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

ValueId PlusOptional(Expansion& op, ValueId value, ValueId addend) {
  return addend.valid() ? op.Emit("Add", {value, addend}) : value;
}

ValueId Counting(Expansion& op, const Dim& begin, const Dim& end) {
  const auto scalar = [&](const Dim& value) { return Reshaped(op, op.Sizes({value}), {}); };
  return op.Emit("Range", {scalar(begin), scalar(end), scalar(1)});
}

ValueId SplitHeads(Expansion& op, ValueId value, const Shape& shape) {
  return Permuted(op, Reshaped(op, value, {shape[0], shape[2], shape[1], shape[3]}), {0, 2, 1, 3});
}

ValueId MergeHeads(Expansion& op, ValueId value, const Shape& shape) {
  return Reshaped(op, Permuted(op, value, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

StatusOr<Dim> HeadSize(const OpContext& op, const Dim& hidden, const char* attribute) {
  const int64_t heads = op.attributes().Int(attribute);
  if (heads < 1 || !op.shapes().Equal(hidden % heads, 0)) {
    return Invalid("a hidden size of ", op.shapes().Sample(hidden), " does not divide into ",
                   attribute, "=", heads, " heads");
  }
  return hidden / heads;
}

}  // namespace ferrite::ops
