#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <tuple>
#include <vector>

#include "core/base/hash.h"
#include "core/kernel/kernel.h"
#include "core/kernel/operations.h"

namespace ferrite::kernel::legalise {

class Rewriter;

// A value of the kernel being written, or a whole number that takes the type of the value beside
// it. Unlike an Expr, an operation on values is emitted at once and in place.
struct Value {
  Value() = default;
  template <std::integral T>
  Value(T number) : literal(static_cast<int64_t>(number)) {}
  Value(Rewriter* owner, ValueIndex position) : writer(owner), at(position) {}

  Type type() const;

  Rewriter* writer = nullptr;
  ValueIndex at = kNoValue;
  int64_t literal = 0;
};

// Writes a new kernel while a pass walks an old one. Folds constants, and shares equal arithmetic.
class Rewriter {
 public:
  // The new kernel starts with the source's buffers and no instructions.
  explicit Rewriter(const Kernel& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  std::vector<Buffer>& buffers() { return target_.buffers; }
  Type TypeOf(Value value) const { return target_.instructions[value.at].type; }

  // What stands for a value of the source.
  Value& operator[](ValueIndex source_value) { return replacements_[source_value]; }
  Value Operand(const Instruction& in, int k) const { return replacements_[in.operands[k]]; }
  // Emits an instruction of the source, on what stands for its operands.
  Value Copy(const Instruction& in);

  // A kNext waits for the end of its loop, so other code may follow it.
  Value Emit(Op op, Type type, std::initializer_list<Value> operands = {}, int64_t immediate = 0);
  // `number` is converted to `type`.
  Value Constant(Type type, int64_t number);
  Value Float(Type type, double number);
  Value Choose(Value condition, const std::function<Value()>& then,
               const std::function<Value()>& otherwise);

  // Drops what is unused. Parameters keep their numbers.
  Kernel Finish();
  // Replaces each instruction of the source in turn with what `rewrite` emits, and finishes.
  Kernel Run(const std::function<Value(const Instruction& in, ValueIndex at)>& rewrite);

 private:
  using Key = std::tuple<Op, Type, std::array<ValueIndex, 3>, int64_t>;
  struct Block {
    std::vector<Key> shared;
    std::vector<Instruction> nexts;
  };

  Value Add(const Instruction& in);
  Value Append(const Instruction& in);
  void CloseBlock();
  Value ConstantBits(Type type, Bits bits);
  std::optional<Bits> BitsOf(ValueIndex value) const;
  std::optional<Value> Fold(const Instruction& in);
  std::optional<Value> FoldIdentity(const Instruction& in);

  const Kernel& source_;
  Kernel target_;
  std::vector<Value> replacements_;
  std::vector<Block> blocks_;
  HashMap<Key, ValueIndex> shared_;
};

// Arithmetic in the type of the operands, of which at least one is not a plain number.
Value Apply(Op op, Value a);
Value Apply(Op op, Value a, Value b);
// Two plain numbers are kU32.
Value Select(Value condition, Value if_true, Value if_false);
Value Convert(Value a, Type type);
Value Bitcast(Value a, Type type);

inline Value operator+(Value a, Value b) { return Apply(Op::kAdd, a, b); }
inline Value operator-(Value a, Value b) { return Apply(Op::kSub, a, b); }
inline Value operator*(Value a, Value b) { return Apply(Op::kMul, a, b); }
inline Value operator/(Value a, Value b) { return Apply(Op::kDiv, a, b); }
inline Value operator%(Value a, Value b) { return Apply(Op::kRem, a, b); }
inline Value operator&(Value a, Value b) { return Apply(Op::kAnd, a, b); }
inline Value operator|(Value a, Value b) { return Apply(Op::kOr, a, b); }
inline Value operator^(Value a, Value b) { return Apply(Op::kXor, a, b); }
inline Value operator<<(Value a, Value b) { return Apply(Op::kShiftLeft, a, b); }
inline Value operator>>(Value a, Value b) { return Apply(Op::kShiftRight, a, b); }
inline Value operator&&(Value a, Value b) { return a & b; }
inline Value operator||(Value a, Value b) { return a | b; }
inline Value operator==(Value a, Value b) { return Apply(Op::kEqual, a, b); }
inline Value operator!=(Value a, Value b) { return Apply(Op::kNotEqual, a, b); }
inline Value operator<(Value a, Value b) { return Apply(Op::kLess, a, b); }
inline Value operator<=(Value a, Value b) { return Apply(Op::kLessEqual, a, b); }
inline Value operator>(Value a, Value b) { return b < a; }
inline Value operator>=(Value a, Value b) { return b <= a; }
inline Value operator-(Value a) { return Apply(Op::kNeg, a); }
inline Value operator~(Value a) { return Apply(Op::kNot, a); }
inline Value operator!(Value a) { return Apply(Op::kNot, a); }
inline Value Min(Value a, Value b) { return Apply(Op::kMin, a, b); }
inline Value Max(Value a, Value b) { return Apply(Op::kMax, a, b); }

inline Value I32(Value a) { return Convert(a, Type::kI32); }
inline Value U32(Value a) { return Convert(a, Type::kU32); }
inline Value I64(Value a) { return Convert(a, Type::kI64); }
inline Value U64(Value a) { return Convert(a, Type::kU64); }
inline Value F32(Value a) { return Convert(a, Type::kF32); }

inline bool IsLong(Type type) { return type == Type::kI64 || type == Type::kU64; }
inline bool IsUnsigned(Type type) { return type == Type::kU32 || type == Type::kU64; }

}  // namespace ferrite::kernel::legalise
