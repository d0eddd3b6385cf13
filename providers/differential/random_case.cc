#include <algorithm>
#include <cstdlib>
#include <random>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "providers/differential/cases.h"

namespace ferrite::differential {
namespace {

using kernel::LoopKind;
using kernel::Op;
using kernel::Type;
using Value = RawKernel::Value;

constexpr int64_t kInputSize = 512;
constexpr int64_t kRows = 11;
constexpr int64_t kMaxCount = 40;  // Of the columns, and of any loop.

// No call has two arguments that draw numbers, or a seed would mean another kernel to each
// compiler.
class Generator {
 public:
  Generator(uint32_t seed, std::span<const Op> without) : random_(seed), without_(without) {
    types_ = {Type::kBool, Type::kI32, Type::kU32, Type::kF32, Type::kF32};
    if (Below(4) == 0) types_.insert(types_.end(), {Type::kI64, Type::kU64, Type::kF64});
    k_.grid_rank = 2;
    k_.index_bits = Below(8) == 0 ? 64 : 32;
    for (DType dtype : {DType::kFloat32, DType::kInt32, DType::kUint8, DType::kFloat16}) {
      k_.AddBuffer(dtype, false);
      Elements& elements = buffers_.emplace_back();
      for (int64_t at = 0; at < kInputSize; ++at) {
        const int whole = Below(200) - 100;
        elements.push_back(dtype == DType::kFloat32   ? kernel::ToBits(whole * 0.37f)
                           : dtype == DType::kFloat16 ? FloatToFloat16(whole * 0.11f)
                                                      : whole);
      }
    }
    counters_ = {k_.Axis(0), k_.Axis(1)};
    for (Type type : types_) Remember(k_.Add(Op::kConvert, type, {Load()}));
    slot_ = Linear(counters_[0], kMaxCount, counters_[1]);
    slots_ = kRows * kMaxCount;
    Statements(4 + Below(30), 0);
    for (int n = Below(4); n >= 0; --n) Store();
  }

