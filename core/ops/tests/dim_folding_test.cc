#include <limits>
#include <optional>

#include "core/ops/registry.h"
#include "core/ops/tests/node_fixture.h"

namespace ferrite::ops {
namespace {

using Dims = std::vector<Dim>;

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

class DimFolding : public NodeTest {
 protected:
  // The elements of the last output.
  std::optional<Dims> Fold(const Node& node) {
    const std::vector<TensorType> types = InferTypes(graph_, node, shapes_).value();
    const auto outputs = FoldDims(graph_, node, types, shapes_);
    return outputs ? std::optional(outputs->back()) : std::nullopt;
  }

  const Dim n_ = Symbol(6);
};

TEST_F(DimFolding, ReadsSizes) {
  const ValueId x = Unknown({n_, 3, 4});
  EXPECT_EQ(Fold(MakeNode("Shape", {x}, {{"end", int64_t{-1}}})), (Dims{n_, 3}));
  EXPECT_EQ(Fold(MakeNode("Size", {x})), Dims{12 * n_});
}

TEST_F(DimFolding, MovesSizesAboutWithoutGuards) {
  const ValueId x = Sizes({n_, 3, 2 * n_});
  EXPECT_EQ(Fold(MakeNode("Gather", {x, Ints({}, {-1})})), Dims{2 * n_});
  EXPECT_EQ(Fold(MakeNode("Gather", {x, Ints({2, -3, 1})})), (Dims{2 * n_, n_, 3}));
  EXPECT_EQ(Fold(MakeNode("Concat", {Ints({kHighest}), Ints({}), x}, {{"axis", int64_t{0}}})),
            (Dims{kHighest, n_, 3, 2 * n_}));
  EXPECT_EQ(Fold(MakeNode("Slice", {x, Ints({1}), Ints({kLowest}), Ints({0}), Ints({-1})})),
            (Dims{3, n_}));
  EXPECT_EQ(Fold(MakeNode("Split", {x, Ints({1, 2})}, {}, 2)), (Dims{3, 2 * n_}));
  EXPECT_EQ(Fold(MakeNode("Unsqueeze", {x, Ints({0})})), (Dims{n_, 3, 2 * n_}));
  EXPECT_EQ(Fold(MakeNode("Tile", {Sizes({n_, 1}), Ints({2})})), (Dims{n_, 1, n_, 1}));
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(DimFolding, DoesArithmeticWithoutGuards) {
  const ValueId x = Sizes({n_, 4 * n_});
  EXPECT_EQ(Fold(MakeNode("Sub", {x, Ints({1})})), (Dims{n_ - 1, 4 * n_ - 1}));
  EXPECT_EQ(Fold(MakeNode("Div", {x, Ints({2})})), (Dims{n_ / 2, 2 * n_}));
  EXPECT_EQ(Fold(MakeNode("Min", {x, Ints({kHighest})})), (Dims{n_, 4 * n_}));
  EXPECT_EQ(Fold(MakeNode("Equal", {x, Ints({-1})})), (Dims{0, 0}));
  EXPECT_EQ(Fold(MakeNode("ReduceProd", {x})), Dims{4 * n_ * n_});
  EXPECT_EQ(Fold(MakeNode("Range", {Sizes({n_}), Sizes({n_ + 2}), Ints({1})})), (Dims{n_, n_ + 1}));
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(DimFolding, AComparisonThatDependsOnASizeIsGuarded) {
  EXPECT_EQ(Fold(MakeNode("Greater", {Sizes({n_}), Ints({4})})), Dims{1});
  ASSERT_EQ(shapes_.guards().size(), 1u);
  EXPECT_TRUE(shapes_.guards()[0].Holds(std::vector<int64_t>{5}));
  EXPECT_FALSE(shapes_.guards()[0].Holds(std::vector<int64_t>{4}));
}

TEST_F(DimFolding, DivisionTruncates) {
  EXPECT_EQ(Fold(MakeNode("Div", {Ints({-7, 7, -7}), Ints({2, -2, -2})})), (Dims{-3, -3, 3}));
}

TEST_F(DimFolding, DeclinesWhatItCannotKnow) {
  EXPECT_EQ(Fold(MakeNode("Add", {Sizes({n_}), Unknown({1}, DType::kInt64)})), std::nullopt);
  EXPECT_EQ(Fold(MakeNode("Gather", {Sizes({n_}), Unknown({1}, DType::kInt64)})), std::nullopt);
  EXPECT_EQ(Fold(MakeNode("Gather", {Sizes({n_}), Ints({1})})), std::nullopt);
  EXPECT_EQ(Fold(MakeNode("Range", {Ints({0}), Sizes({n_}), Ints({1})})), std::nullopt);
  EXPECT_EQ(Fold(MakeNode("Cast", {Sizes({n_})}, {{"to", int64_t{1}}})), std::nullopt);
}

TEST_F(DimFolding, NeverDisagreesWithTheKernel) {
  const int64_t values[] = {0,        1,      -1, 3, -7, 100, -128, 1 << 29, int64_t{1} << 40,
                            kHighest, kLowest};
  int folded = 0;
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "Equal"}) {
    for (DType dtype :
         {DType::kInt8, DType::kUint8, DType::kInt32, DType::kInt64, DType::kUint64}) {
      for (int64_t a : values) {
        for (int64_t b : values) {
          const Node node = MakeNode(op, {Ints({a}, dtype), Ints({b}, dtype)});
          const std::optional<Dims> result = Fold(node);
          if (!result) continue;
          ++folded;
          ASSERT_EQ(*result, Dims{IntsOf(node)[0]})
              << op << " " << Name(dtype) << " " << a << " " << b;
        }
      }
    }
  }
  EXPECT_GT(folded, 1000);
}

}  // namespace
}  // namespace ferrite::ops
