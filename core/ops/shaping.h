#pragma once

#include <cstdint>
#include <vector>

#include "core/ops/expansion.h"

// Nodes that only rearrange or convert a value, for expansions to emit.
namespace ferrite::ops {

ValueId Reshaped(Expansion& op, ValueId value, const Shape& shape);
ValueId Permuted(Expansion& op, ValueId value, std::vector<int64_t> order);
// Positions `begin` up to `end` of one axis.
ValueId Narrowed(Expansion& op, ValueId value, int axis, const Dim& begin, const Dim& end);
ValueId Joined(Expansion& op, std::vector<ValueId> parts, int axis);
ValueId Converted(Expansion& op, ValueId value, DType dtype);
// `value` itself when `addend` is invalid.
ValueId PlusOptional(Expansion& op, ValueId value, ValueId addend);
// The int64 vector of the numbers from `begin` up to `end`.
ValueId Counting(Expansion& op, const Dim& begin, const Dim& end);

// From [batch, length, heads * size] to `shape`, which is [batch, heads, length, size], and back.
ValueId SplitHeads(Expansion& op, ValueId value, const Shape& shape);
ValueId MergeHeads(Expansion& op, ValueId value, const Shape& shape);
// The share of `hidden` that each head has, where `attribute` gives the number of heads.
StatusOr<Dim> HeadSize(const OpContext& op, const Dim& hidden, const char* attribute);

}  // namespace ferrite::ops
