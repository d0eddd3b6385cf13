#include "core/shape/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "core/shape/shape_context.h"

namespace ferrite {

void PrintTo(const Dim& dim, std::ostream* out) { *out << dim.ToString(); }

namespace {

constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();
constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();

Dim Size(int id, int64_t min = 2) { return Dim::Symbol(id, min, ShapeContext::kMaxSymbol); }

// Numbers, symbols, sums, products, and sizes that a convolution leaves.
std::vector<Dim> Extents(int id) {
  return {6, 32, Size(id), Size(id) + Size(9), Size(id) * 64, (Size(id) + 1) / 2, Size(id) / 4};
}

TEST(Dim, UnflatteningAFlattenedIndexGivesItsCounters) {
  for (const Dim& height : Extents(0)) {
    for (const Dim& width : Extents(1)) {
      SCOPED_TRACE(ToString(Shape{height, width}));
      const Dim n = Dim::Counter(0, Size(2));
      const Dim h = Dim::Counter(1, height);
      const Dim w = Dim::Counter(2, width);
      const Dim flat = (n * height + h) * width + w;
      EXPECT_EQ(flat / (height * width), n);
      EXPECT_EQ(flat / width, n * height + h);
      EXPECT_EQ(flat / width % height, h);
      EXPECT_EQ(flat % (height * width) / width, h);
      EXPECT_EQ(flat % width, w);
    }
  }
}

TEST(Dim, FlatteningAnUnflattenedIndexGivesItBack) {
  for (const Dim& height : Extents(0)) {
    for (const Dim& width : Extents(1)) {
      SCOPED_TRACE(ToString(Shape{height, width}));
      const Dim x = Dim::Counter(0, Size(2) * height * width);
      const Dim c = Size(3) + 1;
      const Dim n = x / (height * width);
      const Dim h = x / width % height;
      const Dim w = x % width;
      EXPECT_EQ(n * height * width * c + h * width * c + w * c, x * c);
      EXPECT_EQ(w * c + h * width * c + n * height * width * c, x * c);
      EXPECT_EQ(w + n * height * width + h * width, x);
      EXPECT_EQ(h * width + w, x % (height * width));
      EXPECT_EQ(x / width / height, n);
      EXPECT_EQ(x % (height * width) % width, w);
      EXPECT_EQ(n % Size(2), n);
    }
  }
}

TEST(Dim, DivisionSplitsAtACommonFactor) {
  const Dim h = Dim::Counter(0, 12);
  const Dim d = Dim::Counter(1, 32);
  EXPECT_EQ((h * 32 + d) / 64, h / 2);
  EXPECT_EQ((h * 32 + d) % 64, h % 2 * 32 + d);
  const Dim length = Size(0) + Size(1);
  const Dim s = Dim::Counter(2, length);
  EXPECT_EQ((h * length * 32 + s * 32 + d) / (length * 128), h / 4);
  EXPECT_EQ((h * length + s) / (length * 3), h / 3);
}

TEST(Dim, ReversedCountersDivideToo) {
  const Dim k = Dim::Counter(0, Size(1));
  const Dim j = Dim::Counter(1, Size(0));
  EXPECT_EQ((k * Size(0) + Size(0) - 1 - j) / Size(0), k);
}

TEST(Dim, TwoRoutesToOneSizeAreEqual) {
  const Dim s = Size(0);
  const auto strided = [](const Dim& size) { return (size + 2 - 3) / 2 + 1; };
  EXPECT_EQ(strided(s), (s + 6 - 7) / 2 + 1);
  EXPECT_EQ(strided(s), CeilDiv(s, 2));
  EXPECT_EQ(strided(strided(s)), CeilDiv(s, 4));
  EXPECT_EQ(strided(s * 2), s);
  EXPECT_EQ(s * (s + Size(1)) * 384 / ((s + Size(1)) * 32), s * 12);
}

TEST(Dim, MinAndMaxResolveWhenProvable) {
  const Dim a = Size(0);
  const Dim b = Size(1);
  EXPECT_EQ(Min(a, kInt64Max), a);
  EXPECT_EQ(Max(a + kInt64Min, 0), 0);
  EXPECT_EQ(Min(a, a + b), a);
  EXPECT_EQ(Max(a * b, b), a * b);
  EXPECT_EQ(Min(a / 2, a), a / 2);
  EXPECT_EQ(Min(Min(a, b), b), Min(b, a));
  EXPECT_EQ(Min(Dim::Counter(0, a * 2) / 2, a - 1), Dim::Counter(0, a * 2) / 2);
  EXPECT_FALSE(ProvablyAtMost(a, b));
  EXPECT_FALSE(ProvablyAtMost(Dim::Counter(0, a), a - 2));
}

TEST(Dim, ExtremeNumbersSaturate) {
  EXPECT_EQ(Dim(kInt64Max) + 1, kInt64Max);
  EXPECT_EQ(Dim(kInt64Min) * 2, kInt64Min);
  EXPECT_EQ(Dim(kInt64Min) / -1, kInt64Max);
  EXPECT_EQ(Dim(kInt64Min) % -1, 0);
  EXPECT_EQ(Dim(7) / 0, 0);
  EXPECT_EQ(CeilDiv(5, kInt64Max), 1);
  EXPECT_EQ((Size(0) * Size(0) * Size(0)).UpperBound(), kInt64Max);
}

TEST(Dim, CoefficientIsOnlyForLinearUses) {
  const Dim i = Dim::Counter(0, 100);
  EXPECT_EQ((i * Size(0) + i + 3).Coefficient(0), Size(0) + 1);
  EXPECT_EQ((i / 2).Coefficient(0), std::nullopt);
  EXPECT_EQ((i * i).Coefficient(0), std::nullopt);
  EXPECT_EQ((i * 2 - Size(0) + 1).ToString(), "-s0 + 2*i0 + 1");
}

// An expression, and what plain integer arithmetic makes of it.
struct Sampled {
  Dim dim;
  int64_t value;
};

int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

Sampled Combine(int operation, const Sampled& a, const Sampled& b) {
  switch (b.value == 0 ? operation % 4 : operation) {
    case 0:
    case 1:
      return {a.dim + b.dim, a.value + b.value};
    case 2:
      return {a.dim - b.dim, a.value - b.value};
    case 3:
    case 4:
      return {a.dim * b.dim, a.value * b.value};
    case 5:
    case 6:
      return {a.dim / b.dim, FloorDivide(a.value, b.value)};
    case 7:
    case 8:
      return {a.dim % b.dim, a.value - FloorDivide(a.value, b.value) * b.value};
    case 9:
      return {Min(a.dim, b.dim), std::min(a.value, b.value)};
    default:
      return {Max(a.dim, b.dim), std::max(a.value, b.value)};
  }
}

TEST(Dim, SimplifiesWithoutChangingAnyValue) {
  std::mt19937 random(1);
  const auto below = [&](size_t n) { return static_cast<int64_t>(random() % n); };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<int64_t> symbols = {2 + below(5), 1 + below(5)};
    std::vector<Sampled> pool = {{Size(0), symbols[0]}, {Size(1, 0), symbols[1]}};
    for (int64_t number : {int64_t{2}, 1 + below(8), below(9) - 4})
      pool.push_back({number, number});
    std::vector<int64_t> counters;
    for (int step = 0; step < 30; ++step) {
      const Sampled a = pool[pool.size() - 1 - below(step % 2 == 0 ? pool.size() : 2)];
      const Sampled b = pool[below(step % 3 == 0 ? pool.size() : 5)];
      if (step < 12 && !a.dim.HasCounters() && a.value > 0 && below(2) == 0) {
        counters.push_back(below(2) == 0 ? a.value - 1 : below(a.value));
        pool.push_back(
            {Dim::Counter(static_cast<int>(counters.size() - 1), a.dim), counters.back()});
        continue;
      }
      const int operation = static_cast<int>(below(11));
      const Sampled result = Combine(operation, a, b);
      const Dim bound = result.dim.SubstituteCounters([&](int id) { return Dim(counters[id]); });
      ASSERT_EQ(bound.Evaluate(symbols), result.value)
          << "operation " << operation << " on " << ToString(Shape{a.dim, b.dim, result.dim});
      ASSERT_LE(result.dim.LowerBound(), result.value) << result.dim.ToString();
      ASSERT_GE(result.dim.UpperBound(), result.value) << result.dim.ToString();
      if (std::abs(result.value) < 100000 && result.dim.Complexity() < 20) pool.push_back(result);
    }
  }
}

TEST(ShapeContext, GuardsOnlyWhatItCannotProve) {
  ShapeContext shapes;
  const Dim a = shapes.NewSymbol("a", 4, 2);
  const Dim b = shapes.NewSymbol("b", 4, 2);
  EXPECT_FALSE(shapes.Equal(a, 1));
  EXPECT_TRUE(shapes.Less(a, a + b));
  EXPECT_FALSE(shapes.Equal(a, a * b));
  EXPECT_TRUE(shapes.guards().empty());

  EXPECT_TRUE(shapes.Equal(a, b));
  EXPECT_TRUE(shapes.Equal(b, a));
  ASSERT_EQ(shapes.guards().size(), 1);
  EXPECT_TRUE(shapes.guards()[0].Holds({{9, 9}}));
  EXPECT_FALSE(shapes.guards()[0].Holds({{9, 8}}));

  EXPECT_FALSE(shapes.AtMost(a, 3));
  EXPECT_TRUE(shapes.guards()[1].Holds({{4, 4}}));
  EXPECT_FALSE(shapes.guards()[1].Holds({{3, 3}}));
}

}  // namespace
}  // namespace ferrite
