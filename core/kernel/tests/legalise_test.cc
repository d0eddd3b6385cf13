#include "core/kernel/legalise.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>

#include "core/kernel/legalise/rewriter.h"
#include "core/kernel/math.h"
#include "core/kernel/operations.h"
#include "core/kernel/tests/helpers.h"
#include "core/kernel/weak_device.h"

namespace ferrite::kernel {
namespace {

using testing::HasSubstr;
using Column = std::vector<Bits>;

constexpr Features kNothing = {};
constexpr Features kIntegers = {.int64 = true, .storage8 = true, .storage16 = true};
constexpr Features kEverything = {true, true, true, true, true, true, true};
constexpr Features kTargets[] = {kNothing, kIntegers, {.float64 = true}, kEverything};

constexpr DType kWide[] = {DType::kBool,   DType::kInt32,   DType::kUint32, DType::kInt64,
                           DType::kUint64, DType::kFloat32, DType::kFloat64};
constexpr DType kNarrow[] = {DType::kBool,   DType::kInt8,    DType::kUint8,   DType::kInt16,
                             DType::kUint16, DType::kFloat16, DType::kBfloat16};

bool Has(const Features& features, DType dtype) {
  if (dtype == DType::kFloat64) return features.float64 && features.int64;
  if (dtype == DType::kFloat16) return features.storage_float16;
  if (ByteSize(dtype) == 2) return features.storage16 && dtype != DType::kBfloat16;
  return ByteSize(dtype) == 4 || (ByteSize(dtype) == 1 ? features.storage8 : features.int64);
}

bool OneOf(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) != 0; }

// Also checks the promises that can be read from the code.
Kernel Legalised(const Kernel& kernel, const Features& features) {
  const StatusOr<Kernel> legal = Legalise(kernel, features);
  EXPECT_TRUE(legal.ok()) << legal.status();
  if (!legal.ok()) return kernel;
  EXPECT_EQ(legal->parameter_count, kernel.parameter_count);
  for (const Buffer& buffer : legal->buffers) EXPECT_TRUE(Has(features, buffer.dtype));
  for (const Instruction& in : legal->instructions) {
    EXPECT_TRUE(in.op != Op::kFloorDiv && in.op != Op::kFloorMod);
    EXPECT_TRUE(in.op != Op::kLoop || in.immediate == static_cast<int>(LoopKind::kSerial));
    if (in.type == Type::kF64 && !Has(features, DType::kFloat64)) {
      EXPECT_TRUE(features.float64 && OneOf(in.op, {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv,
                                                    Op::kMulAdd, Op::kBitcast, Op::kConstant}));
    }
    if (legalise::IsLong(in.type) && !features.int64) {
      EXPECT_TRUE(features.float64 && OneOf(in.op, {Op::kConvert, Op::kShiftLeft, Op::kShiftRight,
                                                    Op::kOr, Op::kBitcast, Op::kConstant}));
    }
  }
  return *legal;
}

// Runs a kernel over one axis. Its last buffer is the result, and has an element for each point.
Column Execute(const Kernel& kernel, const std::vector<Buffer>& layout,
               const std::vector<Column>& inputs, const std::vector<int64_t>& parameters = {}) {
  const size_t count = inputs[0].size();
  std::vector<Column> memory(layout.size(), Column(count));
  std::vector<void*> buffers;
  for (size_t k = 0; k < layout.size(); ++k) {
    const size_t size = ByteSize(layout[k].dtype);
    auto* const bytes = reinterpret_cast<char*>(memory[k].data());
    buffers.push_back(bytes);
    for (size_t i = 0; k < inputs.size() && i < count; ++i)
      std::memcpy(bytes + i * size, &inputs[k][i], size);
  }
  const int64_t grid[] = {static_cast<int64_t>(count)};
  const std::optional<Fault> fault =
      Interpret(kernel, {.grid = grid, .parameters = parameters, .buffers = buffers});
  EXPECT_FALSE(fault) << "instruction " << fault->check << " has an undefined result";
  Column result(count);
  const size_t size = ByteSize(layout.back().dtype);
  for (size_t i = 0; i < count; ++i)
    std::memcpy(&result[i], static_cast<char*>(buffers.back()) + i * size, size);
  return result;
}

bool IsNanOf(DType dtype, Bits bits) {
  return (dtype == DType::kFloat32 && std::isnan(FromBits<float>(bits))) ||
         (dtype == DType::kFloat64 && std::isnan(FromBits<double>(bits)));
}

// The legalised kernel, on a weak device, must give the bits that the original gives.
void ExpectSameResults(const Kernel& kernel, const std::vector<Column>& inputs, bool flushes,
                       const std::vector<int64_t>& parameters = {}) {
  const Column want = Execute(Unfused(kernel), kernel.buffers, inputs, parameters);
  const DType dtype = kernel.buffers.back().dtype;
  constexpr int kDivisionErrors[] = {-2, 2, 0, 0};
  for (const Features& features : kTargets) {
    const int division_error = kDivisionErrors[&features - kTargets];
    const Weaknesses weaknesses = {flushes && !features.float64, true, division_error,
                                   2 * division_error};
    const Column got = Execute(OnWeakDevice(Legalised(kernel, features), weaknesses),
                               kernel.buffers, inputs, parameters);
    for (size_t i = 0; i < want.size(); ++i) {
      if (got[i] == want[i] || (IsNanOf(dtype, got[i]) && IsNanOf(dtype, want[i]))) continue;
      testing::Message operands;
      for (const Column& input : inputs) operands << std::hex << input[i] << " ";
      FAIL() << "target " << &features - kTargets << " gives " << std::hex << got[i] << ", not "
             << want[i] << ", for " << operands << "in\n"
             << ToText(kernel);
    }
  }
}

Column EdgeValues(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  Column values;
  if (IsFloat(dtype)) {
    const bool single = dtype == DType::kFloat32;
    for (double x : {0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 0x1p-149, 0x1p-150, 0x1p-126, 0x1p23, 0x1p31,
                     0x1p32, 0x1p52, 0x1p53, 0x1p63, 0x1p64, 0x1.ffffffp127, 0x1p-1022, HUGE_VAL}) {
      for (double signed_x : {x, -x}) {
        const Bits bits = single ? ToBits(static_cast<float>(signed_x)) : ToBits(signed_x);
        values.insert(values.end(), {bits, bits + 1, x == 0 ? bits + 3 : bits - 1});
      }
    }
    return values;
  }
  for (int shift : {0, 1, 5, 6, 24, 31, 32, 33, 53, 63}) {
    const uint64_t power = uint64_t{1} << shift;
    for (uint64_t x : {power, power - 1, power + 1, 0 - power, ~power})
      values.push_back(static_cast<Bits>(x));
  }
  return values;
}

// Random bits with long runs of zeros or ones, which make ties and carries.
Bits RandomValue(DType dtype, std::mt19937_64& random) {
  if (dtype == DType::kBool) return static_cast<Bits>(random() % 2);
  const int width = 8 * static_cast<int>(ByteSize(dtype));
  uint64_t bits = random();
  const uint64_t run = (uint64_t{1} << random() % width) - 1;
  if (random() % 2 == 0) bits = random() % 2 == 0 ? bits & ~run : bits | run;
  if (!IsFloat(dtype)) return static_cast<Bits>(bits) >> random() % 64;
  const int fraction_bits = width == 32 ? 23 : 52;
  const uint64_t field = width == 32 ? 0xFF : 0x7FF;
  const uint64_t exponents[] = {random(), random() % 3, field / 2 - 2 + random() % 4,
                                field / 2 - 2 + random() % 68, field / 2 - 152 + random() % 30};
  bits &= ~(field << fraction_bits);
  return static_cast<Bits>(bits | (exponents[random() % 5] & field) << fraction_bits);
}

// Every pair of edge values, and then seeded random ones.
std::vector<Column> Operands(DType dtype, int count, int samples = 4000) {
  std::mt19937_64 random(7);
  std::vector<Column> columns(count);
  const Column edges = EdgeValues(dtype);
  for (size_t i = 0; i < edges.size() * (count > 1 ? edges.size() : 1); ++i) {
    const size_t picks[] = {i, i / edges.size(), static_cast<size_t>(random())};
    for (int k = 0; k < count; ++k) columns[k].push_back(edges[picks[k] % edges.size()]);
  }
  for (Column& column : columns) {
    for (int i = 0; i < samples; ++i) column.push_back(RandomValue(dtype, random));
  }
  return columns;
}

// Stores `op` of one element of each input. Unlike a Builder, this simplifies nothing.
Kernel OneOperation(Op op, DType in, DType out) {
  Kernel kernel = {.grid_rank = 1, .instructions = {{Op::kGridIndex, Type::kIndex}}};
  Instruction operation = {op, ComputeType(out)};
  const int count = OperandCount(op);
  for (int k = 0; k < count; ++k) {
    kernel.buffers.push_back({in});
    kernel.instructions.push_back({Op::kLoad, ComputeType(in), {0, kNoValue, kNoValue}, k});
    operation.operands[k] = k + 1;
  }
  kernel.buffers.push_back({out, true});
  kernel.instructions.push_back(operation);
  kernel.instructions.push_back({Op::kStore, Type::kVoid, {0, count + 1, kNoValue}, count});
  return kernel;
}

class LegalisedType : public testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(Each, LegalisedType, testing::ValuesIn(kWide),
                         [](const auto& type) { return std::string(Name(type.param)); });

TEST_P(LegalisedType, EveryOperationKeepsItsResults) {
  const DType in = GetParam();
  for (int number = 0; number < kOpCount; ++number) {
    const auto op = static_cast<Op>(number);
    // The target's own root is not made exact.
    if (!IsArithmetic(op) || (op == Op::kSqrt && in == DType::kFloat32)) continue;
    for (DType out : kWide) {
      const Kernel kernel = OneOperation(op, in, out);
      if (!Verify(kernel).ok()) continue;
      const bool in_software = in != DType::kFloat32 || op == Op::kDiv || out == DType::kFloat64;
      ExpectSameResults(kernel, Operands(in, OperandCount(op)), in_software);
    }
  }
}

TEST_P(LegalisedType, ConstantOperandsFoldToTheSameResults) {
  const DType dtype = GetParam();
  for (Op op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kFloorDiv, Op::kFloorMod, Op::kMax,
                Op::kAnd, Op::kOr, Op::kXor, Op::kShiftLeft, Op::kShiftRight}) {
    for (int64_t number : {0, 1, -1, 7, 32, 40}) {
      for (int side : {1, 2}) {
        Kernel kernel = OneOperation(op, dtype, dtype);
        const Type type = ComputeType(dtype);
        const Bits bits = FindEvaluator(Op::kConvert, type, Type::kI64)(number, 0, 0);
        kernel.instructions[side] = {.op = Op::kConstant, .type = type, .immediate = bits};
        const Column values = Operands(dtype, 1, 50)[0];
        if (Verify(kernel).ok()) ExpectSameResults(kernel, {values, values}, false);
      }
    }
  }
}

