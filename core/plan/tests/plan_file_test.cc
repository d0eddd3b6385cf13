#include "core/plan/plan_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "core/base/checksum.h"
#include "core/base/mapped_file.h"
#include "core/plan/header.h"
#include "core/plan/verify_model.h"
#include "core/tensor/strings.h"
#include "core/tensor/weight.h"

namespace ferrite::plan {
namespace {

using ::testing::HasSubstr;
using GraphPointer = std::shared_ptr<const Graph>;

constexpr int64_t kSide = 32;

// Element [i, j] is 100 i + j, and only a transposed copy of it is kept.
Tensor PackedWeight() {
  std::vector<int64_t> plain, transposed;
  for (int64_t k = 0; k < kSide * kSide; ++k) {
    plain.push_back(k / kSide * 100 + k % kSide);
    transposed.push_back(k % kSide * 100 + k / kSide);
  }
  const Tensor weight = AsWeight(Tensor::FromInts(DType::kFloat32, {kSide, kSide}, plain));
  weight.storage()->weight->Add(
      {TensorView::Of(weight),
       "test",
       {{{0, 1, 1}, {1, 1, kSide}}},
       Tensor::FromInts(DType::kFloat32, {kSide, kSide}, transposed).storage()});
  return weight;
}

GraphPointer Branch() {
  Graph branch;
  branch.inputs = {branch.AddValue({"captured"})};
  branch.outputs = {AppendNode(branch, "Neg", branch.inputs, {}, "")};
  return std::make_shared<const Graph>(std::move(branch));
}

class PlanFile : public testing::Test {
 protected:
  PlanFile() {
    graph_.inputs = {graph_.AddValue({"x"}), graph_.AddValue({"flag"})};
    const ValueId product = AppendNode(
        graph_, "MatMul", {graph_.inputs[0], graph_.AddConstant(PackedWeight(), "w")}, {}, "");
    const Attributes branches = {
        {"then_branch", Branch()}, {"else_branch", Branch()}, {"captures", int64_t{1}}};
    graph_.outputs = {AppendNode(graph_, "If", {graph_.inputs[1], product}, branches, ""),
                      graph_.AddConstant(StringTensor({2}, {"a", "b"}), "labels")};
  }

  Plan Made() const {
    const Model model = {std::make_shared<const Graph>(graph_),
                         {{"x", DType::kFloat32}, {"flag", DType::kBool}},
                         {{"y"}, {"labels"}}};
    return {model, Tables::Of(model)};
  }

  std::string Refusal() const {
    const Plan plan = Made();
    return std::string(VerifyModel(plan.model, plan.tables.graphs).message());
  }

  std::vector<std::byte> Written() const {
    const std::string path =
        testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
    EXPECT_EQ(WritePlan(Made(), path), OkStatus());
    const MappedFile file = MappedFile::Open(path).value();
    std::filesystem::remove(path);
    return {file.bytes().begin(), file.bytes().end()};
  }

  static StatusOr<Plan> Read(const std::vector<std::byte>& bytes) {
    const std::shared_ptr<Storage> aligned = AllocateHost(bytes.size()).value();
    std::memcpy(aligned->data, bytes.data(), bytes.size());
    return ReadPlan({static_cast<const std::byte*>(aligned->data), bytes.size()}, aligned, false);
  }

