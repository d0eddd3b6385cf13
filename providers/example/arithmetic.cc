#include "arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace example {
namespace {

// Signed overflow is undefined in C++, so what must wrap is computed without a sign.
template <std::integral T>
T Arithmetic(Op op, T a, T b, T) {
  using Unsigned = std::make_unsigned_t<T>;
  const Unsigned x = a;
  const Unsigned y = b;
  const bool shifts_all_out = y >= std::numeric_limits<Unsigned>::digits;
  const auto is_negative = [](T value) { return std::is_signed_v<T> && value <= T(-1); };
  // The processor traps on x / 0 and on MIN / -1.
  const bool negates = std::is_signed_v<T> && b == T(-1);
  const auto quotient = [&]() -> T { return b == 0 ? 0 : negates ? T(0 - x) : a / b; };
  const auto remainder = [&]() -> T { return b == 0 || negates ? 0 : a % b; };
  const auto rounded_up = [&] { return remainder() != 0 && is_negative(a) != is_negative(b); };
  switch (op) {
    case Op::kAdd:
      return x + y;
    case Op::kSub:
      return x - y;
    case Op::kMul:
      return x * y;
    case Op::kDiv:
      return quotient();
    case Op::kRem:
      return remainder();
    case Op::kFloorDiv:
      return rounded_up() ? quotient() - 1 : quotient();
    case Op::kFloorMod:
      return rounded_up() ? remainder() + b : remainder();
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kNeg:
      return 0 - x;
    case Op::kAbs:
      return is_negative(a) ? 0 - x : x;
    case Op::kMulHigh:
      return static_cast<T>(uint64_t{x} * y >> 32);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kNot:
      return ~a;
    case Op::kShiftLeft:
      return shifts_all_out ? 0 : x << y;
    default:  // Op::kShiftRight
      return !shifts_all_out ? a >> y : is_negative(a) ? T(-1) : 0;
  }
}

template <std::floating_point T>
T Arithmetic(Op op, T a, T b, T c) {
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case Op::kMax:
      return std::isnan(b) ? b : std::max(a, b);
    case Op::kNeg:
      return -a;
    case Op::kAbs:
      return std::abs(a);
    case Op::kMulAdd:
      return a * b + c;
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kFloor:
      return std::floor(a);
    case Op::kCeil:
      return std::ceil(a);
    case Op::kTrunc:
      return std::trunc(a);
    default:  // Op::kRoundEven
      return std::nearbyint(a);
  }
}

bool Arithmetic(Op op, bool a, bool b, bool) {
  return op == Op::kNot ? !a : Arithmetic<uint32_t>(op, a, b, 0) != 0;
}

template <typename To, typename From>
To Convert(From a) {
  // In C++, a float beyond the integer's range is undefined.
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Range = std::numeric_limits<To>;
    if (std::isnan(a)) return 0;
    if (a <= static_cast<From>(Range::min())) return Range::min();
    if (a >= static_cast<From>(Range::max())) return Range::max();
  }
  return static_cast<To>(a);
}

// Calls `use` with the value in `bits`, as the C++ type that stands for `type`.
template <typename Use>
Bits Unpack(Type type, Bits bits, const Use& use) {
  switch (type) {
    case Type::kBool:
      return use(FromBits<bool>(bits));
    case Type::kI32:
      return use(FromBits<int32_t>(bits));
    case Type::kU32:
      return use(FromBits<uint32_t>(bits));
    case Type::kU64:
      return use(FromBits<uint64_t>(bits));
    case Type::kF32:
      return use(FromBits<float>(bits));
    case Type::kF64:
      return use(FromBits<double>(bits));
    default:  // An index of 64 bits serves every kernel.
      return use(FromBits<int64_t>(bits));
  }
}

}  // namespace

Bits Compute(Op op, Type result, Type operand, Bits a, Bits b, Bits c) {
  if (op == Op::kSelect) return a != 0 ? b : c;
  if (op == Op::kBitcast) return Unpack(result, a, [](auto value) { return ToBits(value); });
  return Unpack(operand, a, [&]<typename T>(T x) -> Bits {
    const T y = FromBits<T>(b);
    switch (op) {
      case Op::kEqual:
        return x == y;
      case Op::kNotEqual:
        return x != y;
      case Op::kLess:
        return x < y;
      case Op::kLessEqual:
        return x <= y;
      case Op::kConvert:
        return Unpack(result, 0, [&]<typename To>(To) { return ToBits(Convert<To>(x)); });
      default:
        return ToBits(Arithmetic(op, x, y, FromBits<T>(c)));
    }
  });
}

}  // namespace example
