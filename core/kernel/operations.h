#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "core/kernel/kernel.h"

// The names, shapes and meanings of the operations. The simplifier, the verifier and the
// interpreter all take them from here, and so cannot disagree.
namespace ferrite::kernel {

inline constexpr int kOpCount = static_cast<int>(Op::kMatrixMulAdd) + 1;
inline constexpr int kTypeCount = static_cast<int>(Type::kMatrixSum) + 1;

std::string_view OpName(Op op);
std::string_view TypeName(Type type);
int OperandCount(Op op);
bool HasImmediate(Op op);

inline bool IsAtomic(Op op) { return op >= Op::kAtomicAdd && op <= Op::kAtomicCompareSwap; }
inline bool IsComparison(Op op) { return op >= Op::kEqual && op <= Op::kLessEqual; }
// Whether `immediate` is the number of a buffer, and operand a an index into it.
inline bool IsAccess(Op op) {
  return op == Op::kLoad || op == Op::kStore || IsAtomic(op) || op == Op::kLoadQuad ||
         op == Op::kMatrixLoad || op == Op::kMatrixStore;
}
// Whether the instruction is needed even when its result is not.
inline bool HasEffect(Op op) {
  return op == Op::kStore || IsAtomic(op) || op == Op::kFault || op == Op::kBarrier ||
         op == Op::kMatrixStore;
}
inline bool IsScalar(Type type) { return type != Type::kVoid && type <= Type::kIndex; }
// Whether the result is a function of the operands alone.
inline bool IsArithmetic(Op op) { return op >= Op::kAdd && op <= Op::kBitcast; }
bool IsCommutative(Op op);
// Whether a reducing loop can combine its terms with `op`.
bool IsCombiner(Op op);

// A value of any type, as a kConstant holds it: an integer extended by its sign, or a float's bits.
using Bits = int64_t;

template <typename T>
Bits ToBits(T value) {
  if constexpr (std::same_as<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<Bits>(value);
  } else {
    return static_cast<Bits>(value);
  }
}

template <typename T>
T FromBits(Bits bits) {
  if constexpr (std::same_as<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

// Ignores the operands that its operation does not have. Indices have 64 bits.
using Evaluator = Bits (*)(Bits a, Bits b, Bits c);

// Null unless `op` is arithmetic that gives `result` from operands of type `operand`. The
// condition of a kSelect does not count as an operand here.
Evaluator FindEvaluator(Op op, Type result, Type operand);

}  // namespace ferrite::kernel