// Quotients that are as near as can be to halfway between two floats, from both sides.
template <typename T>
std::vector<Column> NearTies() {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  constexpr uint64_t kTop = uint64_t{1} << kDigits;
  std::mt19937_64 random(5);
  std::vector<Column> columns(2);
  for (int k = 0; k < 5000; ++k) {
    const uint64_t divisor = random() % kTop | kTop / 2 | 1;
    uint64_t inverse = divisor;
    for (int step = 0; step < 5; ++step) inverse *= 2 - divisor * inverse;
    // Its product with the divisor is 1 away from a multiple of kTop.
    const uint64_t tie = (k % 2 == 0 ? inverse : 0 - inverse) % kTop + kTop;
    columns[0].push_back(ToBits(static_cast<T>(static_cast<long double>(tie) * divisor)));
    columns[1].push_back(ToBits(static_cast<T>(divisor)));
  }
  return columns;
}

TEST(Legalise, QuotientsBesideATieRoundToTheRightSide) {
  ExpectSameResults(OneOperation(Op::kDiv, DType::kFloat32, DType::kFloat32), NearTies<float>(),
                    true);
  ExpectSameResults(OneOperation(Op::kDiv, DType::kFloat64, DType::kFloat64), NearTies<double>(),
                    true);
}

TEST(Legalise, DivisionsAndRootsRoundCorrectlyFromInexactGuesses) {
  for (DType dtype : {DType::kFloat32, DType::kFloat64})
    ExpectSameResults(OneOperation(Op::kDiv, dtype, dtype), Operands(dtype, 2, 40000), true);
  std::vector<Column> squares = Operands(DType::kFloat64, 1, 20000);
  for (int k = 1; k < 5000; ++k) {
    const Bits exact = ToBits(std::pow(k * 9973.0, 2));
    squares[0].insert(squares[0].end(), {exact - 1, exact, exact + 1});
  }
  ExpectSameResults(OneOperation(Op::kSqrt, DType::kFloat64, DType::kFloat64), squares, true);
}

