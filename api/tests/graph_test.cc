#include <iterator>

#include "api/tests/support.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Names = std::vector<const char*>;
using Graph = std::shared_ptr<ferrite_graph>;

Graph NewGraph() {
  ferrite_graph* graph = nullptr;
  EXPECT_SUCCEEDS(ferrite_graph_create(21, &graph));
  return {graph, ferrite_graph_release};
}

Outcome AddNode(const Graph& graph, const char* op, const Names& inputs, const char* output,
                const std::vector<ferrite_attribute>& attributes = {}) {
  const ferrite_node node = {sizeof(node), op, inputs.data(),     inputs.size(),
                             &output,      1,  attributes.data(), attributes.size()};
  return ferrite_graph_add_node(graph.get(), &node);
}

class Builder : public testing::Test {
 protected:
  void SetUp() override {
    const int64_t shape[] = {-1, 2};
    EXPECT_SUCCEEDS(ferrite_graph_add_input(graph_.get(), "x", FERRITE_FLOAT32, 2, shape));
    EXPECT_SUCCEEDS(ferrite_graph_add_output(graph_.get(), "y"));
  }
  void TearDown() override { ferrite_session_release(session_); }

  Outcome Open() { return ferrite_session_open_graph(graph_.get(), nullptr, &session_); }

  Floats Run(Floats x) {
    const Value input = Borrow(x.data(), {std::ssize(x) / 2, 2});
    ferrite_value* const inputs[] = {input.get()};
    ferrite_value* output = nullptr;
    EXPECT_SUCCEEDS(
        ferrite_session_run(session_, nullptr, nullptr, inputs, 1, nullptr, &output, 1));
    return Elements(Own(output));
  }

  Graph graph_ = NewGraph();
  ferrite_session* session_ = nullptr;
};

TEST_F(Builder, NodesComeInAnyOrderAndConstantsAreCopied) {
  const float alpha = 0.5F;
  const int64_t yes = 1;
  AddNode(graph_, "LeakyRelu", {"product"}, "y", {{"alpha", FERRITE_ATTRIBUTE_FLOAT, &alpha}});
  AddNode(graph_, "Gemm", {"x", "w", ""}, "product", {{"transB", FERRITE_ATTRIBUTE_INT, &yes}});
  Floats w = {1, 2, -3, -4};
  EXPECT_SUCCEEDS(ferrite_graph_add_constant(graph_.get(), "w", Borrow(w.data(), {2, 2}).get()));
  w.assign(4, 0);
  ASSERT_EQ(Open().message, "");
  graph_.reset();
  EXPECT_THAT(Run({1, 1}), ElementsAre(3, -3.5));
  EXPECT_THAT(Run({1, 0, 0, 1}), ElementsAre(1, -1.5, 2, -2));
}

TEST_F(Builder, ABranchNamesTheValuesAroundItAndBringsItsDomain) {
  const Graph then = NewGraph(), otherwise = NewGraph();
  AddNode(then, "ai.ferrite.Eltwise", {"x"}, "a",
          {{"algorithm", FERRITE_ATTRIBUTE_STRING, "trunc"}});
  const int64_t perm[] = {1, 0};
  AddNode(otherwise, "Transpose", {"x"}, "b", {{"perm", FERRITE_ATTRIBUTE_INTS, perm, 2}});
  EXPECT_SUCCEEDS(ferrite_graph_add_output(then.get(), "a"));
  EXPECT_SUCCEEDS(ferrite_graph_add_output(otherwise.get(), "b"));
  float zero = 0;
  const Value tensor = Borrow(&zero, {});
  AddNode(graph_, "Constant", {}, "zero", {{"value", FERRITE_ATTRIBUTE_TENSOR, tensor.get()}});
  AddNode(graph_, "ReduceSum", {"x"}, "sum");
  AddNode(graph_, "Greater", {"sum", "zero"}, "positive");
  AddNode(graph_, "If", {"positive"}, "y",
          {{"then_branch", FERRITE_ATTRIBUTE_GRAPH, then.get()},
           {"else_branch", FERRITE_ATTRIBUTE_GRAPH, otherwise.get()}});
  ASSERT_EQ(Open().message, "");
  EXPECT_THAT(Run({1.5, 2.5, 3.5, -4.5}), ElementsAre(1, 2, 3, -4));
  EXPECT_THAT(Run({1, 2, 3, -9}), ElementsAre(1, 3, 2, -9));
}

TEST_F(Builder, AMistakeIsNamedAsItWouldBeInAFile) {
  const float value = 1;
  AddNode(graph_, "Relu", {"x"}, "y", {{"slope", FERRITE_ATTRIBUTE_FLOAT, &value}});
  EXPECT_THAT(Open().message, HasSubstr("(Relu, opset 21): unknown attribute 'slope'"));
  AddNode(graph_, "Rellu", {"x"}, "z");
  EXPECT_THAT(Open().message, HasSubstr("unsupported operator Rellu"));
}

TEST_F(Builder, ARefusedNodeLeavesTheGraphAsItWas) {
  EXPECT_EQ(AddNode(graph_, "Elu", {"x"}, "y", {{"alpha", 99, ""}}).message,
            "attribute 'alpha': 99 is not a kind of attribute");
  EXPECT_EQ(AddNode(graph_, "Neg", {nullptr}, "y").message, "'inputs' holds a null");
  AddNode(graph_, "Neg", {"x"}, "y");
  ASSERT_EQ(Open().message, "");
  EXPECT_THAT(Run({1, -2}), ElementsAre(-1, 2));
}

TEST_F(Builder, OneOperatorTakesEachNamedInputOnce) {
  const char* const inputs[] = {"x", "x"};
  const char* const output = "y";
  const int32_t dtypes[] = {FERRITE_FLOAT32, FERRITE_FLOAT32};
  const ferrite_node node = {sizeof(node), "Mul", inputs, 2, &output, 1};
  EXPECT_SUCCEEDS(ferrite_session_open_operator(21, &node, dtypes, nullptr, &session_));
  EXPECT_THAT(Run({3, -2}), ElementsAre(9, 4));
}

}  // namespace
