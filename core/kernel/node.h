#pragma once

#include <array>
#include <memory>
#include <string>

#include "core/kernel/expr.h"
#include "core/kernel/operations.h"

// The inside of an Expr, for this module only.
namespace ferrite::kernel {

struct Expr::Node {
  enum class Kind : uint8_t {
    kConstant,  // Of any type but index.
    kDim,
    kOperation,  // Arithmetic on `operands`.
    kValue,      // An instruction that a builder has emitted.
    kMistake,    // Passed on by every operation, until a builder reports it.
  };

  Node(Kind kind, Type type) : kind(kind), type(type) {}
  // Does not recurse, however deep the tree.
  ~Node();

  Kind kind;
  Type type;
  Op op = Op::kConstant;
  // A C++ number, or a choice among them. `type` is then only what it would be alone, and a
  // float's `bits` are a double's.
  bool untyped = false;
  Bits bits = 0;
  Dim dim;
  mutable std::array<Expr, 3> operands;  // Only the destructor changes them.

  const void* builder = nullptr;
  ValueIndex value = kNoValue;
  int block = 0;  // The value may be used while this block is open.

  std::unique_ptr<const std::string> mistake;
};

Expr Constant(Type type, Bits bits);
Expr Mistake(std::string message);
// Nothing unless `x` is a constant.
std::optional<Bits> ConstantBits(const Expr& x);

// Any arithmetic operation but kSelect, kConvert and kBitcast, simplified.
Expr Apply(Op op, const Expr& a, const Expr& b = {}, const Expr& c = {});

// The type that the two take beside each other, or kVoid if they do not go together.
Type CommonType(const Expr& a, const Expr& b);
// `x` as a `type`, which a C++ number or an index can become. `role` names it in a mistake.
Expr Coerce(const Expr& x, Type type, std::string_view role);

}  // namespace ferrite::kernel
