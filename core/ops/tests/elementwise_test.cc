#include <cmath>
#include <limits>
#include <random>

#include "core/ops/tests/node_fixture.h"

namespace ferrite::ops {
namespace {

using testing::HasSubstr;
using Integers = std::vector<int64_t>;
using Doubles = std::vector<double>;
using Elementwise = NodeTest;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Attributes To(DType dtype) { return {{"to", static_cast<int64_t>(dtype)}}; }

TEST_F(Elementwise, BroadcastingAgainstOnesNeedsNoGuard) {
  const Dim batch = Symbol(3);
  const Dim length = Symbol(5);
  EXPECT_EQ(ShapeOf(MakeNode("Add", {Unknown({batch, 1, 8}), Unknown({length, 1})})),
            (Shape{batch, length, 8}));
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(Elementwise, TwoSymbolsThatBroadcastAreAssumedEqualAndNothingMore) {
  const Dim a = shapes_.NewSymbol("a", 3, 2);
  const Dim b = shapes_.NewSymbol("b", 3, 2);
  ShapeOf(MakeNode("Add", {Unknown({a}), Unknown({b})}));
  ASSERT_EQ(shapes_.guards().size(), 1u);
  EXPECT_TRUE(shapes_.guards()[0].Holds(Integers{7, 7}));
  EXPECT_FALSE(shapes_.guards()[0].Holds(Integers{7, 2}));
}

TEST_F(Elementwise, SymbolsThatMayBeOneAreOnlyAssumedToBroadcast) {
  ShapeOf(MakeNode("Add", {Unknown({Symbol(1)}), Unknown({Symbol(1)})}));
  const auto hold = [&](const Integers& sizes) {
    bool all = true;
    for (const Guard& guard : shapes_.guards()) all = all && guard.Holds(sizes);
    return all;
  };
  EXPECT_TRUE(hold({7, 7}));
  EXPECT_TRUE(hold({7, 1}));
  EXPECT_TRUE(hold({1, 7}));
  EXPECT_FALSE(hold({7, 2}));
}

TEST_F(Elementwise, ErrorsGiveActualSizesAndTypes) {
  EXPECT_EQ(ErrorOf(MakeNode("Mul", {Unknown({Symbol(2), 3}), Unknown({4})})),
            "shapes [2,3] and [4] do not broadcast");
  EXPECT_EQ(ErrorOf(MakeNode("Add", {Unknown({2}), Unknown({2}, DType::kInt32)})),
            "inputs 0 and 1 must have the same type, but are float32 and int32");
  EXPECT_EQ(ErrorOf(MakeNode("Exp", {Unknown({2}, DType::kInt8)})),
            "input 0 must hold floats, but is int8");
  EXPECT_EQ(ErrorOf(MakeNode("PRelu", {Unknown({2}), Unknown({3, 2})})),
            "shape [3,2] does not broadcast to [2]");
  EXPECT_THAT(ErrorOf(MakeNode("Cast", {Unknown({2})}, {{"to", int64_t{8}}})), HasSubstr("string"));
}

TEST_F(Elementwise, FloatModIsExactAtEveryMagnitude) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> fraction(-1, 1);
  std::uniform_int_distribution<int> exponent(-140, 127);
  Doubles a = {std::numeric_limits<float>::max(), 5};
  Doubles b = {std::numeric_limits<float>::denorm_min(), kInfinity};
  for (Doubles* values : {&a, &b}) {
    while (values->size() < 200) values->push_back(std::ldexp(fraction(random), exponent(random)));
  }
  Doubles expected;
  for (size_t k = 0; k < a.size(); ++k) expected.push_back(std::fmod(a[k], b[k]));
  for (DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Node mod = MakeNode("Mod", {Floats(a, dtype), Floats(b, dtype)}, {{"fmod", int64_t{1}}});
    EXPECT_THAT(FloatsOf(mod), testing::Pointwise(testing::NanSensitiveDoubleNear(0), expected));
  }
}

TEST_F(Elementwise, IntegerPowersAreExact) {
  EXPECT_EQ(IntsOf(MakeNode("Pow", {Ints({3, -2, 0, 2, -1, 1}), Ints({39, 3, 0, -1, -3, -5})})),
            (Integers{4052555153018976267, -8, 1, 0, -1, 1}));
  EXPECT_EQ(IntsOf(MakeNode("Pow", {Ints({7, 49, 10, 2}), Floats({5, 0.5, 9, 0.5})})),
            (Integers{16807, 7, 1000000000, 1}));
}

TEST_F(Elementwise, PowerOfAHalfDiffersFromSqrtAtMinusInfinity) {
  EXPECT_EQ(FloatsOf(MakeNode("Pow", {Floats({9, -kInfinity}), Floats({0.5})})),
            (Doubles{3, kInfinity}));
}

TEST_F(Elementwise, BitCastAgreesWithEveryFloat16) {
  Integers bits;
  Doubles values;
  for (int pattern = 0; pattern < 0x10000; ++pattern) {
    const float value = Float16ToFloat(static_cast<uint16_t>(pattern));
    if (std::isnan(value)) continue;
    bits.push_back(pattern);
    values.push_back(value);
  }
  EXPECT_EQ(FloatsOf(MakeNode("BitCast", {Ints(bits, DType::kUint16)}, To(DType::kFloat16))),
            values);
  EXPECT_EQ(IntsOf(MakeNode("BitCast", {Floats(values, DType::kFloat16)}, To(DType::kUint16))),
            bits);
}

TEST_F(Elementwise, BitCastMovesBetweenTheTwoHalfFormats) {
  // 0x3c00 is 1 as a float16, and 2^-7 as a bfloat16.
  EXPECT_EQ(FloatsOf(MakeNode("BitCast", {Floats({1}, DType::kFloat16)}, To(DType::kBfloat16))),
            Doubles{0x1p-7});
  EXPECT_EQ(IntsOf(MakeNode("BitCast", {Floats({-2}, DType::kBfloat16)}, To(DType::kInt16))),
            Integers{-0x4000});
}

}  // namespace
}  // namespace ferrite::ops