TEST(Legalise, NarrowLoadsDecodeEveryBitPattern) {
  Column patterns(1 << 16);
  for (size_t k = 0; k < patterns.size(); ++k) patterns[k] = static_cast<Bits>(k);
  for (DType dtype : kNarrow)
    ExpectSameResults(OneOperation(Op::kConvert, dtype, DType::kFloat64), {patterns}, true);
}

TEST(Legalise, NarrowStoresWrapOrRoundToNearestEven) {
  Column words = Operands(DType::kFloat32, 1)[0];
  // Each tie of the 16-bit floats, and its neighbours, for a spread of fractions.
  for (Bits bits = 0; bits < Bits{1} << 32; bits += 37 << 12)
    words.insert(words.end(), {bits - 1, bits, bits + 1});
  for (double tie : {65520.0, 0x1p-25, 0x3p-25, 0x7FFp-25})
    words.push_back(ToBits(static_cast<float>(tie)));
  for (DType dtype : kNarrow) {
    const Op op = IsFloat(dtype) ? Op::kBitcast : Op::kConvert;
    ExpectSameResults(OneOperation(op, DType::kUint32, dtype), {words}, true);
  }
}

TEST(Legalise, NarrowStoreKeepsWhatOtherPointsStoreMeanwhile) {
  const Kernel kernel =
      Legalised(OneOperation(Op::kConvert, DType::kUint32, DType::kUint8), kNothing);
  // Before each of the first three swaps, a rival adds 1 to the word's top byte.
  legalise::Rewriter out(kernel);
  legalise::Value attempt;
  const Kernel raced = out.Run([&](const Instruction& in, ValueIndex) {
    if (in.op == Op::kAtomicCompareSwap) {
      out.Emit(Op::kAtomicAdd, Type::kU32, {out.Operand(in, 0), Select(attempt < 3, 1 << 24, 0)},
               in.immediate);
    }
    return in.op == Op::kLoop ? attempt = out.Copy(in) : out.Copy(in);
  });
  uint32_t value = 0xAB, word = 0x10203040;
  const int64_t grid[] = {1};
  void* const buffers[] = {&value, &word};
  Interpret(raced, {.grid = grid, .buffers = buffers});
  EXPECT_EQ(word, 0x132030ABU);
}

