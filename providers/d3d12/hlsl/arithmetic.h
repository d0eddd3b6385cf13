#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/kernel/kernel.h"
#include "providers/d3d12/hlsl/emit.h"

// HLSL expressions for the operations that depend only on their operands.
namespace ferrite::hlsl {

// Declares what the expressions use.
std::string_view Prelude();

struct Operand {
  std::string text;  // Needs no brackets, and has no effect.
  kernel::Type type = kernel::Type::kVoid;
  bool is_constant = false;  // Only when the compiler can see it, so a float is finite.
};

// Every 32-bit integer is a uint, so that it wraps. A kU64 is a uint2.
std::string_view TypeText(kernel::Type type);

Operand Constant(kernel::Type type, int64_t bits);

// An expression with the operand's value, of which the compiler can deduce nothing.
std::string Hidden(const Operand& operand);

// The text for one of the two values that a choice may give. When the optimiser knows of bits that
// are set in both, it can take the other bits of the result for zeros.
std::string Alternative(const Operand& operand, const Options& options);

StatusOr<std::string> Arithmetic(kernel::Op op, kernel::Type result,
                                 std::span<const Operand> operands, const Options& options);

}  // namespace ferrite::hlsl
