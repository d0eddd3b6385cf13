#include <algorithm>
#include <limits>
#include <numeric>

#include "core/ops/registry.h"
#include "core/ops/tests/node_fixture.h"

namespace ferrite::ops {
namespace {

using testing::HasSubstr;
using Integers = std::vector<int64_t>;
using Movement = NodeTest;

constexpr int64_t kLast = std::numeric_limits<int64_t>::max();
constexpr int64_t kFirst = std::numeric_limits<int64_t>::min();

Attributes Axis(int64_t axis) { return {{"axis", axis}}; }
Attributes Text(const char* name, const char* value) { return {{name, std::string(value)}}; }

// Finds whether a node's output is one read of input 0, and where.
class Probe final : public Body {
 public:
  Probe(const LoweredNode& lowered, LocalId output)
      : Body(lowered.tensors[output.index()].shape), lowered_(lowered) {
    std::vector<Expr> at;
    for (int axis = 0; axis < lowered.tensors[output.index()].rank(); ++axis) {
      at.push_back(GridIndex(axis));
    }
    const Expr result = Read(output, at);
    if (reads_ != 1 || !result.SameAs(element_)) position_.clear();
  }

  // Empty unless the node is a view.
  const std::vector<std::optional<Dim>>& position() const { return position_; }

  Expr Read(LocalId tensor, std::span<const Expr> at) override {
    for (const LoweredNode::Stage& stage : lowered_.stages) {
      const auto& definition = std::get<LoweredNode::Definition>(stage);
      if (definition.tensor == tensor) return definition.element({*this, {at.begin(), at.end()}});
    }
    ++reads_;
    for (const Expr& index : at) position_.push_back(index.AsDim());
    element_ = Unknown(kernel::ComputeType(lowered_.tensors[tensor.index()].dtype));
    return element_;
  }
  void Write(LocalId, std::span<const Expr>, const Expr&) override {}
  void Fail(const std::string&, const Expr&, const Dim&) override {}