  const RawKernel& kernel() const { return k_; }
  Launch NewLaunch() {
    return {
        {1 + Below(kRows), 1 + Below(Below(3) ? kMaxCount : 4)}, {Below(kMaxCount + 1)}, buffers_};
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  Type AnyType() { return types_[Below(types_.size())]; }
  Type TypeOf(Value value) const { return k_.instructions[value].type; }
  Value Counter() { return counters_[Below(counters_.size())]; }
  void Remember(Value value) { visible_.push_back(value); }

  Value Linear(Value outer, int64_t stride, Value inner) {
    return k_.IndexOp(Op::kAdd, k_.IndexOp(Op::kMul, outer, k_.Index(stride)), inner);
  }

  Value Pick(Type type) {
    if (Below(8) == 0) {
      const int whole = Below(12) - 3;
      return k_.Constant(type, type == Type::kF32   ? kernel::ToBits(whole * 0.5f)
                               : type == Type::kF64 ? kernel::ToBits(whole * 0.5)
                                                    : whole);
    }
    // Mostly recent values, so that most results reach a store.
    for (auto value = visible_.rbegin(); value != visible_.rend(); ++value) {
      if (TypeOf(*value) == type && Below(2) == 0) return *value;
    }
    return k_.Add(Op::kConvert, type, {visible_[Below(visible_.size())]});
  }

  Value IndexFromData(int limit) {
    const Value small =
        k_.Add(Op::kFloorMod, Type::kI32, {Pick(Type::kI32), k_.Constant(Type::kI32, limit)});
    return k_.Add(Op::kConvert, Type::kIndex, {small});
  }

  Value Load() {
    const Value inner = Below(2) ? counters_.back() : k_.Index(Below(50));
    const int stride = Below(4);
    Value at = Linear(Counter(), stride, inner);
    if (Below(6) == 0) at = k_.IndexOp(Op::kSub, k_.Index(kInputSize - 1), at);
    if (Below(10) == 0 && !visible_.empty()) at = IndexFromData(kInputSize);
    return k_.Load(Below(4), at);
  }

  void Store() {
    const Value value = visible_[visible_.size() - 1 - Below(4)];
    buffers_.emplace_back(slots_);
    k_.Store(k_.AddBuffer(StorageFor(TypeOf(value)), true), slot_, value);
  }

  Value Condition(bool only_counters) {
    if (!only_counters && Below(2)) return Pick(Type::kBool);
    return k_.Add(Op::kLess, Type::kBool, {Counter(), k_.Index(Below(12))});
  }

  void Arithmetic() {
    for (;;) {
      const auto op = static_cast<Op>(Below(kernel::kOpCount));
      const Type operand = AnyType();
      const Type result = kernel::IsComparison(op)                   ? Type::kBool
                          : op == Op::kConvert || op == Op::kBitcast ? AnyType()
                                                                     : operand;
      if (!kernel::FindEvaluator(op, result, operand) || std::ranges::count(without_, op)) continue;
      if (IsFloat(operand) && (op == Op::kDiv || op == Op::kBitcast)) continue;
      std::vector<Value> operands;
      for (int n = 0; n < kernel::OperandCount(op); ++n) {
        operands.push_back(Pick(op == Op::kSelect && n == 0 ? Type::kBool : operand));
      }
      return Remember(k_.Add(op, result, operands));
    }
  }

  void Branch(int depth) {
    const size_t outside = visible_.size();
    const std::vector<Type> types = {AnyType(), AnyType()};
    std::vector<Value> results[2];
    k_.Add(Op::kIf, Type::kVoid, {Condition(false)});
    for (int side = 0; side < 2; ++side) {
      Statements(Below(5), depth + 1);
      for (Type type : types) results[side].push_back(Pick(type));
      visible_.resize(outside);
      k_.Add(side == 0 ? Op::kElse : Op::kEnd);
    }
    for (size_t n = 0; n < types.size(); ++n) {
      Remember(k_.Add(Op::kPhi, types[n], {results[0][n], results[1][n]}));
    }
  }

  void Loop(int depth) {
    const auto kind = static_cast<LoopKind>(Below(3));
    const bool is_long = counters_.size() == 2;
    const Value count = Below(12) == 0        ? IndexFromData(4)
                        : is_long && Below(2) ? k_.Parameter(0)
                                              : k_.Index(Below(is_long ? kMaxCount : 4));
    std::vector<Value> carries;
    for (int n = kind == LoopKind::kParallel ? 0 : 1 + Below(3); n > 0; --n) {
      const Type type = AnyType();
      carries.push_back(
          Pick(kind == LoopKind::kReducing && type == Type::kBool ? Type::kI32 : type));
    }
    const auto outside = std::tuple(visible_, counters_, slot_, slots_, may_store_);
    counters_.push_back(k_.Add(Op::kLoop, Type::kIndex, {count}, static_cast<int>(kind)));
    for (Value& carry : carries) {
      constexpr Op kCombiners[] = {Op::kMin, Op::kMax, Op::kAdd, Op::kMul};
      const Type type = TypeOf(carry);
      const Op combine = kCombiners[Below(IsFloat(type) ? 2 : 4)];
      const bool reduces = kind == LoopKind::kReducing;
      carry = k_.Add(Op::kCarry, type, {carry}, reduces ? static_cast<int>(combine) : 0);
      if (!reduces) Remember(carry);
    }
    may_store_ &= kind != LoopKind::kReducing && (is_long || kind == LoopKind::kSerial);
    if (kind == LoopKind::kParallel && may_store_) {
      slot_ = Linear(slot_, kMaxCount, counters_.back());
      slots_ *= kMaxCount;
    }
    Remember(Load());
    Statements(Below(6), depth + 1);
    if (kind == LoopKind::kParallel && may_store_) Store();
    if (kind == LoopKind::kSerial && Below(3) == 0) {
      k_.Add(Op::kBreakIf, Type::kVoid, {k_.Add(Op::kNot, Type::kBool, {Condition(Below(2))})});
    }
    std::vector<Value> nexts;
    for (Value carry : carries) nexts.push_back(Pick(TypeOf(carry)));
    for (size_t n = 0; n < carries.size(); ++n)
      k_.Add(Op::kNext, Type::kVoid, {carries[n], nexts[n]});
    k_.Add(Op::kEnd);
    std::tie(visible_, counters_, slot_, slots_, may_store_) = outside;
    for (Value carry : carries) Remember(carry);
  }

  void Statements(int count, int depth) {
    for (int n = 0; n < count; ++n) {
      const int choice = Below(24);
      if (choice < 2 && depth < 3) {
        Branch(depth);
      } else if (choice < 4 && depth < 2) {
        Loop(depth);
      } else if (choice < 8) {
        Remember(Load());
      } else if (choice == 8 && may_store_) {
        Store();
      } else if (choice == 9) {
        const Value counter = Counter();
        Remember(k_.Add(Op::kConvert, AnyType(), {counter}));
      } else if (choice == 10 && depth > 1) {
        k_.Add(Op::kFault, Type::kVoid, {k_.Constant(Type::kI64, 1)});
      } else {
        Arithmetic();
      }
    }
  }

  std::mt19937 random_;
  std::span<const Op> without_;
  RawKernel k_;
  std::vector<Elements> buffers_;
  std::vector<Type> types_;
  std::vector<Value> visible_;
  std::vector<Value> counters_;
  // The output element that only this point and parallel iteration writes, and how many there are.
  Value slot_ = kernel::kNoValue;
  int64_t slots_ = 0;
  bool may_store_ = true;
};

}  // namespace

Case RandomCase(uint32_t seed, std::span<const Op> without) {
  Generator generator(seed, without);
  return {generator.kernel(),
          {generator.NewLaunch(), generator.NewLaunch(), generator.NewLaunch()},
          true};
}

StatusOr<Seeds> RandomCaseSeeds(uint32_t usual_count) {
  const char* range = std::getenv("FERRITE_KERNEL_SEEDS");
  Seeds seeds{0, usual_count};
  if (range == nullptr) return seeds;
  const std::pair<std::string, std::string> ends = absl::StrSplit(range, absl::MaxSplits(':', 1));
  if (absl::SimpleAtoi(ends.first, &seeds.first) && absl::SimpleAtoi(ends.second, &seeds.end) &&
      seeds.first < seeds.end) {
    return seeds;
  }
  return Invalid("FERRITE_KERNEL_SEEDS: expected a range such as 0:1000, got '", range, "'");
}

}  // namespace ferrite::differential
