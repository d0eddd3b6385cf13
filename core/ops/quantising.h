#pragma once

#include "core/ops/expansion.h"
#include "core/ops/lowering.h"

// What the quantised operators share.
namespace ferrite::ops {

// x[i] - zero_point[i], as a kI32 for integers. `zero_point` has the shape of `x`, or is omitted.
Expr Centred(const Operand& x, const Operand& zero_point, const Index& i);

// Passes when the input is omitted.
Status RequireByteIntegers(const OpContext& op, int input);

// (x - zero_point) * scale in float32, with numpy's broadcasting.
ValueId EmitDequantised(Expansion& op, ValueId x, ValueId scale, ValueId zero_point);

// Between [N, ..., C] and [N, C, ...]. Both do nothing unless the node has channels_last=1.
ValueId EmitChannelsFirst(Expansion& op, ValueId value);
ValueId EmitChannelsLast(Expansion& op, ValueId value);

}  // namespace ferrite::ops
