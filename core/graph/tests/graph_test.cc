#include "core/graph/graph.h"

#include <gmock/gmock.h>

#include "core/graph/model.h"
#include "core/graph/patch.h"
#include "core/graph/uses.h"

namespace ferrite {
namespace {

// x -> Neg -> a -> Mul(a, a) -> b -> Add(b, a) -> c
class SmallGraph : public testing::Test {
 protected:
  SmallGraph() {
    graph.inputs = {x};
    graph.nodes = {{"Neg", {x}, {a}}, {"Mul", {a, a}, {b}}, {"Add", {b, a}, {c}}};
    graph.outputs = {c};
  }

  Graph graph;
  ValueId x = graph.AddValue({"x"});
  ValueId a = graph.AddValue({"a"});
  ValueId b = graph.AddValue({"b"});
  ValueId c = graph.AddValue({"c"});
};

TEST_F(SmallGraph, UsesNameProducersAndConsumers) {
  const Uses uses(graph);
  EXPECT_FALSE(uses.producer(x).valid());
  EXPECT_EQ(uses.producer(b), NodeId(1));
  EXPECT_EQ(uses.consumers(a).size(), 3);
  EXPECT_FALSE(uses.sole_consumer(a).valid());
  EXPECT_EQ(uses.sole_consumer(b), NodeId(2));
  EXPECT_TRUE(uses.is_output(c));
  EXPECT_FALSE(uses.producer(ValueId()).valid());
}

TEST_F(SmallGraph, PatchRedirectsReadersThroughChainsOfReplacements) {
  const ValueId d = graph.AddValue({"d"});
  Patch patch;
  patch.Insert(NodeId(2), {"Abs", {a}, {d}});
  patch.Replace(c, b);
  patch.Replace(b, d);
  patch.Replace(a, x);
  std::move(patch).Apply(graph);
  RemoveUnused(graph);
  EXPECT_EQ(ToText(graph), "inputs x\nd = Abs(x)\noutputs d\n");
}

TEST_F(SmallGraph, RemoveUnusedLetsGoOfDeadConstants) {
  const ValueId weight = graph.AddConstant(Tensor::FromInts(DType::kInt64, {}, {{7}}));
  graph.nodes[2].inputs[1] = weight;
  RemoveUnused(graph);
  EXPECT_TRUE(graph[weight].is_constant());
  graph.outputs = {b};
  RemoveUnused(graph);
  EXPECT_FALSE(graph[weight].is_constant());
}

TEST(Attributes, TreatAValueOfAnotherTypeAsAbsent) {
  Attributes attributes = {{"axis", 1.5f}};
  EXPECT_EQ(attributes.Int("axis", -1), -1);
  attributes.Set("axis", int64_t{2});
  EXPECT_EQ(attributes.Int("axis", -1), 2);
  EXPECT_EQ(attributes.entries().size(), 1);
}

TEST(Describe, NamesNodesAndPortsAsTheModelDoes) {
  EXPECT_EQ(Describe(Node{"MatMul", {}, {}, {}, "/fc", "Gemm", 13}), "node '/fc' (Gemm, opset 13)");
  const std::vector<DeclaredDim> shape = {{-1, "batch"}, {3, ""}, {}};
  EXPECT_EQ(Describe(Port{"x", DType::kFloat32, shape}), "float32[batch,3,?]");
}

}  // namespace
}  // namespace ferrite
