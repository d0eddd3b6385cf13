#include "core/schedule/schedule.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "api/abi/steps_generated.h"
#include "core/ops/registry.h"
#include "core/plan/write_steps.h"

namespace ferrite::schedule {
namespace {

using ::testing::ElementsAre;
using Ints = std::vector<int64_t>;

// Stands in for a provider with channels-last convolutions and row-major products.
plugin::Claim ClaimFor(const Node& node) {
  plugin::Claim claim;
  if (node.op != "Conv" && node.op != "MatMul") return claim;
  claim.answer = plugin::Claim::Answer::kNative;
  claim.takes_epilogue = true;
  ferrite_layout_request activation{FERRITE_LAYOUT_ORDERED, 0, {0, 2, 3, 1}};
  if (node.op == "MatMul") activation = {FERRITE_LAYOUT_ROW_MAJOR};
  claim.inputs = {activation, {FERRITE_LAYOUT_STRIDED}};
  claim.outputs = {activation};
  return claim;
}

class ScheduleTest : public ::testing::Test {
 protected:
  ValueId Input(Shape shape) {
    return graph_.inputs.emplace_back(graph_.AddValue({"", {DType::kFloat32, std::move(shape)}}));
  }

  ValueId Constant(const Ints& values) {
    return graph_.AddConstant(Tensor::FromInts(DType::kInt64, {std::ssize(values)}, values));
  }

  ValueId Add(std::string op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const ValueId output = graph_.AddValue({});
    graph_.nodes.push_back({std::move(op), std::move(inputs), {output}, std::move(attributes)});
    graph_[output].type = ops::InferTypes(graph_, graph_.nodes.back(), shapes_).value().front();
    return output;
  }

  ValueId PointwiseConv(ValueId x, int64_t channels) {
    return Add("Conv", {x, Input({channels, graph_[x].type.shape[1], 1, 1})},
               {{"kernel_shape", Ints{1, 1}},
                {"strides", Ints{1, 1}},
                {"dilations", Ints{1, 1}},
                {"pads", Ints{0, 0, 0, 0}},
                {"group", int64_t{1}}});
  }

  // Returns the names of the steps.
  std::vector<std::string> Steps(std::vector<ValueId> outputs, size_t max_bindings = 0) {
    graph_.outputs = std::move(outputs);
    const partition::Candidate only = {"test", ClaimFor};
    const auto parts =
        partition::GroupNodes(graph_, partition::PlaceNodes(graph_, {&only, 1}).value());
    region_ = Schedule(graph_, parts.front(), shapes_, max_bindings).value();
    std::vector<std::string> names;
    for (const plan::Step& step : region_.steps) names.push_back(step.name);
    return names;
  }

  const Shape& Grid(size_t step) { return std::get<plan::Launch>(region_.steps[step].work).grid; }

