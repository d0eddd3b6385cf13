#include "core/kernel/weak_device.h"

#include <cmath>

#include "core/kernel/legalise/rewriter.h"

namespace ferrite::kernel {
namespace {

using legalise::IsLong;
using legalise::IsUnsigned;
using legalise::Rewriter;
using legalise::Value;

Value Flushed(Value x) {
  if (x.type() != Type::kF32) return x;
  const Value bits = Bitcast(x, Type::kU32);
  return Bitcast(Select((bits & 0x7F800000) == 0, bits & 0x80000000, bits), Type::kF32);
}

Value Displaced(Value x, int units) {
  const Value bits = Bitcast(x, Type::kI32);
  const Value magnitude = bits & 0x7FFFFFFF;
  return Bitcast(Select(magnitude >= 0x800000 && magnitude < 0x7F000000, bits + units, bits),
                 Type::kF32);
}

// Whether every instruction set agrees on this arithmetic.
Value IsDefined(Rewriter& out, const Instruction& in, int index_bits) {
  if (IsFloat(in.type) || in.type == Type::kBool) return out.Constant(Type::kBool, 1);
  const int width = in.type == Type::kIndex ? index_bits : IsLong(in.type) ? 64 : 32;
  const Value a = out.Operand(in, 0);
  if (in.op == Op::kDiv || in.op == Op::kRem) return a >= 0 && out.Operand(in, 1) > 0;
  if (in.op == Op::kShiftLeft || in.op == Op::kShiftRight) return U64(out.Operand(in, 1)) < width;
  if (in.op != Op::kConvert || !IsFloat(a.type())) return out.Constant(Type::kBool, 1);
  const Value limit = out.Float(a.type(), std::ldexp(1.0, IsUnsigned(in.type) ? width : width - 1));
  return a < limit && a >= (IsUnsigned(in.type) ? Value(0) : -limit);
}

}  // namespace

Kernel OnWeakDevice(const Kernel& kernel, const Weaknesses& weaknesses) {
  Rewriter out(kernel);
  const auto flush = [&](Value x) { return weaknesses.flushes_denormals ? Flushed(x) : x; };
  return out.Run([&](const Instruction& in, ValueIndex at) {
    if (!IsArithmetic(in.op) || in.op == Op::kSelect || in.op == Op::kBitcast) return out.Copy(in);
    const Value defined = IsDefined(out, in, kernel.index_bits);
    if (defined.at != out.Constant(Type::kBool, 1).at) {
      out.Emit(Op::kIf, Type::kVoid, {!defined});
      out.Emit(Op::kFault, Type::kVoid, {out.Constant(Type::kI64, 0)}, at);
      out.Emit(Op::kEnd, Type::kVoid);
    }
    std::array<Value, 3> x;
    for (int k = 0; k < OperandCount(in.op); ++k) x[k] = flush(out.Operand(in, k));
    if (in.op == Op::kMulAdd && weaknesses.unfused) return flush(flush(x[0] * x[1]) + x[2]);
    const Value result = out.Emit(in.op, in.type, {x[0], x[1], x[2]});
    if (in.type != Type::kF32 || (in.op != Op::kDiv && in.op != Op::kSqrt)) return flush(result);
    return flush(
        Displaced(result, in.op == Op::kDiv ? weaknesses.division_error : weaknesses.root_error));
  });
}

Kernel Unfused(const Kernel& kernel) {
  Rewriter out(kernel);
  return out.Run([&](const Instruction& in, ValueIndex) {
    if (in.op != Op::kMulAdd) return out.Copy(in);
    return out.Operand(in, 0) * out.Operand(in, 1) + out.Operand(in, 2);
  });
}

}  // namespace ferrite::kernel
