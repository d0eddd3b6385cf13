#include "providers/cpu/jit/x86/bytes.h"

#include <algorithm>
#include <utility>

namespace ferrite::cpu::jit {
namespace {

// A shift left and then right by this many bits extends the sign of a byte.
constexpr int64_t kAboveAByte = 24;
constexpr int kDeepestByteProof = 6;

bool IsConstant(const Nest& nest, NodeId id, int64_t number) {
  return nest[id].Is(Op::kConstant) && nest[id].immediate == number;
}

// Whether the node's low byte, read with or without a sign, is all of its value.
bool IsWholeByte(const Nest& nest, NodeId id, bool is_signed, int depth = 0) {
  const Node& node = nest[id];
  const auto operand = [&](int k) {
    return depth < kDeepestByteProof && IsWholeByte(nest, node.operands[k], is_signed, depth + 1);
  };
  if (node.kind == Kind::kSpread) return operand(0);
  if (node.type == Type::kBool) return true;
  if (node.type != Type::kI32 && (node.type != Type::kU32 || is_signed)) return false;
  switch (node.op) {
    case Op::kConstant:
      return is_signed ? std::in_range<int8_t>(node.immediate)
                       : std::in_range<uint8_t>(node.immediate);
    case Op::kLoad:
      return node.dtype == (is_signed ? DType::kInt8 : DType::kUint8);
    case Op::kAnd:
      return is_signed ? operand(0) && operand(1) : operand(0) || operand(1);
    case Op::kShiftRight:
      return is_signed && IsConstant(nest, node.operands[1], kAboveAByte);
    case Op::kMin:
    case Op::kMax:
      return operand(0) && operand(1);
    case Op::kSelect:
      return operand(1) && operand(2);
    case Op::kConvert:
      return operand(0);
    default:
      return false;
  }
}

bool AreWholeBytes(const Nest& nest, const Node& node, bool is_signed) {
  return std::ranges::all_of(
      node.operands, [&](NodeId id) { return id == kNone || IsWholeByte(nest, id, is_signed); });
}

bool HasByteForm(const Nest& nest, const Node& node) {
  const auto fits = [&](NodeId id) {
    const Type type = nest[id].type;
    return type == Type::kBool || type == Type::kI32 || type == Type::kU32;
  };
  // A left shift keeps its byte where it is, which only the right shift that undoes it expects.
  const auto is_shifted = [&](NodeId id) {
    return id != kNone && nest[id].Is(Op::kShiftLeft) && nest[id].varying;
  };
  if (node.Is(Op::kShiftRight)) {
    return node.type == Type::kI32 && is_shifted(node.operands[0]) &&
           IsConstant(nest, node.operands[1], kAboveAByte);
  }
  if (node.kind != Kind::kOperation || std::ranges::any_of(node.operands, is_shifted)) return false;
  if (node.IsAccess()) return ByteSize(node.dtype) == 1 && node.stride == 1;
  if (!std::ranges::all_of(node.operands, [&](NodeId id) { return id == kNone || fits(id); })) {
    return false;
  }
  const bool exact = AreWholeBytes(nest, node, false) || AreWholeBytes(nest, node, true);
  switch (node.op) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kNeg:
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
    case Op::kNot:
    case Op::kSelect:
      return true;
    case Op::kShiftLeft:
      return IsConstant(nest, node.operands[1], kAboveAByte);
    case Op::kAbs:
      return AreWholeBytes(nest, node, true);
    case Op::kMin:
    case Op::kMax:
    case Op::kEqual:
    case Op::kNotEqual:
    case Op::kLess:
    case Op::kLessEqual:
      return exact;
    case Op::kConvert:
      return node.type == Type::kBool ? exact : node.type == Type::kI32 || node.type == Type::kU32;
    default:
      return false;
  }
}

Vec NonZeroBytes(Machine& m, const Vec& x) { return m.Not(m.Do(Inst::kIdVpcmpeqb, x, m.Zero(x))); }

// Multiplies the even bytes and the odd ones as words.
Vec MultiplyBytes(Machine& m, const Vec& a, const Vec& b) {
  const Vec even = m.Do(Inst::kIdVpand, m.Do(Inst::kIdVpmullw, a, b), m.Bits(a, 0x00FF00FF));
  const Vec upper = m.Do(Inst::kIdVpand, b, m.Bits(a, 0xFF00FF00));
  return m.Do(Inst::kIdVpor, even, m.Do(Inst::kIdVpmullw, m.Do(Inst::kIdVpsrlw, a, Imm(8)), upper));
}

}  // namespace