  ShapeContext shapes_;
  Dim rows_ = shapes_.NewSymbol("rows", 40, 2);
  Graph graph_;
  plan::Region region_;
};

TEST_F(ScheduleTest, AChainOfElementWiseNodesIsOneKernelOverOneAxis) {
  const ValueId x = Input({rows_, 5, 7});
  EXPECT_THAT(Steps({Add("Mul", {x, Add("Sigmoid", {Add("Neg", {x})})})}),
              ElementsAre("Neg+Sigmoid+Mul"));
  EXPECT_THAT(Grid(0), ElementsAre(rows_ * 35));
}

TEST_F(ScheduleTest, WorkThatABroadcastWouldRepeatIsStored) {
  const ValueId scale = Add("Exp", {Input({64})});
  EXPECT_THAT(Steps({Add("Mul", {Input({rows_, 64}), scale})}), ElementsAre("Exp", "Mul"));
}

TEST_F(ScheduleTest, ASpelledOutNormalisationIsOneKernelOverTheRows) {
  const ValueId x = Input({3, rows_, 64});
  const ValueId centred = Add("Sub", {x, Add("ReduceMean", {x, Constant({-1})})});
  const ValueId variance = Add("ReduceMean", {Add("Mul", {centred, centred}), Constant({-1})});
  EXPECT_EQ(Steps({Add("Div", {centred, Add("Sqrt", {variance})})}).size(), 1);
  EXPECT_THAT(Grid(0), ElementsAre(rows_ * 3));
}

TEST_F(ScheduleTest, ChannelsStayLastBetweenConvolutions) {
  const ValueId first = Add("Relu", {PointwiseConv(Input({1, 8, rows_, 9}), 16)});
  const ValueId second = Add("Add", {PointwiseConv(first, 16), first});
  EXPECT_THAT(Steps({Add("Transpose", {second}, {{"perm", Ints{0, 2, 3, 1}}})}),
              ElementsAre("Copy", "Conv+Relu", "Conv+Add"));
}

TEST_F(ScheduleTest, AnEpilogueReachesThroughViewsThatKeepTheOrderOfMemory) {
  const ValueId picture = PointwiseConv(Input({1, 1, rows_, 9}), 16);
  const ValueId tokens = Add("Transpose", {picture}, {{"perm", Ints{0, 2, 3, 1}}});
  const ValueId mixed = Add("MatMul", {tokens, Input({16, 16})});
  const ValueId back = Add("Transpose", {mixed}, {{"perm", Ints{0, 3, 1, 2}}});
  EXPECT_THAT(Steps({PointwiseConv(Add("Add", {back, picture}), 1)}),
              ElementsAre("Conv", "MatMul+Add", "Conv"));
}

TEST_F(ScheduleTest, ProducersWriteStraightIntoAConcat) {
  const ValueId x = Input({rows_, 8});
  const ValueId product = Add("MatMul", {x, Input({8, 24})});
  EXPECT_THAT(Steps({Add("Concat", {Add("Exp", {x}), product}, {{"axis", int64_t{1}}})}),
              ElementsAre("Exp+Concat", "MatMul+Concat"));
  EXPECT_THAT(region_.arena.blocks, ::testing::IsEmpty());
}

TEST_F(ScheduleTest, NoKernelPassesTheLimitOnBindings) {
  ValueId sum = Input({rows_});
  for (int k = 0; k < 20; ++k) sum = Add("Add", {sum, Input({rows_})});
  EXPECT_GT(Steps({sum}, 4).size(), 1);
  for (const kernel::Kernel& kernel : region_.kernels) EXPECT_LE(kernel.buffers.size(), 4);
}

TEST_F(ScheduleTest, ANativeOperandIsAlignedAsItsOffsetAndStridesAllow) {
  const auto alignment = [&](const Dim& columns, int64_t first_column) {
    graph_ = {};
    const ValueId x = Input({1, 8, 3, rows_});
    const ValueId wide = Input({8, 8, 1, columns});
    const ValueId w =
        Add("Slice", {wide, Constant({first_column}), Constant({first_column + 1}), Constant({3})});
    const Ints ones{1, 1};
    Steps({Add("Conv", {x, w},
               {{"kernel_shape", ones},
                {"strides", ones},
                {"dilations", ones},
                {"pads", Ints{0, 0, 0, 0}},
                {"group", int64_t{1}}})});
    const auto written = plan::WriteRegion(region_, 2, shapes_.samples());
    for (const abi::Step* step : *abi::GetProgram(written->program.data())->steps()) {
      if (step->work_as_Native())
        return step->work_as_Native()->node()->inputs()->Get(1)->alignment();
    }
    return 0;
  };
  EXPECT_EQ(alignment(rows_ * 8, 0), 8);
  EXPECT_EQ(alignment(rows_ * 8, 4), 4);
  EXPECT_EQ(alignment(rows_ * 8 + 2, 4), 2);
  EXPECT_EQ(alignment(8, 3), 1);
}

TEST_F(ScheduleTest, LiveTemporariesNeverOverlapAtAnySize) {
  const Dim other = shapes_.NewSymbol("other", 3, 2);
  const ValueId tall = Add("MatMul", {Input({rows_, 8}), Input({8, 8})});
  const ValueId wide = Add("MatMul", {Input({8, 8}), Input({8, other})});
  const ValueId both = Add("MatMul", {tall, wide});
  const ValueId next = Add("MatMul", {both, Input({other, 8})});
  Steps({Add("MatMul", {Add("MatMul", {next, wide}), Input({other, 8})})});

  for (std::vector<int64_t> symbols : {Ints{40, 3}, Ints{2, 5000}, Ints{5000, 2}, Ints{99, 99}}) {
    const int64_t arena_bytes = region_.arena.Place(symbols);
    struct Span {
      int64_t begin, end;
      size_t first_step, last_step;
    };
    std::map<plan::AllocationId, Span> spans;
    for (size_t step = 0; step < region_.steps.size(); ++step) {
      plan::ForEachAllocation(region_.steps[step], [&](plan::AllocationId id) {
        const plan::Allocation& memory = region_.allocations[id.index()];
        if (memory.kind != plan::Allocation::Kind::kTemporary) return;
        const int64_t begin = memory.offset.Evaluate(symbols);
        spans.try_emplace(id, Span{begin, begin + memory.bytes.Evaluate(symbols), step})
            .first->second.last_step = step;
      });
    }
    ASSERT_EQ(spans.size(), 5);
    int64_t unshared_bytes = 0;
    for (const auto& [a_id, a] : spans) {
      EXPECT_LE(a.end, arena_bytes);
      unshared_bytes += a.end - a.begin;
      for (const auto& [b_id, b] : spans) {
        if (a_id == b_id || a.last_step < b.first_step || b.last_step < a.first_step) continue;
        EXPECT_TRUE(a.end <= b.begin || b.end <= a.begin);
      }
    }
    if (symbols.front() == 5000) {
      EXPECT_LT(arena_bytes, unshared_bytes);
    }
  }
}

}  // namespace
}  // namespace ferrite::schedule
