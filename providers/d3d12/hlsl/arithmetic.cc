#include "providers/d3d12/hlsl/arithmetic.h"

#include <cmath>

#include "absl/strings/substitute.h"
#include "core/kernel/operations.h"

namespace ferrite::hlsl {
namespace {

using kernel::Op;
using kernel::Type;

// An expression in which $0, $1 and $2 are the operands, or null when there is none.
using Pattern = const char*;

bool HasSign(Type type) { return type == Type::kI32 || type == Type::kIndex; }
bool Rounds(Op op) { return op >= Op::kAdd && op <= Op::kDiv; }

std::string Word(uint32_t word) {
  return word < 0x10000 ? absl::StrCat(word, "u") : absl::StrCat("0x", absl::Hex(word), "u");
}

Pattern ForNumbers(Op op) {
  switch (op) {
    case Op::kAdd:
      return "$0 + $1";
    case Op::kSub:
      return "$0 - $1";
    case Op::kMul:
      return "$0 * $1";
    case Op::kDiv:  // Legalised integers are not negative.
      return "$0 / $1";
    case Op::kEqual:
      return "$0 == $1";
    case Op::kNotEqual:
      return "$0 != $1";
    case Op::kLess:
      return "$0 < $1";
    case Op::kLessEqual:
      return "$0 <= $1";
    default:
      return nullptr;
  }
}

Pattern ForFloats(Op op) {
  switch (op) {
    case Op::kMin:  // HLSL's own drop a NaN.
      return "is_nan($0) || is_nan($1) ? asfloat(zero | 0x7fc00000u) : min($0, $1)";
    case Op::kMax:
      return "is_nan($0) || is_nan($1) ? asfloat(zero | 0x7fc00000u) : max($0, $1)";
    case Op::kNeg:
      return "-$0";
    case Op::kAbs:
      return "abs($0)";
    case Op::kMulAdd:
      return "mad($0, $1, $2)";
    case Op::kSqrt:
      return "sqrt($0)";
    case Op::kFloor:
      return "floor($0)";
    case Op::kCeil:
      return "ceil($0)";
    case Op::kTrunc:
      return "trunc($0)";
    case Op::kRoundEven:
      return "round($0)";
    default:
      return ForNumbers(op);
  }
}

Pattern ForUnsigned(Op op) {
  switch (op) {
    case Op::kRem:
      return "$0 % $1";
    case Op::kMin:
      return "min($0, $1)";
    case Op::kMax:
      return "max($0, $1)";
    case Op::kNeg:
      return "0u - $0";
    case Op::kAbs:
      return "$0";
    case Op::kMulHigh:
      return "mul_high($0, $1)";
    case Op::kAnd:
      return "$0 & $1";
    case Op::kOr:
      return "$0 | $1";
    case Op::kXor:
      return "$0 ^ $1";
    case Op::kNot:
      return "~$0";
    case Op::kShiftLeft:
      return "$0 << $1";
    case Op::kShiftRight:
      return "$0 >> $1";
    default:
      return ForNumbers(op);
  }
}

Pattern ForSigned(Op op) {
  switch (op) {
    case Op::kMin:
      return "asuint(min(asint($0), asint($1)))";
    case Op::kMax:
      return "asuint(max(asint($0), asint($1)))";
    case Op::kAbs:
      return "asint($0) < 0 ? 0u - $0 : $0";
    case Op::kShiftRight:
      return "asuint(asint($0) >> $1)";
    case Op::kLess:
      return "asint($0) < asint($1)";
    case Op::kLessEqual:
      return "asint($0) <= asint($1)";
    default:
      return ForUnsigned(op);
  }
}

Pattern ForBools(Op op) {
  if (op == Op::kAnd) return "$0 && $1";
  if (op == Op::kOr) return "$0 || $1";
  if (op == Op::kNot) return "!$0";
  return ForNumbers(op == Op::kXor ? Op::kNotEqual : op);
}

// The legaliser leaves only what joins and splits the words of a float64.
Pattern ForPairs(Op op) {
  if (op == Op::kShiftLeft) return "uint2(0u, $0.x)";
  if (op == Op::kShiftRight) return "uint2($0.y, 0u)";
  return op == Op::kOr ? "$0 | $1" : nullptr;
}

Pattern Conversion(Type to, Type from) {
  if (to == Type::kF64 || from == Type::kF64) return nullptr;
  if (TypeText(to) == TypeText(from)) return "$0";
  if (to == Type::kU64) return from == Type::kU32 ? "uint2($0, 0u)" : nullptr;
  if (from == Type::kU64) return to == Type::kU32 ? "$0.x" : nullptr;
  if (to == Type::kBool) return "$0 != 0";
  if (from == Type::kBool) return to == Type::kF32 ? "$0 ? 1.0f : 0.0f" : "$0 ? 1u : 0u";
  if (to == Type::kF32) return HasSign(from) ? "(float)asint($0)" : "(float)$0";
  return HasSign(to) ? "asuint((int)$0)" : "(uint)$0";
}

Pattern Reinterpretation(Type to, Type from) {
  if (TypeText(to) == TypeText(from)) return "$0";
  if (to == Type::kF64) return "asdouble($0.x, $0.y)";
  if (from == Type::kF64) return "words_of($0)";
  // The compiler replaces a float with 0 when it can prove that it is denormal.
  return to == Type::kF32 ? "asfloat($0 ^ zero)" : "asuint($0)";
}

Pattern Find(Op op, Type result, std::span<const Operand> in) {
  const Type type = in[0].type;
  if (op == Op::kSelect) return "$0 ? $1 : $2";
  if (op == Op::kConvert) return Conversion(result, type);
  if (op == Op::kBitcast) return Reinterpretation(result, type);
  switch (type) {
    case Type::kBool:
      return ForBools(op);
    case Type::kF32:
      if (op == Op::kNotEqual && in[0].text == in[1].text) return "is_nan($0)";
      if (op == Op::kEqual && in[0].text == in[1].text) return "!is_nan($0)";
      return ForFloats(op);
    case Type::kF64:
      return op == Op::kMulAdd ? "fma($0, $1, $2)" : ForNumbers(op);
    case Type::kU32:
      return ForUnsigned(op);
    case Type::kU64:
      return ForPairs(op);
    default:
      return HasSign(type) ? ForSigned(op) : nullptr;
  }
}

}  // namespace

// NaN is found by its bits, because a driver may assume that no float is one.
std::string_view Prelude() {
  return R"(cbuffer Opaque : register(b1) { uint zero; };
bool is_nan(float a) { return (asuint(a) & 0x7fffffffu) > 0x7f800000u; }
uint2 words_of(double a) { uint2 words; asuint(a, words.x, words.y); return words; }
float fence(float a) { return asfloat(asuint(a) ^ zero); }
double fence(double a) { uint2 words = words_of(a); return asdouble(words.x ^ zero, words.y); }
uint mul_high(uint a, uint b) {
  uint first = (a >> 16) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16);
  uint second = (a & 0xffffu) * (b >> 16) + (first & 0xffffu);
  return (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
}
)";
}

