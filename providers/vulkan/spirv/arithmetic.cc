#include "providers/vulkan/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <limits>

#include "core/kernel/operations.h"

namespace ferrite::spirv {
namespace {

using kernel::Op;
using kernel::Type;

bool HasSign(Type type) { return type == Type::kI32 || type == Type::kI64 || type == Type::kIndex; }

Id Condition(Module& m, spv::Op op, const Words& operands) {
  return m.Value(op, m.TypeOf(Type::kBool), operands);
}

// Float arithmetic that the driver may neither fuse nor reassociate.
Id AsWritten(Module& m, spv::Op op, Id type, const Words& operands) {
  const Id result = m.Value(op, type, operands);
  m.Decorate(result, spv::DecorationNoContraction);
  return result;
}

Id RealConstant(Module& m, Type type, float value) {
  return m.Constant(type, type == Type::kF32 ? kernel::ToBits(value)
                                             : kernel::ToBits(static_cast<double>(value)));
}

Operand Zero(Module& m, Type type) { return {m.Constant(type, 0), type, 0.0}; }

// Looks at the bits, because a driver may assume that no float is NaN.
Id IsNan(Module& m, const Operand& a) {
  if (!a.may_be_nan()) return m.Constant(Type::kBool, 0);
  const Id word = m.Integer(32);
  const auto exceeds = [&](Id high, uint32_t infinity) {
    const Id magnitude = m.Value(spv::OpBitwiseAnd, word, {high, m.Word(0x7FFFFFFF)});
    return Condition(m, spv::OpUGreaterThan, {magnitude, m.Word(infinity)});
  };
  if (a.type == Type::kF32) return exceeds(m.Value(spv::OpBitcast, word, {a.id}), 0x7F800000);
  const Id halves = m.Value(spv::OpBitcast, m.Vector(word, 2), {a.id});
  const Id low = m.Value(spv::OpCompositeExtract, word, {halves, 0});
  const Id high = m.Value(spv::OpCompositeExtract, word, {halves, 1});
  const Id any_low = m.Extended(GLSLstd450UMin, word, {low, m.Word(1)});
  return exceeds(m.Value(spv::OpBitwiseOr, word, {high, any_low}), 0x7FF00000);
}

// Forces `condition` to `answer` when `a` is NaN.
Id IfNan(Module& m, const Operand& a, bool answer, Id condition) {
  if (!a.may_be_nan()) return condition;
  const Id nan = IsNan(m, a);
  if (answer) return Condition(m, spv::OpLogicalOr, {condition, nan});
  return Condition(m, spv::OpLogicalAnd, {condition, Condition(m, spv::OpLogicalNot, {nan})});
}

bool PreservesSpecials(const Module& m, Type type) {
  return m.ControlsFor(m.WidthOf(type)).preserve_specials;
}

Id CompareReals(Module& m, Op op, const Operand& a, const Operand& b) {
  if (a.id == b.id && op == Op::kNotEqual) return IsNan(m, a);
  if (a.id == b.id && op == Op::kEqual) return Condition(m, spv::OpLogicalNot, {IsNan(m, a)});
  const spv::Op instruction = op == Op::kEqual      ? spv::OpFOrdEqual
                              : op == Op::kNotEqual ? spv::OpFUnordNotEqual
                              : op == Op::kLess     ? spv::OpFOrdLessThan
                                                    : spv::OpFOrdLessThanEqual;
  const Id result = Condition(m, instruction, {a.id, b.id});
  if (PreservesSpecials(m, a.type)) return result;
  return IfNan(m, b, op == Op::kNotEqual, IfNan(m, a, op == Op::kNotEqual, result));
}

Id Compare(Module& m, Op op, const Operand& a, const Operand& b) {
  if (kernel::IsFloat(a.type)) return CompareReals(m, op, a, b);
  const auto apply = [&](spv::Op instruction) { return Condition(m, instruction, {a.id, b.id}); };
  const bool is_bool = a.type == Type::kBool;
  if (op == Op::kEqual) return apply(is_bool ? spv::OpLogicalEqual : spv::OpIEqual);
  if (op == Op::kNotEqual) return apply(is_bool ? spv::OpLogicalNotEqual : spv::OpINotEqual);
  if (op == Op::kLess) return apply(HasSign(a.type) ? spv::OpSLessThan : spv::OpULessThan);
  return apply(HasSign(a.type) ? spv::OpSLessThanEqual : spv::OpULessThanEqual);
}

// GLSL's FMin and FMax are undefined for NaN, and its NMin and NMax drop it.
Id Extremum(Module& m, Op op, const Operand& a, const Operand& b) {
  if (!a.may_be_nan() && b.may_be_nan()) return Extremum(m, op, b, a);
  const spv::Op beats = op == Op::kMin ? spv::OpFOrdLessThan : spv::OpFOrdGreaterThan;
  Id takes_a = Condition(m, beats, {a.id, b.id});
  if (!PreservesSpecials(m, b.type)) takes_a = IfNan(m, b, false, takes_a);
  takes_a = IfNan(m, a, true, takes_a);
  return m.Value(spv::OpSelect, m.TypeOf(a.type), {takes_a, a.id, b.id});
}

// GLSL's Sqrt is undefined below zero.
Id SquareRoot(Module& m, const Operand& a) {
  const Id type = m.TypeOf(a.type);
  const Id negative = Condition(m, spv::OpFOrdLessThan, {a.id, Zero(m, a.type).id});
  const Id nan = RealConstant(m, a.type, std::numeric_limits<float>::quiet_NaN());
  return m.Value(spv::OpSelect, type, {negative, nan, m.Extended(GLSLstd450Sqrt, type, {a.id})});
}

// A float64 rounding built on Floor, because lavapipe's Trunc and RoundEven are wrong at that
// width.
Id RoundDouble(Module& m, Op op, Id a) {
  const Id type = m.Float(64);
  const auto number = [&](float value) { return RealConstant(m, Type::kF64, value); };
  const auto floor = [&](Id x) { return m.Extended(GLSLstd450Floor, type, {x}); };
  const Id magnitude = m.Extended(GLSLstd450FAbs, type, {a});
  Id whole = floor(magnitude);
  if (op == Op::kRoundEven) {
    const Id fraction = AsWritten(m, spv::OpFSub, type, {magnitude, whole});
    const Id half = AsWritten(m, spv::OpFMul, type, {whole, number(0.5F)});
    const Id is_odd = Condition(m, spv::OpFOrdLessThan, {floor(half), half});
    const Id goes_up =
        m.Value(spv::OpSelect, m.TypeOf(Type::kBool),
                {is_odd, Condition(m, spv::OpFOrdGreaterThanEqual, {fraction, number(0.5F)}),
                 Condition(m, spv::OpFOrdGreaterThan, {fraction, number(0.5F)})});
    const Id next = AsWritten(m, spv::OpFAdd, type, {whole, number(1)});
    whole = m.Value(spv::OpSelect, type, {goes_up, next, whole});
  }
  const Id pair = m.Vector(m.Integer(32), 2);
  const auto bits = [&](Id x) { return m.Value(spv::OpBitcast, pair, {x}); };
  const Id sign = m.Value(spv::OpBitwiseXor, pair, {bits(a), bits(magnitude)});
  return m.Value(spv::OpBitcast, type, {m.Value(spv::OpBitwiseOr, pair, {bits(whole), sign})});
}

// Drivers fold x * 0 to 0 and x + 0 to x unless told to preserve special values, and lavapipe folds
// a quotient with a zero in it even then. So such a zero is made to depend on the launch.
Id WithZeroHidden(Module& m, Op op, const Operand& a) {
  const bool folds = op == Op::kAdd || op == Op::kSub || op == Op::kMul || op == Op::kMulAdd;
  const bool at_risk = op == Op::kDiv || (folds && !PreservesSpecials(m, a.type));
  if (!at_risk || a.constant != 0.0) return a.id;
  const Id word = m.Integer(32);
  const Id groups = m.BuiltIn(spv::BuiltInNumWorkgroups, m.Vector(word, 3));
  const Id columns = m.Value(spv::OpCompositeExtract, word, {groups, 0});
  const Id never = Condition(m, spv::OpIEqual, {columns, m.Word(0)});
  return m.Value(spv::OpSelect, m.TypeOf(a.type), {never, RealConstant(m, a.type, 3), a.id});
}

Id RealArithmetic(Module& m, Op op, std::span<const Operand> in) {
  if (in[0].type == Type::kF64 && (op == Op::kTrunc || op == Op::kRoundEven)) {
    return RoundDouble(m, op, in[0].id);
  }
  const Id type = m.TypeOf(in[0].type);
  Words ids;
  for (const Operand& operand : in) ids.push_back(WithZeroHidden(m, op, operand));
  switch (op) {
    case Op::kAdd:
      return AsWritten(m, spv::OpFAdd, type, ids);
    case Op::kSub:
      return AsWritten(m, spv::OpFSub, type, ids);
    case Op::kMul:
      return AsWritten(m, spv::OpFMul, type, ids);
    case Op::kDiv:
      return AsWritten(m, spv::OpFDiv, type, ids);
    case Op::kNeg:
      return AsWritten(m, spv::OpFNegate, type, ids);
    case Op::kMin:
    case Op::kMax:
      return Extremum(m, op, in[0], in[1]);
    case Op::kAbs:
      return m.Extended(GLSLstd450FAbs, type, ids);
    case Op::kMulAdd:
      return m.Extended(GLSLstd450Fma, type, ids);
    case Op::kSqrt:
      return SquareRoot(m, in[0]);
    case Op::kFloor:
      return m.Extended(GLSLstd450Floor, type, ids);
    case Op::kCeil:
      return m.Extended(GLSLstd450Ceil, type, ids);
    case Op::kTrunc:
      return m.Extended(GLSLstd450Trunc, type, ids);
    default:
      return m.Extended(GLSLstd450RoundEven, type, ids);
  }
}

Id IntegerArithmetic(Module& m, Op op, Type result, const Words& ids) {
  const Id type = m.TypeOf(result);
  const bool has_sign = HasSign(result);
  switch (op) {
    case Op::kAdd:
      return m.Value(spv::OpIAdd, type, ids);
    case Op::kSub:
      return m.Value(spv::OpISub, type, ids);
    case Op::kMul:
      return m.Value(spv::OpIMul, type, ids);
    case Op::kDiv:  // Legalised operands are not negative, and the unsigned forms are cheaper.
      return m.Value(spv::OpUDiv, type, ids);
    case Op::kRem:
      return m.Value(spv::OpUMod, type, ids);
    case Op::kMin:
      return m.Extended(has_sign ? GLSLstd450SMin : GLSLstd450UMin, type, ids);
    case Op::kMax:
      return m.Extended(has_sign ? GLSLstd450SMax : GLSLstd450UMax, type, ids);
    case Op::kNeg:
      return m.Value(spv::OpSNegate, type, ids);
    case Op::kAbs:
      return has_sign ? m.Extended(GLSLstd450SAbs, type, ids) : ids[0];
    case Op::kMulHigh: {
      const Id halves = m.Shared(spv::OpTypeStruct, {type, type});
      return m.Value(spv::OpCompositeExtract, type, {m.Value(spv::OpUMulExtended, halves, ids), 1});
    }
    case Op::kAnd:
      return m.Value(spv::OpBitwiseAnd, type, ids);
    case Op::kOr:
      return m.Value(spv::OpBitwiseOr, type, ids);
    case Op::kXor:
      return m.Value(spv::OpBitwiseXor, type, ids);
    case Op::kNot:
      return m.Value(spv::OpNot, type, ids);
    case Op::kShiftLeft:
      return m.Value(spv::OpShiftLeftLogical, type, ids);
    default:
      return m.Value(has_sign ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical, type, ids);
  }
}

spv::Op LogicalInstruction(Op op) {
  if (op == Op::kAnd) return spv::OpLogicalAnd;
  if (op == Op::kOr) return spv::OpLogicalOr;
  return op == Op::kXor ? spv::OpLogicalNotEqual : spv::OpLogicalNot;
}

spv::Op ConversionInstruction(Type to, Type from) {
  if (kernel::IsFloat(from) && kernel::IsFloat(to)) return spv::OpFConvert;
  if (kernel::IsFloat(from)) return HasSign(to) ? spv::OpConvertFToS : spv::OpConvertFToU;
  if (kernel::IsFloat(to)) return HasSign(from) ? spv::OpConvertSToF : spv::OpConvertUToF;
  return HasSign(from) ? spv::OpSConvert : spv::OpUConvert;
}

spv::Op SubgroupInstruction(Op combine, Type type) {
  switch (combine) {
    case Op::kAdd:
      return kernel::IsFloat(type) ? spv::OpGroupNonUniformFAdd : spv::OpGroupNonUniformIAdd;
    case Op::kMul:
      return kernel::IsFloat(type) ? spv::OpGroupNonUniformFMul : spv::OpGroupNonUniformIMul;
    case Op::kMin:
      return HasSign(type) ? spv::OpGroupNonUniformSMin : spv::OpGroupNonUniformUMin;
    default:
      return HasSign(type) ? spv::OpGroupNonUniformSMax : spv::OpGroupNonUniformUMax;
  }
}

}  // namespace

Id EmitConvert(Module& module, Type result, const Operand& operand) {
  const Id type = module.TypeOf(result);
  if (type == module.TypeOf(operand.type)) return operand.id;
  if (result == Type::kBool) {
    return Compare(module, Op::kNotEqual, operand, Zero(module, operand.type));
  }
  if (operand.type == Type::kBool) {
    const Id one =
        kernel::IsFloat(result) ? RealConstant(module, result, 1) : module.Constant(result, 1);
    return module.Value(spv::OpSelect, type, {operand.id, one, Zero(module, result).id});
  }
  const spv::Op conversion = ConversionInstruction(result, operand.type);
  // Mesa would otherwise drop a narrowing that is widened again.
  if (conversion == spv::OpFConvert) return AsWritten(module, conversion, type, {operand.id});
  return module.Value(conversion, type, {operand.id});
}

Id EmitArithmetic(Module& module, Op op, Type result, std::span<const Operand> operands) {
  if (op == Op::kConvert) return EmitConvert(module, result, operands[0]);
  if (kernel::IsComparison(op)) return Compare(module, op, operands[0], operands[1]);
  Words ids;
  for (const Operand& operand : operands) ids.push_back(operand.id);
  if (op == Op::kSelect) return module.Value(spv::OpSelect, module.TypeOf(result), ids);
  if (op == Op::kBitcast) {
    if (kernel::IsFloat(result) == kernel::IsFloat(operands[0].type)) return ids[0];
    return module.Value(spv::OpBitcast, module.TypeOf(result), ids);
  }
  if (result == Type::kBool) return Condition(module, LogicalInstruction(op), ids);
  if (kernel::IsFloat(result)) return RealArithmetic(module, op, operands);
  return IntegerArithmetic(module, op, result, ids);
}

Id EmitSubgroupReduce(Module& module, Op combine, const Operand& operand) {
  module.Require(spv::CapabilityGroupNonUniformArithmetic);
  return module.Value(SubgroupInstruction(combine, operand.type), module.TypeOf(operand.type),
                      {module.Word(spv::ScopeSubgroup), spv::GroupOperationReduce, operand.id});
}

}  // namespace ferrite::spirv