 private:
  const LoweredNode& lowered_;
  int reads_ = 0;
  Expr element_;
  std::vector<std::optional<Dim>> position_;
};

std::vector<std::optional<Dim>> ViewPosition(const StatusOr<LoweredNode>& lowered) {
  return Probe(lowered.value(), lowered->outputs[0]).position();
}

TEST(Registry, NamesEachOperatorOnce) {
  const std::vector<std::string_view> names = OperatorNames();
  EXPECT_EQ(std::ranges::adjacent_find(names), names.end());
  for (std::string_view name : names) EXPECT_EQ(FindOperator(name)->name, name);
  EXPECT_EQ(FindOperator("Loop"), nullptr);
}

TEST_F(Movement, ViewsOfNarrowIntegersAreStillPlainReads) {
  const ValueId x = Unknown({2, 3}, DType::kInt8);
  EXPECT_THAT(ViewPosition(Lower(MakeNode("Transpose", {x}))),
              testing::ElementsAre(Dim::Counter(1, 2), Dim::Counter(0, 3)));
  EXPECT_TRUE(ViewPosition(Lower(MakeNode("Neg", {x}))).empty());
}

TEST_F(Movement, GatherOfEvenlySpacedIndicesIsAView) {
  const Dim length = Symbol(9);
  const ValueId x = Unknown({length});
  EXPECT_THAT(ViewPosition(Lower(MakeNode("Gather", {x, Ints({}, {-1})}))),
              testing::ElementsAre(length - 1));
  EXPECT_THAT(ViewPosition(Lower(MakeNode("Gather", {x, Ints({1, 3, 5})}))),
              testing::ElementsAre(2 * Dim::Counter(0, 3) + 1));
  EXPECT_TRUE(ViewPosition(Lower(MakeNode("Gather", {x, Ints({-1, 0, 1})}))).empty());
}

TEST_F(Movement, ReshapeKeepsSizesSymbolic) {
  const Dim batch = Symbol(2);
  const Dim length = Symbol(7);
  const ValueId x = Unknown({batch, length, 768});
  EXPECT_EQ(ShapeOf(MakeNode("Reshape", {x, Sizes({batch, -1, 12, 64})})),
            (Shape{batch, length, 12, 64}));
  EXPECT_EQ(ShapeOf(MakeNode("Reshape", {x, Ints({0, -1})})), (Shape{batch, length * 768}));
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(Movement, ReshapeKeepsRowMajorOrder) {
  Integers values(12);
  std::iota(values.begin(), values.end(), 0);
  const std::vector<Integers> shapes = {{12},      {3, 4},       {4, 3},    {1, 2, 1, 6},
                                        {2, 2, 3}, {6, 2, 1, 1}, {1, 12, 1}};
  for (const Integers& from : shapes) {
    for (const Integers& to : shapes) {
      EXPECT_EQ(IntsOf(MakeNode("Reshape", {Ints(from, values), Ints(to)})), values);
    }
  }
}

TEST_F(Movement, AnUnknownShapeIsAskedFor) {
  const Node node = MakeNode("Reshape", {Unknown({6}), Unknown({2}, DType::kInt64)});
  Lowering lowering(graph_, node, shapes_);
  EXPECT_FALSE(FindOperator("Reshape")->lower(lowering).ok());
  EXPECT_EQ(lowering.needed_input(), 1);
}

TEST_F(Movement, SlicingToEitherEndNeedsNoGuard) {
  const Dim length = Symbol(7);
  const ValueId x = Unknown({length});
  EXPECT_EQ(ShapeOf(MakeNode("Slice", {x, Ints({1}), Ints({kLast})})), Shape{length - 1});
  EXPECT_EQ(ShapeOf(MakeNode("Slice", {x, Ints({-1}), Ints({kFirst}), Ints({0}), Ints({-1})})),
            Shape{length});
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(Movement, SlicingATableBySizeGuardsThatItFits) {
  const Dim length = Symbol(7);
  EXPECT_EQ(ShapeOf(MakeNode("Slice", {Unknown({512}), Ints({0}), Sizes({length})})),
            Shape{length});
  ASSERT_EQ(shapes_.guards().size(), 1u);
  EXPECT_TRUE(shapes_.guards()[0].Holds(Integers{512}));
  EXPECT_FALSE(shapes_.guards()[0].Holds(Integers{513}));
}

TEST_F(Movement, SliceSurvivesExtremeStepsAndEmptyAxes) {
  const auto slice = [&](const Integers& x, int64_t start, int64_t end, int64_t step) {
    return IntsOf(
        MakeNode("Slice", {Ints(x), Ints({start}), Ints({end}), Ints({0}), Ints({step})}));
  };
  EXPECT_EQ(slice({5, 6, 7}, kFirst, kLast, kLast), Integers{5});
  EXPECT_EQ(slice({5, 6, 7}, kLast, kFirst, kFirst), Integers{7});
  EXPECT_EQ(slice({5, 6, 7}, 2, 1, 1), Integers{});
  EXPECT_EQ(slice({}, -1, kFirst, -1), Integers{});
}

TEST_F(Movement, OtherSizesStaySymbolic) {
  const Dim n = Symbol(4);
  const ValueId x = Unknown({n, 2});
  EXPECT_EQ(ShapeOf(MakeNode("Concat", {x, Unknown({1, 2}), x}, Axis(0))), (Shape{2 * n + 1, 2}));
  EXPECT_EQ(ShapeOf(MakeNode("Tile", {x, Sizes({3, n})})), (Shape{3 * n, 2 * n}));
  EXPECT_EQ(ShapeOf(MakeNode("Pad", {x, Sizes({n, 0, 1, -1})})), (Shape{2 * n + 1, 1}));
  EXPECT_EQ(ShapeOf(MakeNode("Expand", {x, Sizes({n, 1, 1})})), (Shape{n, n, 2}));
  EXPECT_EQ(ShapeOf(MakeNode("Split", {x, Sizes({n - 1, 1})}, {}, 2)), (Shape{n - 1, 2}));
  EXPECT_EQ(ShapeOf(MakeNode("Range", {Sizes({n}), Sizes({3 * n}), Ints({2})})), Shape{n});
  EXPECT_TRUE(shapes_.guards().empty());
}

TEST_F(Movement, PadsMayExceedTheAxis) {
  const auto pad = [&](const Integers& x, const char* mode) {
    return IntsOf(MakeNode("Pad", {Ints(x), Ints({5, 3})}, Text("mode", mode)));
  };
  // As numpy.pad gives.
  EXPECT_EQ(pad({1, 2, 3}, "reflect"), (Integers{2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2}));
  EXPECT_EQ(pad({1, 2, 3}, "wrap"), (Integers{2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3}));
  EXPECT_EQ(pad({4}, "reflect"), Integers(9, 4));
  EXPECT_EQ(pad({}, "constant"), Integers(8, 0));
}

TEST_F(Movement, BadShapesAreNamed) {
  const ValueId x = Unknown({Symbol(2), 3});
  EXPECT_EQ(ErrorOf(MakeNode("Reshape", {x, Ints({4, -1})})), "cannot reshape [2,3] to [4,-1]");
  EXPECT_THAT(ErrorOf(MakeNode("Reshape", {x, Ints({-1, -1})})), HasSubstr("only one size"));
  EXPECT_EQ(ErrorOf(MakeNode("Concat", {x, Unknown({2, 4})}, Axis(0))),
            "cannot join shapes [2,3] and [2,4] along axis 0");
  EXPECT_EQ(ErrorOf(MakeNode("Unsqueeze", {x, Ints({1, -3})})), "axis 1 is listed twice");
  EXPECT_EQ(ErrorOf(MakeNode("Flatten", {x}, Axis(3))), "axis 3 is outside a tensor of rank 2");
  EXPECT_THAT(ErrorOf(MakeNode("Squeeze", {x, Ints({1})})), HasSubstr("axis 1 of shape [2,3]"));
  EXPECT_THAT(ErrorOf(MakeNode("Split", {x, Ints({1, 2})}, {}, 2)), HasSubstr("sizes [1,2]"));
  EXPECT_THAT(ErrorOf(MakeNode("Expand", {x, Ints({-2, 3})})), HasSubstr("negative"));
  EXPECT_THAT(ErrorOf(MakeNode("Pad", {x, Ints({0, -2, 0, -2})})), HasSubstr("too few elements"));
  EXPECT_THAT(ErrorOf(MakeNode("Transpose", {x}, {{"perm", Integers{0}}})),
              HasSubstr("not a permutation"));
}

TEST_F(Movement, BadIndicesAreNamed) {
  const ValueId x = Ints({5, 6, 7});
  EXPECT_EQ(ErrorOf(MakeNode("Gather", {x, Ints({3})})), "index 3 is outside axis 0 of size 3");
  EXPECT_EQ(ErrorOf(MakeNode("GatherElements", {x, Ints({0, -4}, DType::kInt32)})),
            "index -4 is outside axis 0 of size 3");
  EXPECT_EQ(ErrorOf(MakeNode("GatherND", {x, Ints({int64_t{1} << 32})})),
            "index 4294967296 is outside axis 0 of size 3");
  EXPECT_EQ(ErrorOf(MakeNode("ScatterND", {x, Ints({1, 1}, {9}), Ints({1})})),
            "index 9 is outside axis 0 of size 3");
  EXPECT_EQ(ErrorOf(MakeNode("Gather", {Ints({}), Ints({0})})),
            "index 0 is outside axis 0 of size 0");
}

TEST_F(Movement, ScatterAppliesRepeatedIndicesInOrder) {
  const std::vector<ValueId> inputs = {Ints({100, -3}, DType::kInt8), Ints({0, -2, 1}),
                                       Ints({120, 125, -4}, DType::kInt8)};
  EXPECT_EQ(IntsOf(MakeNode("ScatterElements", inputs)), (Integers{125, -4}));
  EXPECT_EQ(IntsOf(MakeNode("ScatterElements", inputs, Text("reduction", "mean"))),
            (Integers{115, -4}));
}

}  // namespace
}  // namespace ferrite::ops