std::string_view TypeText(Type type) {
  switch (type) {
    case Type::kBool:
      return "bool";
    case Type::kF32:
      return "float";
    case Type::kF64:
      return "double";
    case Type::kU64:
      return "uint2";
    case Type::kQuad:
      return "float4";
    default:
      return "uint";
  }
}

// Compilers fold a zero, a denormal, an infinity or a NaN into arithmetic wrongly, so these are
// made to depend on a zero that no compiler knows.
Operand Constant(Type type, int64_t bits) {
  const std::string low = Word(static_cast<uint32_t>(bits));
  const std::string high = Word(static_cast<uint32_t>(bits >> 32));
  switch (type) {
    case Type::kBool:
      return {bits != 0 ? "true" : "false", type, true};
    case Type::kF32:
      if (std::isnormal(kernel::FromBits<float>(bits))) {
        return {absl::StrCat("asfloat(", low, ")"), type, true};
      }
      return {absl::StrCat("asfloat(zero | ", low, ")"), type};
    case Type::kF64:
      return {absl::StrCat("asdouble(zero | ", low, ", ", high, ")"), type};
    case Type::kU64:
      return {absl::StrCat("uint2(", low, ", ", high, ")"), type, true};
    default:
      return {low, type, true};
  }
}

std::string Hidden(const Operand& operand) {
  switch (operand.type) {
    case Type::kBool:
      return absl::StrCat(operand.text, " != (zero != 0u)");
    case Type::kF32:
    case Type::kF64:
      return operand.is_constant ? absl::StrCat("fence(", operand.text, ")") : operand.text;
    case Type::kQuad:
      return operand.text;
    default:
      return absl::StrCat(operand.text, " ^ zero");
  }
}

std::string Alternative(const Operand& operand, const Options& options) {
  const bool has_bits = TypeText(operand.type) == "uint" && operand.text != Word(0);
  return options.optimised && has_bits ? absl::StrCat("(", Hidden(operand), ")") : operand.text;
}

StatusOr<std::string> Arithmetic(Op op, Type result, std::span<const Operand> operands,
                                 const Options& options) {
  const Pattern pattern = Find(op, result, operands);
  if (pattern == nullptr) {
    return Internal("a shader cannot hold ", kernel::OpName(op), " on ",
                    kernel::TypeName(operands[0].type));
  }
  // The compiler drops the first half of `c <= a && c <= b` if it can prove that b is at most c.
  const bool orders = op == Op::kLess || op == Op::kLessEqual;
  const bool chooses = op == Op::kMin || op == Op::kMax || op == Op::kAbs || op == Op::kSelect;
  const auto text = [&](size_t k) -> std::string {
    if (k >= operands.size()) return "";
    const Operand& operand = operands[k];
    if (chooses && k + 1 == operands.size()) return Alternative(operand, options);
    return orders && operand.is_constant ? absl::StrCat("(", Hidden(operand), ")") : operand.text;
  };
  std::string expression = absl::Substitute(pattern, text(0), text(1), text(2));
  const bool is_float = result == Type::kF32 || result == Type::kF64;
  if (options.fence_floats && is_float && Rounds(op))
    return absl::StrCat("fence(", expression, ")");
  return expression;
}

}  // namespace ferrite::hlsl
