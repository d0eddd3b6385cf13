#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/kernel/kernel.h"
#include "core/shape/dim.h"

namespace ferrite::kernel {

// A side-effect-free expression. It is an immutable tree that emits nothing until a Builder uses
// it, and constants fold as it is made.
//
// Types. A C++ number has no type of its own and takes the other operand's; alone, it is an index,
// a kF32 or a bool. A Dim is an index. An index beside another type converts to that type. Other
// mixtures are mistakes, which Builder::Finish reports.
//
// Index arithmetic (+, -, *, FloorDiv, FloorMod, Min, Max) on Dims and counters stays a Dim, and so
// is simplified. Comparisons that the bounds decide become constants.
class Expr {
 public:
  struct Node;

  Expr() = default;
  template <std::integral T>
  Expr(T value) : Expr(std::same_as<T, bool> ? Bool(value != 0) : Whole(value)) {}
  Expr(double value);
  Expr(const Dim& index);
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  Type type() const;
  // The index as a Dim, unless it depends on data or on other kinds of arithmetic.
  std::optional<Dim> AsDim() const;
  // Whether the two are one tree, or equal Dims.
  bool SameAs(const Expr& other) const;
  const std::shared_ptr<const Node>& node() const { return node_; }

 private:
  static Expr Bool(bool value);
  static Expr Whole(int64_t value);

  std::shared_ptr<const Node> node_;
};

// The extremes of a type; infinities for floats.
Expr Lowest(Type type);
Expr Highest(Type type);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
// Indices round down, as Dims do. Other integers round toward zero.
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr FloorDiv(const Expr& a, const Expr& b);
Expr FloorMod(const Expr& a, const Expr& b);
Expr Min(const Expr& a, const Expr& b);
Expr Max(const Expr& a, const Expr& b);
Expr Clamp(const Expr& x, const Expr& low, const Expr& high);
Expr Abs(const Expr& a);
Expr MulHigh(const Expr& a, const Expr& b);

Expr MulAdd(const Expr& a, const Expr& b, const Expr& c);
Expr Sqrt(const Expr& a);
Expr Floor(const Expr& a);
Expr Ceil(const Expr& a);
Expr Trunc(const Expr& a);
Expr RoundEven(const Expr& a);

Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
// Both sides are evaluated.
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);

// Both sides are evaluated. To guard a load, use Builder::Choose.
Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false);
// Also gives a C++ number a type, without passing through another: Convert(0.1, Type::kF64).
Expr Convert(const Expr& a, Type type);
Expr Bitcast(const Expr& a, Type type);

}  // namespace ferrite::kernel
