#include "core/kernel/operations.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "core/base/system.h"

namespace ferrite::kernel {
namespace {

struct OpInfo {
  std::string_view name;
  int operands = 0;
  bool has_immediate = false;
};

constexpr OpInfo kOps[] = {
    {"constant", 0, true},
    {"parameter", 0, true},
    {"grid_index", 0, true},
    {"accumulator", 0},
    {"load", 1, true},
    {"store", 2, true},
    {"atomic_add", 2, true},
    {"atomic_min", 2, true},
    {"atomic_max", 2, true},
    {"atomic_compare_swap", 3, true},
    {"fault", 1, true},
    {"add", 2},
    {"sub", 2},
    {"mul", 2},
    {"div", 2},
    {"rem", 2},
    {"floor_div", 2},
    {"floor_mod", 2},
    {"min", 2},
    {"max", 2},
    {"neg", 1},
    {"abs", 1},
    {"mul_high", 2},
    {"mul_add", 3},
    {"sqrt", 1},
    {"floor", 1},
    {"ceil", 1},
    {"trunc", 1},
    {"round_even", 1},
    {"and", 2},
    {"or", 2},
    {"xor", 2},
    {"not", 1},
    {"shift_left", 2},
    {"shift_right", 2},
    {"equal", 2},
    {"not_equal", 2},
    {"less", 2},
    {"less_equal", 2},
    {"select", 3},
    {"convert", 1},
    {"bitcast", 1},
    {"if", 1},
    {"else", 0},
    {"end", 0},
    {"phi", 2},
    {"loop", 1, true},
    {"carry", 1, true},
    {"next", 2},
    {"break_if", 1},
    {"local_index", 0},
    {"load_quad", 1, true},
    {"lane", 1, true},
    {"barrier", 0},
    {"subgroup_reduce", 1, true},
    {"matrix_load", 2, true},
    {"matrix_store", 3, true},
    {"matrix_mul_add", 3},
};
static_assert(std::size(kOps) == kOpCount);

constexpr std::string_view kTypeNames[] = {"void",     "bool",     "i32",       "u32",   "i64",
                                           "u64",      "f32",      "f64",       "index", "quad",
                                           "matrix_a", "matrix_b", "matrix_sum"};
static_assert(std::size(kTypeNames) == kTypeCount);

// Makes an evaluator from a lambda over values of type T, whose result is converted to R.
template <typename T, typename R = T, typename F>
Evaluator Lift(F) {
  return [](Bits a, [[maybe_unused]] Bits b, [[maybe_unused]] Bits c) {
    if constexpr (std::invocable<F, T>) {
      return ToBits(static_cast<R>(F{}(FromBits<T>(a))));
    } else if constexpr (std::invocable<F, T, T>) {
      return ToBits(static_cast<R>(F{}(FromBits<T>(a), FromBits<T>(b))));
    } else {
      return ToBits(static_cast<R>(F{}(FromBits<T>(a), FromBits<T>(b), FromBits<T>(c))));
    }
  };
}

template <typename T>
T Negated(T a) {
  return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
}

template <typename T>
T Quotient(T a, T b) {
  if (b == 0) return 0;
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? Negated(a) : a / b;
}

template <typename T>
T Remainder(T a, T b) {
  return b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? 0 : a % b;
}

// Whether rounding a / b toward zero rounds it up.
template <typename T>
bool RoundsUp(T a, T b) {
  return Remainder(a, b) != 0 && (a > 0) != (b > 0);
}

template <typename T>
Evaluator IntegerEvaluator(Op op) {
  using U = std::make_unsigned_t<T>;
  constexpr U kWidth = std::numeric_limits<U>::digits;
  switch (op) {
    case Op::kAdd:
      return Lift<U, T>([](U a, U b) { return a + b; });
    case Op::kSub:
      return Lift<U, T>([](U a, U b) { return a - b; });
    case Op::kMul:
      return Lift<U, T>([](U a, U b) { return a * b; });
    case Op::kDiv:
      return Lift<T>([](T a, T b) { return Quotient(a, b); });
    case Op::kRem:
      return Lift<T>([](T a, T b) { return Remainder(a, b); });
    case Op::kFloorDiv:
      return Lift<T>([](T a, T b) { return Quotient(a, b) - (RoundsUp(a, b) ? 1 : 0); });
    case Op::kFloorMod:
      return Lift<T>([](T a, T b) { return Remainder(a, b) + (RoundsUp(a, b) ? b : 0); });
    case Op::kMin:
      return Lift<T>([](T a, T b) { return std::min(a, b); });
    case Op::kMax:
      return Lift<T>([](T a, T b) { return std::max(a, b); });
    case Op::kNeg:
      return Lift<T>([](T a) { return Negated(a); });
    case Op::kAbs:
      return Lift<T>([](T a) { return a > 0 || std::is_unsigned_v<T> ? a : Negated(a); });
    case Op::kMulHigh:
      if (!std::same_as<T, uint32_t>) return nullptr;
      return Lift<uint64_t>([](uint64_t a, uint64_t b) { return a * b >> 32; });
    case Op::kAnd:
      return Lift<T>([](T a, T b) { return a & b; });
    case Op::kOr:
      return Lift<T>([](T a, T b) { return a | b; });
    case Op::kXor:
      return Lift<T>([](T a, T b) { return a ^ b; });
    case Op::kNot:
      return Lift<T>([](T a) { return ~a; });
    case Op::kShiftLeft:
      return Lift<U, T>([](U a, U b) { return b < kWidth ? a << b : 0; });
    case Op::kShiftRight:
      return Lift<T>(
          [](T a, T b) { return static_cast<U>(b) < kWidth ? a >> b : a >> (kWidth - 1) >> 1; });
    default:
      return nullptr;
  }
}

template <typename T>
Evaluator FloatEvaluator(Op op) {
  switch (op) {
    case Op::kAdd:
      return Lift<T>([](T a, T b) { return a + b; });
    case Op::kSub:
      return Lift<T>([](T a, T b) { return a - b; });
    case Op::kMul:
      return Lift<T>([](T a, T b) { return a * b; });
    case Op::kDiv:
      return Lift<T>([](T a, T b) { return a / b; });
    case Op::kMin:
      return Lift<T>([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Op::kMax:
      return Lift<T>([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case Op::kNeg:
      return Lift<T>([](T a) { return -a; });
    case Op::kAbs:
      return Lift<T>([](T a) { return std::abs(a); });
    case Op::kMulAdd:
      return Lift<T>([](T a, T b, T c) { return FusedMultiplyAdd(a, b, c); });
    case Op::kSqrt:
      return Lift<T>([](T a) { return std::sqrt(a); });
    case Op::kFloor:
      return Lift<T>([](T a) { return std::floor(a); });
    case Op::kCeil:
      return Lift<T>([](T a) { return std::ceil(a); });
    case Op::kTrunc:
      return Lift<T>([](T a) { return std::trunc(a); });
    case Op::kRoundEven:
      return Lift<T>([](T a) { return std::nearbyint(a); });
    default:
      return nullptr;
  }
}

Evaluator BoolEvaluator(Op op) {
  if (op == Op::kNot) return Lift<bool>([](bool a) { return !a; });
  return op == Op::kAnd || op == Op::kOr || op == Op::kXor ? IntegerEvaluator<uint32_t>(op)
                                                           : nullptr;
}

template <typename T>
Evaluator Comparison(Op op) {
  if (op == Op::kEqual) return Lift<T, bool>([](T a, T b) { return a == b; });
  if (op == Op::kNotEqual) return Lift<T, bool>([](T a, T b) { return a != b; });
  if (std::same_as<T, bool>) return nullptr;
  if (op == Op::kLess) return Lift<T, bool>([](T a, T b) { return a < b; });
  return Lift<T, bool>([](T a, T b) { return a <= b; });
}

template <typename To, typename From>
To Converted(From a) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(a)) return 0;
    if (a <= static_cast<From>(Limits::min())) return Limits::min();
    if (a >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(a);
}

// Calls `find` with a value of the C++ type that stands for `type`.
template <typename F>
Evaluator WithType(Type type, F find) {
  switch (type) {
    case Type::kBool:
      return find(bool{});
    case Type::kI32:
      return find(int32_t{});
    case Type::kU32:
      return find(uint32_t{});
    case Type::kI64:
    case Type::kIndex:
      return find(int64_t{});
    case Type::kU64:
      return find(uint64_t{});
    case Type::kF32:
      return find(float{});
    case Type::kF64:
      return find(double{});
    default:
      return nullptr;
  }
}

// 0 for a type whose bits cannot be reinterpreted.
int BitcastWidth(Type type) {
  if (type == Type::kI32 || type == Type::kU32 || type == Type::kF32) return 32;
  return type == Type::kI64 || type == Type::kU64 || type == Type::kF64 ? 64 : 0;
}

}  // namespace

std::string_view OpName(Op op) { return kOps[static_cast<int>(op)].name; }
std::string_view TypeName(Type type) { return kTypeNames[static_cast<int>(type)]; }
int OperandCount(Op op) { return kOps[static_cast<int>(op)].operands; }
bool HasImmediate(Op op) { return kOps[static_cast<int>(op)].has_immediate; }

bool IsCombiner(Op op) {
  return op == Op::kAdd || op == Op::kMul || op == Op::kMin || op == Op::kMax;
}

bool IsCommutative(Op op) {
  return IsCombiner(op) || op == Op::kAnd || op == Op::kOr || op == Op::kXor || op == Op::kEqual ||
         op == Op::kNotEqual;
}

Evaluator FindEvaluator(Op op, Type result, Type operand) {
  if (op == Op::kBitcast) {
    if (BitcastWidth(result) == 0 || BitcastWidth(result) != BitcastWidth(operand)) return nullptr;
    return WithType(result, []<typename T>(T) { return Lift<T>([](T a) { return a; }); });
  }
  return WithType(operand, [=]<typename T>(T) -> Evaluator {
    if (op == Op::kConvert) {
      return WithType(result, []<typename To>(To) {
        return Lift<T, To>([](T a) { return Converted<To>(a); });
      });
    }
    if (IsComparison(op)) return result == Type::kBool ? Comparison<T>(op) : nullptr;
    if (result != operand) return nullptr;
    if (op == Op::kSelect) return [](Bits a, Bits b, Bits c) { return a != 0 ? b : c; };
    if constexpr (std::same_as<T, bool>) {
      return BoolEvaluator(op);
    } else if constexpr (std::floating_point<T>) {
      return FloatEvaluator<T>(op);
    } else {
      return IntegerEvaluator<T>(op);
    }
  });
}

}  // namespace ferrite::kernel