TEST(Legalise, WordsThatOtherPointsWriteAreOnlyTouchedAtomically) {
  Builder b({Dim(6)});
  const int x = b.AddBuffer(DType::kInt16, true);
  const Expr i = b.GridIndex(0);
  b.Store(x, i, b.Sum(3, [&](const Expr& k) { return b.Load(x, i) + k; }));
  const Kernel kernel = Finished(b);
  ExpectSameResults(kernel, {{1, -2, 3, -4, 32767, 6}}, true);
  const Kernel legal = Legalised(kernel, kNothing);
  EXPECT_EQ(Count(legal, Op::kLoad) + Count(legal, Op::kStore), 0);
}

TEST(Legalise, WideValuesPassThroughBranchesAndLoops) {
  for (DType dtype : {DType::kInt64, DType::kUint64, DType::kFloat64}) {
    for (Op combine : {Op::kAdd, Op::kMul, Op::kMin, Op::kMax}) {
      Builder b({Dim(300)});
      const int x = b.AddBuffer(dtype, false);
      const Expr i = b.GridIndex(0);
      const Expr total = b.Reduce(combine, i % 4, [&](const Expr& k) { return b.Load(x, i - k); });
      const Builder::Values state =
          b.Fold(5, {total, b.Load(x, i)}, [&](const Expr& k, const Builder::Values& now) {
            b.BreakIf(k > 2 && now[0] < now[1]);
            const Expr next = b.Choose(
                now[0] > 3, [&] { return now[0] - b.Load(x, k); }, [&] { return now[0] * 3 + k; });
            return Builder::Values{now[1], next};
          });
      b.Store(b.AddBuffer(dtype, true), i, state[0] + state[1]);
      Column values = Operands(dtype, 1, 300)[0];
      values.erase(values.begin(), values.end() - 300);
      ExpectSameResults(Finished(b), {values}, true);
    }
  }
}

