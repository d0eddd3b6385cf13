#pragma once

#include "providers/cpu/jit/x86/select.h"

// Lanes of one byte, for loops that need nothing wider. A true lane has all its bits set.
namespace ferrite::cpu::jit {

inline constexpr int kByteLanes = 32;

// Whether a vector loop only moves bytes side by side, and the low byte of each of its values
// follows from the low bytes of their operands. Its scalars are all indices.
bool RunsOnBytes(const Nest& nest, const Node& loop);

// The low byte of a constant or of a uniform vector, in every lane.
Vec SpreadByte(Machine& m, const Value& uniform);
Vec LoadByteLanes(Machine& m, DType dtype, const Mem& address);
void StoreByteLanes(Machine& m, DType dtype, const Mem& address, const Vec& value);
// For an arithmetic node of such a loop.
Vec SelectBytes(Machine& m, const Nest& nest, const Node& node, const std::array<Vec, 3>& operands);

}  // namespace ferrite::cpu::jit
