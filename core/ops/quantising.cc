#include "core/ops/quantising.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ops/requirements.h"
#include "core/ops/shaping.h"

namespace ferrite::ops {
namespace {

ValueId MoveChannels(Expansion& op, ValueId value, bool to_front) {
  std::vector<int64_t> order(op.InputType(0).rank());
  if (op.attributes().Int("channels_last") == 0 || order.size() < 3) return value;
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_front ? order.end() - 1 : order.begin() + 2, order.end());
  return Permuted(op, value, std::move(order));
}

}  // namespace

Expr Centred(const Operand& x, const Operand& zero_point, const Index& i) {
  const kernel::Type type = IsFloat(x.dtype()) ? x.compute_type() : kernel::Type::kI32;
  Expr value = Convert(x[i], type);
  return zero_point.defined() ? value - Convert(zero_point[i], type) : value;
}

Status RequireByteIntegers(const OpContext& op, int input) {
  return RequireTypeAmong(op, input, {DType::kInt8, DType::kUint8});
}

ValueId EmitDequantised(Expansion& op, ValueId x, ValueId scale, ValueId zero_point) {
  ValueId real = Converted(op, x, DType::kFloat32);
  if (zero_point.valid()) real = op.Emit("Sub", {real, Converted(op, zero_point, DType::kFloat32)});
  return op.Emit("Mul", {real, Converted(op, scale, DType::kFloat32)});
}

ValueId EmitChannelsFirst(Expansion& op, ValueId value) { return MoveChannels(op, value, true); }
ValueId EmitChannelsLast(Expansion& op, ValueId value) { return MoveChannels(op, value, false); }

}  // namespace ferrite::ops