  Graph graph_;
};

TEST_F(PlanFile, AGraphComesBackAndItsPackedWeightIsUnpackedOnDemand) {
  const Plan plan = Read(Written()).value();
  const Graph& graph = *plan.model.graph;
  EXPECT_EQ(ToText(graph), ToText(graph_));
  const Tensor& weight = graph[graph.nodes[0].inputs[1]].constant;
  EXPECT_FALSE(weight.storage()->weight->has_plain());
  EXPECT_EQ(weight.ToInts()[3 * kSide + 7], 307);
  weight.storage()->weight->Settle();
  EXPECT_FALSE(weight.storage()->weight->has_plain());
  EXPECT_THAT(StringsOf(graph[graph.outputs[1]].constant), testing::ElementsAre("a", "b"));
}

TEST_F(PlanFile, AGraphThatImportCouldNotHaveMadeIsRefused) {
  EXPECT_EQ(Refusal(), "");
  const Graph valid = graph_;
  const auto refusal_after = [&](const std::function<void(Node&, Node&)>& change) {
    graph_ = valid;
    change(graph_.nodes[0], graph_.nodes[1]);
    return Refusal();
  };
  EXPECT_THAT(refusal_after([](Node& a, Node& b) { std::swap(a, b); }), HasSubstr("too early"));
  EXPECT_THAT(refusal_after([](Node& a, Node& b) { b.outputs = a.outputs; }), HasSubstr("again"));
  EXPECT_THAT(refusal_after([](Node& a, Node&) { a.inputs.pop_back(); }), HasSubstr("not those"));
  EXPECT_THAT(refusal_after([](Node& a, Node&) { a.op = "ferrite.Sizes"; }),
              HasSubstr("unsupported"));
  EXPECT_THAT(refusal_after([](Node& a, Node&) { a.attributes.Set("to", int64_t{99}); }),
              HasSubstr("unsupported type"));
  EXPECT_THAT(refusal_after([](Node&, Node& b) { b.attributes.Erase("else_branch"); }),
              HasSubstr("lacks the graph"));
  EXPECT_THAT(refusal_after([](Node&, Node& b) { b.attributes.Set("captures", int64_t{-1}); }),
              HasSubstr("cannot capture"));
  // The definition would take the captured value for an operand that has been checked.
  const auto capture_in_product = [](Node& a, Node& b) {
    a.attributes = b.attributes;
    a.inputs.push_back(a.inputs.front());
  };
  EXPECT_THAT(refusal_after(capture_in_product), HasSubstr("cannot hold the graph"));
}

TEST_F(PlanFile, GraphsThatShareTheirBranchesAreRefused) {
  GraphPointer inner = Branch();
  for (int level = 0; level < 30; ++level) {
    Graph outer;
    outer.inputs = {outer.AddValue({})};
    const Attributes branches = {
        {"then_branch", inner}, {"else_branch", inner}, {"captures", int64_t{1}}};
    outer.outputs = {AppendNode(outer, "If", {outer.inputs[0], outer.inputs[0]}, branches, "")};
    inner = std::make_shared<const Graph>(std::move(outer));
  }
  graph_.nodes[1].attributes.Set("then_branch", inner);
  EXPECT_THAT(std::string(Read(Written()).status().message()), HasSubstr("held twice"));
}

TEST_F(PlanFile, ALongTextMayBeUsedOften) {
  const std::vector<std::string> texts(1000, std::string(1000, 't'));
  graph_.nodes[0].attributes.Set("notes", texts);
  const Plan plan = Read(Written()).value();
  EXPECT_EQ(plan.model.graph->nodes[0].attributes.Strings("notes"), texts);
}

TEST_F(PlanFile, ChangedMetadataWithARightChecksumIsRefusedOrSafeToRead) {
  const std::vector<std::byte> whole = Written();
  Header header;
  std::memcpy(&header, whole.data(), sizeof(header));
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kTries = 4000;
  for (int k = 0; k < kTries; ++k) {
    std::vector<std::byte> bytes = whole;
    const std::span metadata = std::span(bytes).subspan(sizeof(header), header.metadata_bytes);
    metadata[random() % metadata.size()] ^= static_cast<std::byte>(1 << random() % 8);
    header.metadata_checksum = Checksum(metadata);
    std::memcpy(bytes.data(), &header, sizeof(header));
    const StatusOr<Plan> plan = Read(bytes);
    refused += plan.ok() ? 0 : 1;
    if (!plan.ok()) continue;
    for (const ValueInfo& value : plan->model.graph->values) {
      if (value.is_constant()) {
        EXPECT_TRUE(value.constant.Clone().ok());
      }
    }
  }
  EXPECT_GT(refused, kTries / 2);
}

}  // namespace
}  // namespace ferrite::plan