bool RunsOnBytes(const Nest& nest, const Node& loop) {
  return loop.variables.empty() && std::ranges::all_of(loop.body, [&](NodeId id) {
           const Node& node = nest[id];
           if (node.varying) return HasByteForm(nest, node);
           return node.type == Type::kIndex && !node.IsAccess() && !node.Is(Op::kLoop);
         });
}

Vec SpreadByte(Machine& m, const Value& uniform) {
  const Vec result = m.NewBytes(kByteLanes);
  if (!uniform.constant) {
    m.cc.vpbroadcastb(result, m.InVec(uniform).xmm());
    return result;
  }
  const int64_t bits = uniform.type == Type::kBool ? -*uniform.constant : *uniform.constant;
  return m.Load(result, m.Bits(result, static_cast<uint8_t>(bits) * 0x01010101u));
}

Vec LoadByteLanes(Machine& m, DType dtype, const Mem& address) {
  const Vec bytes = m.Load(m.NewBytes(kByteLanes), address);
  return dtype == DType::kBool ? NonZeroBytes(m, bytes) : bytes;
}

void StoreByteLanes(Machine& m, DType dtype, const Mem& address, const Vec& value) {
  m.cc.vmovups(address, dtype == DType::kBool ? m.Do(Inst::kIdVpabsb, value) : value);
}

Vec SelectBytes(Machine& m, const Nest& nest, const Node& node,
                const std::array<Vec, 3>& operands) {
  const auto& [a, b, c] = operands;
  const bool is_unsigned = AreWholeBytes(nest, node, false);
  const InstId least = is_unsigned ? Inst::kIdVpminub : Inst::kIdVpminsb;
  switch (node.op) {
    case Op::kAdd:
      return m.Do(Inst::kIdVpaddb, a, b);
    case Op::kSub:
      return m.Do(Inst::kIdVpsubb, a, b);
    case Op::kMul:
      return MultiplyBytes(m, a, b);
    case Op::kNeg:
      return m.Do(Inst::kIdVpsubb, m.Zero(a), a);
    case Op::kAbs:
      return m.Do(Inst::kIdVpabsb, a);
    case Op::kAnd:
      return m.Do(Inst::kIdVpand, a, b);
    case Op::kOr:
      return m.Do(Inst::kIdVpor, a, b);
    case Op::kXor:
      return m.Do(Inst::kIdVpxor, a, b);
    case Op::kNot:
      return m.Not(a);
    case Op::kSelect:
      return m.Do(Inst::kIdVpblendvb, c, b, a);
    case Op::kMin:
      return m.Do(least, a, b);
    case Op::kMax:
      return m.Do(is_unsigned ? Inst::kIdVpmaxub : Inst::kIdVpmaxsb, a, b);
    case Op::kEqual:
      return m.Do(Inst::kIdVpcmpeqb, a, b);
    case Op::kNotEqual:
      return m.Not(m.Do(Inst::kIdVpcmpeqb, a, b));
    case Op::kLess:
      return m.Not(m.Do(Inst::kIdVpcmpeqb, m.Do(least, a, b), b));
    case Op::kLessEqual:
      return m.Do(Inst::kIdVpcmpeqb, m.Do(least, a, b), a);
    case Op::kConvert:
      if (node.type == Type::kBool) return NonZeroBytes(m, a);
      return nest[node.operands[0]].type == Type::kBool ? m.Do(Inst::kIdVpabsb, a) : a;
    default:  // The two shifts.
      return a;
  }
}

}  // namespace ferrite::cpu::jit