TEST(Legalise, IndicesDivideAndConvertAndParametersKeepTheirNumbers) {
  for (const char* op : {"div", "rem", "floor_div", "floor_mod", "shift_right"}) {
    const StatusOr<Kernel> kernel = Parse(absl::StrCat(R"(
        kernel grid_rank=1 parameters=3 index_bits=32
        buffer 0 int64
        buffer 1 float64 written
        %0 = index grid_index 0
        %1 = index parameter 2
        %2 = i64 load 0 %0
        %3 = index convert %2
        %4 = index )",
                                                       op, R"( %3 %1
        %5 = index )",
                                                       op, R"( %0 %3
        %6 = index add %4 %5
        %7 = i64 convert %6
        %8 = f32 convert %7
        %9 = index convert %8
        %10 = f64 convert %9
        store 1 %0 %10)"));
    ASSERT_TRUE(kernel.ok()) << kernel.status();
    for (int64_t divisor : {-3, -1, 0, 1, 4})
      ExpectSameResults(*kernel, {{0, 1, -1, 2, -2, 7, -7, 12, -12, 1 << 30}}, true,
                        {9, 9, divisor});
  }
}

TEST(Legalise, QuadsOfFloat16AreReadFromWords) {
  Kernel kernel = {
      .grid_rank = 1,
      .buffers = {{DType::kFloat16}, {DType::kFloat32, true}},
      .instructions = {{Op::kConstant, Type::kIndex, {kNoValue, kNoValue, kNoValue}, 4},
                       {Op::kLoadQuad, Type::kQuad, {0, kNoValue, kNoValue}}},
      .workgroup_size = 1};
  for (int lane = 0; lane < 4; ++lane) {
    const auto at = static_cast<ValueIndex>(kernel.instructions.size());
    kernel.instructions.insert(kernel.instructions.end(),
                               {{Op::kConstant, Type::kIndex, {kNoValue, kNoValue, kNoValue}, lane},
                                {Op::kLane, Type::kF32, {1, kNoValue, kNoValue}, lane},
                                {Op::kStore, Type::kVoid, {at, at + 1, kNoValue}, 1}});
  }
  for (const Features& features : {kNothing, kIntegers}) {
    Kernel plain = Legalised(kernel, features);
    plain.workgroup_size = 0;
    ASSERT_TRUE(Verify(plain).ok()) << "a quad is left";
    const Column halves = {0, 0, 0, 0, 0x3C00, 0xC000, 0x4200, 0x0001};
    EXPECT_THAT(Execute(plain, kernel.buffers, {halves}),
                testing::ElementsAre(ToBits(1.0F), ToBits(-2.0F), ToBits(3.0F), ToBits(0x1p-24F), 0,
                                     0, 0, 0));
  }
}

TEST(Legalise, SoftwareMathIsExactAndStaysCompact) {
  const std::pair<const char*, Formula> functions[] = {
      {"Exp", [](const Expr& x, const Expr&) { return Exp(x); }},
      {"Tanh", [](const Expr& x, const Expr&) { return Tanh(x); }},
      {"Erf", [](const Expr& x, const Expr&) { return Erf(x); }},
      {"Tan", [](const Expr& x, const Expr&) { return Tan(x); }},
      {"Pow", [](const Expr& x, const Expr& y) { return Pow(x, y); }}};
  std::mt19937_64 random(3);
  Column x = EdgeValues(DType::kFloat64), y(x.rbegin(), x.rend());
  for (int k = 0; k < 200; ++k) {
    x.push_back(ToBits(std::uniform_real_distribution(-1.0, 6.0)(random)));
    y.push_back(ToBits(std::uniform_real_distribution(-9.0, 9.0)(random)));
  }
  for (const auto& [name, formula] : functions) {
    const Kernel kernel = MapKernel(DType::kFloat64, DType::kFloat64, formula);
    ExpectSameResults(kernel, {x, y}, true);
    EXPECT_LT(Legalised(kernel, kNothing).instructions.size(), 6000U) << name;
  }
}

TEST(Legalise, RefusesWhatCannotBeRewritten) {
  Builder b({Dim(1)});
  b.Atomic(Op::kAtomicAdd, b.AddBuffer(DType::kInt64, true), 0, 1);
  Kernel kernel = Finished(b);
  EXPECT_THAT(std::string(Legalise(kernel, kIntegers).status().message()),
              HasSubstr("64-bit atomics"));
  EXPECT_TRUE(Legalise(kernel, kEverything).ok());
  kernel.index_bits = 64;
  EXPECT_THAT(std::string(Legalise(kernel, kNothing).status().message()),
              HasSubstr("64-bit integers"));
}

}  // namespace
}  // namespace ferrite::kernel
