#include "providers/differential/cases.h"

#include <array>
#include <optional>

#include "absl/strings/str_cat.h"

namespace ferrite::differential {
namespace {

using kernel::Bits;
using kernel::Op;
using kernel::Type;

constexpr DType kDTypes[] = {DType::kFloat32, DType::kUint8,   DType::kInt8,   DType::kUint16,
                             DType::kInt16,   DType::kInt32,   DType::kInt64,  DType::kBool,
                             DType::kFloat16, DType::kFloat64, DType::kUint32, DType::kUint64,
                             DType::kBfloat16};

struct Signature {
  Op op;
  Type result;
  std::vector<Type> operands;
};

std::vector<Signature> EverySignature() {
  std::vector<Signature> all;
  for (int op = 0; op < kernel::kOpCount; ++op) {
    for (int result = 1; result < kernel::kTypeCount; ++result) {
      for (int operand = 1; operand < kernel::kTypeCount; ++operand) {
        if (!kernel::FindEvaluator(Op(op), Type(result), Type(operand))) continue;
        all.push_back({Op(op), Type(result), std::vector(OperandCount(Op(op)), Type(operand))});
        if (Op(op) == Op::kSelect) all.back().operands[0] = Type::kBool;
      }
    }
  }
  return all;
}

// Values for operand `n` that keep any index of the operation within 32 bits.
Elements ModestValues(const Signature& signature, size_t n) {
  const Type type = signature.operands[n];
  if (type == Type::kBool) return {0, 1};
  const bool is_count =
      n == 1 && (signature.op == Op::kShiftLeft || signature.op == Op::kShiftRight);
  if (is_count || type == Type::kU32 || type == Type::kU64) return {0, 1, 2, 7, 15};
  Elements values = {0, 1, -1, 2, -2, 7, -7, 8, 100, -1001, 32767};
  for (Bits& value : values) {
    if (type == Type::kF32) value = kernel::ToBits(static_cast<float>(value) * 0.75f);
    if (type == Type::kF64) value = kernel::ToBits(static_cast<double>(value) * 0.75);
  }
  return values;
}

std::string NameOf(const Signature& signature) {
  const std::string_view from = TypeName(signature.operands.back());
  if (signature.op != Op::kConvert && signature.op != Op::kBitcast)
    return absl::StrCat(OpName(signature.op), " on ", from);
  return absl::StrCat(OpName(signature.op), " from ", from, " to ", TypeName(signature.result));
}

// Applies the operation to every pair of edge values. If `constant` names an operand, there is one
// result for each edge value as a constant in that place.
Case OnEdges(const Signature& signature, std::optional<size_t> constant, int index_bits = 64) {
  const auto& [op, result, operands] = signature;
  const int64_t side = operands.size() - constant.has_value() > 1 ? 27 : 1;
  const int64_t count = 27 * side;
  RawKernel k;
  k.grid_rank = 1;
  k.index_bits = index_bits;
  const bool is_modest =
      index_bits == 32 && (result == Type::kIndex || operands.back() == Type::kIndex);
  Launch launch{.grid = {count}};
  const auto i = k.Axis(0);
  std::vector<RawKernel::Value> values;
  for (size_t n = 0, varied = 0; n < operands.size(); varied += n++ != constant) {
    const Elements edges =
        is_modest ? ModestValues(signature, n) : EdgeValues(StorageFor(operands[n]));
    Elements& elements = launch.buffers.emplace_back();
    for (int64_t at = 0; at < count; ++at) {
      const std::array choices = {at % 27, at / 27, at % 27 + at / 27};
      elements.push_back(edges[choices[varied] % edges.size()]);
    }
    values.push_back(k.Load(k.AddBuffer(StorageFor(operands[n]), false), i));
    if (operands[n] == Type::kIndex) values[n] = k.Add(Op::kConvert, Type::kIndex, {values[n]});
  }
  const Elements constants = constant ? EdgeValues(StorageFor(operands[*constant])) : Elements{0};
  for (Bits bits : constants) {
    if (constant) values[*constant] = k.Constant(operands[*constant], bits);
    auto value = k.Add(op, result, values);
    if (result == Type::kIndex) value = k.Add(Op::kConvert, Type::kI64, {value});
    k.Store(k.AddBuffer(StorageFor(result), true), i, value);
    launch.buffers.emplace_back(count);
  }
  return {k, {launch}, op == Op::kMin || op == Op::kMax, NameOf(signature), !constant};
}

enum class Pattern { kContiguous, kEverySecond, kEveryThird, kBackwards, kRunTimeStride };

// Copies between `dtype` and its compute type, with the narrow side accessed in `pattern`. With
// `skips`, a branch leaves out every third point.
RawKernel Copy(DType dtype, bool stores, Pattern pattern, bool skips) {
  RawKernel k;
  k.grid_rank = 1;
  const int narrow = k.AddBuffer(dtype, stores);
  const int wide = k.AddBuffer(StorageFor(kernel::ComputeType(dtype)), !stores);
  const auto i = k.Axis(0);
  const auto stride =
      pattern == Pattern::kRunTimeStride ? k.Parameter(1) : k.Index(static_cast<int>(pattern) + 1);
  const auto at = pattern == Pattern::kBackwards ? k.IndexOp(Op::kSub, k.Parameter(0), i)
                                                 : k.IndexOp(Op::kMul, i, stride);
  if (skips) {
    const auto phase = k.IndexOp(Op::kFloorMod, i, k.Index(3));
    k.Add(Op::kIf, Type::kVoid, {k.Add(Op::kNotEqual, Type::kBool, {phase, k.Index(1)})});
  }
  auto value = stores ? k.Load(wide, i) : k.Load(narrow, at);
  // Enough arithmetic to make vectors worthwhile, however costly the access.
  const Type type = k.instructions[value].type;
  for (int n = 0; n < 24; ++n) {
    value = k.Add(IsFloat(type) ? Op::kNeg : Op::kNot, type, {value});
  }
  stores ? k.Store(narrow, at, value) : k.Store(wide, i, value);
  if (skips) k.Add(Op::kEnd);
  return k;
}

std::string AccessName(bool stores, DType dtype) {
  return absl::StrCat(stores ? "store" : "load", " of ", Name(dtype));
}

Elements Cycle(const Elements& values, int64_t count) {
  Elements elements;
  for (int64_t k = 0; k < count; ++k) elements.push_back(values[k % values.size()]);
  return elements;
}

}  // namespace

std::vector<Case> OperationCases() {
  std::vector<Case> cases;
  for (const Signature& signature : EverySignature())
    cases.push_back(OnEdges(signature, std::nullopt));
  return cases;
}

std::vector<Case> NarrowIndexOperationCases() {
  std::vector<Case> cases;
  for (const Signature& signature : EverySignature())
    cases.push_back(OnEdges(signature, std::nullopt, 32));
  return cases;
}

std::vector<Case> ConstantOperandCases() {
  std::vector<Case> cases;
  for (const Signature& signature : EverySignature()) {
    for (size_t operand = 0; operand < signature.operands.size(); ++operand) {
      cases.push_back(OnEdges(signature, operand));
    }
  }
  return cases;
}

std::vector<Case> ConstantCases() {
  std::vector<Case> cases;
  for (Type type :
       {Type::kBool, Type::kI32, Type::kU32, Type::kI64, Type::kU64, Type::kF32, Type::kF64}) {
    RawKernel k;
    const int results = k.AddBuffer(StorageFor(type), true);
    const Elements edges = EdgeValues(StorageFor(type));
    for (int64_t at = 0; at < std::ssize(edges); ++at) {
      const auto index = k.Index(at);
      k.Store(results, index, k.Constant(type, edges[at]));
    }
    cases.push_back({k, {{{}, {}, {Elements(edges.size(), 1)}}}});
    cases.back().name = absl::StrCat("constant of ", TypeName(type));
  }
  return cases;
}

std::vector<Case> AccessCases() {
  std::vector<Case> cases;
  for (DType dtype : kDTypes) {
    for (int variant = 0; variant < 20; ++variant) {
      const auto pattern = static_cast<Pattern>(variant / 4);
      const RawKernel k = Copy(dtype, variant & 1, pattern, variant & 2);
      const int64_t stride = pattern == Pattern::kBackwards ? 1 : static_cast<int>(pattern) + 1;
      cases.push_back({.kernel = k, .name = AccessName(variant & 1, dtype)});
      for (int64_t count : {1, 6, 8, 15, 32, 59}) {
        const Launch launch{{count},
                            {count - 1, stride},
                            {Cycle(EdgeValues(dtype), (count - 1) * stride + 1),
                             Cycle(EdgeValues(k.buffers[1].dtype), count)}};
        cases.back().launches.push_back(launch);
      }
    }
  }
  return cases;
}

std::vector<Case> RoundingCases() {
  Elements floats;
  for (Bits exponent = 127 - 27; exponent <= 127 + 16; ++exponent) {
    // A denormal float16 keeps fewer bits, so any one of these may be the half.
    for (Bits half = 1 << 12; half < 1 << 23; half *= 2) {
      for (Bits fraction : {half - 1, half, half + 1, 3 * half % (1 << 23), (1 << 23) - half}) {
        floats.push_back(std::ssize(floats) % 2 << 31 | exponent << 23 | fraction);
      }
    }
  }
  std::vector<Case> cases;
  for (DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    const auto narrow = dtype == DType::kFloat16 ? FloatToFloat16 : FloatToBfloat16;
    Elements halves;
    for (Bits bits : floats) halves.push_back(narrow(kernel::FromBits<float>(bits)));
    for (const bool stores : {false, true}) {
      RawKernel k;
      k.grid_rank = 1;
      const auto i = k.Axis(0);
      const auto value = k.Load(k.AddBuffer(stores ? DType::kFloat32 : dtype, false), i);
      k.Store(k.AddBuffer(stores ? dtype : DType::kFloat32, true), i, value);
      const Launch launch = {
          {std::ssize(floats)}, {}, {stores ? floats : halves, Elements(floats.size())}};
      cases.push_back({k, {launch}, false, AccessName(stores, dtype), true});
    }
  }
  return cases;
}

std::vector<Case> AtomicCases() {
  std::vector<Case> cases;
  for (Type type : {Type::kI32, Type::kU32, Type::kI64, Type::kU64}) {
    for (Op op : {Op::kAtomicAdd, Op::kAtomicMin, Op::kAtomicMax, Op::kAtomicCompareSwap}) {
      RawKernel k;
      k.grid_rank = 1;
      const auto i = k.Axis(0);
      const int target = k.AddBuffer(StorageFor(type), true);
      std::vector operands = {i, k.Load(k.AddBuffer(StorageFor(type), false), i)};
      if (op == Op::kAtomicCompareSwap) operands.push_back(k.Constant(type, 99));
      k.Store(k.AddBuffer(StorageFor(type), true), i, k.Add(op, type, operands, target));
      const Elements edges = EdgeValues(StorageFor(type));
      const Elements others = Cycle({1, -1, INT32_MIN, 0, INT64_MAX}, 120);
      cases.push_back({k, {{{120}, {}, {Cycle(edges, 120), others, others}}}});
      cases.back().name = absl::StrCat(OpName(op), " on ", TypeName(type));
    }
  }
  return cases;
}

std::vector<Case> ReductionCases() {
  std::vector<Case> cases;
  for (Type type : {Type::kI32, Type::kU32, Type::kI64, Type::kF32, Type::kF64}) {
    for (Op combine : {Op::kAdd, Op::kMul, Op::kMin, Op::kMax}) {
      for (int64_t length : {0, 1, 7, 8, 9, 24, 32, 63, 100}) {
        for (bool fixed : {false, true}) {
          RawKernel k;
          k.grid_rank = 1;
          const auto row = k.Axis(0);
          const auto count = fixed ? k.Index(length) : k.Parameter(0);
          const auto start = k.Add(Op::kConvert, type, {row});
          const auto j = k.Add(Op::kLoop, Type::kIndex, {count},
                               static_cast<int>(kernel::LoopKind::kReducing));
          const auto total = k.Add(Op::kCarry, type, {start}, static_cast<int>(combine));
          const auto at = k.IndexOp(Op::kAdd, k.IndexOp(Op::kMul, row, count), j);
          const auto term = k.Load(k.AddBuffer(DType::kInt32, false), at);
          k.Add(Op::kNext, Type::kVoid, {total, k.Add(Op::kConvert, type, {term})});
          k.Add(Op::kEnd);
          k.Store(k.AddBuffer(StorageFor(type), true), row, total);
          // Sums and products of these are exact in any order.
          const Elements terms = Cycle({1, -1, 2, 1, -1, -2, 1, 1, 1, -1, 4}, 5 * length);
          cases.push_back({k, {{{5}, {length}, {terms, Elements(5)}}}});
          cases.back().name =
              absl::StrCat("loop reducing with ", OpName(combine), " on ", TypeName(type));
        }
      }
    }
  }
  return cases;
}

}  // namespace ferrite::differential
