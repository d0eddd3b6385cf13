#include <cmath>
#include <limits>

#include "core/kernel/node.h"
#include "core/kernel/tests/helpers.h"

namespace ferrite::kernel {
namespace {

using Ints = std::vector<int32_t>;
constexpr int32_t kMin = std::numeric_limits<int32_t>::min();
constexpr int32_t kMax = std::numeric_limits<int32_t>::max();

Formula Binary(Op op) {
  return [=](const Expr& a, const Expr& b) { return Apply(op, a, b); };
}

Formula To(Type type) {
  return [=](const Expr& a, const Expr&) { return Convert(a, type); };
}

TEST(Operations, IntegerDivisionIsDefinedEverywhere) {
  const Ints a = {-7, 7, -7, 5, kMin}, b = {2, -2, -2, 0, -1};
  EXPECT_EQ(Map(Binary(Op::kDiv), a, b), (Ints{-3, -3, 3, 0, kMin}));
  EXPECT_EQ(Map(Binary(Op::kRem), a, b), (Ints{-1, 1, -1, 0, 0}));
  EXPECT_EQ(Map(Binary(Op::kFloorDiv), a, b), (Ints{-4, -4, 3, 0, kMin}));
  EXPECT_EQ(Map(Binary(Op::kFloorMod), a, b), (Ints{1, -1, -1, 0, 0}));
  EXPECT_EQ(Map<uint32_t>(Binary(Op::kDiv), {7, ~0u}, {~0u, 2}), (std::vector<uint32_t>{0, kMax}));
}

TEST(Operations, OversizedShiftsGiveZeroOrTheSign) {
  const Ints a = {1, -8, -8, 8, -8}, b = {31, 1, 32, 40, -1};
  EXPECT_EQ(Map(Binary(Op::kShiftLeft), a, b), (Ints{kMin, -16, 0, 0, 0}));
  EXPECT_EQ(Map(Binary(Op::kShiftRight), a, b), (Ints{0, -4, -1, 0, -1}));
  EXPECT_EQ(Map<uint64_t>(Binary(Op::kShiftRight), {~0ull, ~0ull}, {63, 64}),
            (std::vector<uint64_t>{1, 0}));
}

TEST(Operations, IntegersWrap) {
  EXPECT_EQ(Map<int32_t>(Binary(Op::kAdd), {kMax}, {1}), Ints{kMin});
  EXPECT_EQ(Map<int32_t>(Binary(Op::kAbs), {kMin, -3}), (Ints{kMin, 3}));
  EXPECT_EQ((Map<int64_t, int32_t>(To(Type::kI32), {(1ll << 32) + 5, 1ll << 31})), (Ints{5, kMin}));
  EXPECT_EQ(Map<uint32_t>(MulHigh, {~0u}, {~0u}), std::vector<uint32_t>{~0u - 1});
}

TEST(Operations, FloatsSaturateIntoIntegers) {
  const std::vector<float> x = {NAN, INFINITY, -1e20f, -1.9f, 2147483648.f};
  EXPECT_EQ((Map<float, int32_t>(To(Type::kI32), x)), (Ints{0, kMax, kMin, -1, kMax}));
  EXPECT_EQ((Map<float, uint32_t>(To(Type::kU32), x)),
            (std::vector<uint32_t>{0, ~0u, 0, 0, 1u << 31}));
}

TEST(Operations, MinAndMaxPassOnNan) {
  for (Op op : {Op::kMin, Op::kMax}) {
    for (float result : Map<float>(Binary(op), {NAN, 1}, {1, NAN})) EXPECT_TRUE(std::isnan(result));
  }
}

TEST(Simplifier, NumbersTakeTheOtherOperandsTypeAtFullPrecision) {
  const auto scaled = [](const Expr& x, const Expr&) { return x * (Expr(1.0) / 10); };
  EXPECT_EQ(Map<double>(scaled, {1}), std::vector<double>{0.1});
  const auto chosen = [](const Expr& x, const Expr&) { return x * Select(x > 0, 0.1, 2); };
  EXPECT_EQ(Map<double>(chosen, {1, -1}), (std::vector<double>{0.1, -2}));
  EXPECT_EQ((Expr(Dim::Counter(0, 4)) * 0.5).type(), Type::kF32);
}

TEST(Simplifier, BoundsDecideComparisons) {
  const Expr i = Dim::Counter(0, 4);
  EXPECT_EQ(ConstantBits(i >= 0 && i < 4), 1);
  EXPECT_EQ(ConstantBits(i == 4), 0);
  EXPECT_EQ(ConstantBits(i < 3), std::nullopt);
  EXPECT_EQ(((i * 3 + 2) / 3).AsDim(), i.AsDim());
}

// An operand that is a constant lets the simplifier act; the same operand loaded does not.
template <typename T>
void ExpectConstantsChangeNothing(const std::vector<T>& values, const std::vector<Op>& ops) {
  for (Op op : ops) {
    for (T k : values) {
      const Expr constant = Constant(ComputeType(DTypeOf<T>()), ToBits(k));
      const std::vector<T> loaded(values.size(), k);
      const auto expect_same = [&](const Formula& simplified, const std::vector<T>& want) {
        const std::vector<T> got = Map(simplified, values);
        for (size_t i = 0; i < got.size(); ++i) {
          const bool either_zero = (op == Op::kMin || op == Op::kMax) && got[i] == want[i];
          EXPECT_TRUE(ToBits(got[i]) == ToBits(want[i]) || either_zero ||
                      (std::isnan(got[i]) && std::isnan(want[i])))
              << OpName(op) << " " << values[i] << " " << k;
        }
      };
      expect_same([&](const Expr& x, const Expr&) { return Apply(op, x, constant); },
                  Map(Binary(op), values, loaded));
      expect_same([&](const Expr& x, const Expr&) { return Apply(op, constant, x); },
                  Map(Binary(op), loaded, values));
    }
  }
}

TEST(Simplifier, IdentitiesHoldForEveryValue) {
  std::vector<Op> ops = {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kMin, Op::kMax};
  ExpectConstantsChangeNothing<float>(
      {0.f, -0.f, 1, -1, 4, 3, 1e-45f, 0x1p127f, INFINITY, -INFINITY, NAN}, ops);
  ops.insert(ops.end(), {Op::kRem, Op::kFloorDiv, Op::kFloorMod, Op::kAnd, Op::kOr, Op::kXor,
                         Op::kShiftLeft, Op::kShiftRight});
  ExpectConstantsChangeNothing<int32_t>({0, 1, -1, 7, kMin, kMax}, ops);
  ExpectConstantsChangeNothing<uint32_t>({0, 1, 7, ~0u}, ops);
}

}  // namespace
}  // namespace ferrite::kernel
