#include "core/partition/partition.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ferrite::partition {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Candidate Taking(const std::string& op) {
  return {"only_" + op, [op](const Node& node) {
            if (node.op == op) return plugin::Claim{};
            return plugin::Claim{plugin::Claim::Answer::kNo, "not " + op};
          }};
}

StatusOr<std::vector<Partition>> PartitionGraph(const Graph& graph,
                                                const std::vector<Candidate>& candidates) {
  FERRITE_ASSIGN(std::vector<Placement> placements, PlaceNodes(graph, candidates));
  return GroupNodes(graph, std::move(placements));
}

class PartitionTest : public ::testing::Test {
 protected:
  ValueId Add(std::string op, std::vector<ValueId> inputs) {
    const ValueId output = graph_.AddValue({});
    graph_.nodes.push_back({op, std::move(inputs), {output}, {}, "the " + op, op});
    return output;
  }

  Graph graph_;
  ValueId x_ = graph_.inputs.emplace_back(graph_.AddValue({}));
};

TEST_F(PartitionTest, ADeviceIsVisitedAgainOnlyWhenADependencyDemandsIt) {
  const ValueId a = Add("A", {x_});
  const ValueId b = Add("B", {a});
  const ValueId independent = Add("A", {a});
  const ValueId last = Add("A", {b, independent});
  graph_.outputs = {last};

  const auto parts = PartitionGraph(graph_, {Taking("A"), Taking("B")}).value();
  ASSERT_EQ(parts.size(), 3);
  EXPECT_THAT(parts[0].inputs, ElementsAre(x_));
  EXPECT_THAT(parts[0].outputs, ElementsAre(a, independent));
  EXPECT_EQ(parts[1].device, 1);
  EXPECT_THAT(parts[1].nodes[0].claim.reason, HasSubstr("only_A refused: not A"));
  EXPECT_THAT(parts[2].inputs, ElementsAre(b, independent));
  EXPECT_THAT(parts[2].outputs, ElementsAre(last));
}

TEST_F(PartitionTest, AnExcludedOperatorGoesToTheNextDevice) {
  graph_.outputs = {Add("A", {x_})};
  Candidate first = Taking("A");
  first.wishes.excluded = {"A"};
  const auto parts = PartitionGraph(graph_, {first, Taking("A")}).value();
  EXPECT_EQ(parts[0].device, 1);
  EXPECT_THAT(parts[0].nodes[0].claim.reason, HasSubstr("an option excludes it from only_A"));
}

TEST_F(PartitionTest, ANodeThatNobodyTakesIsNamedWithEveryRefusal) {
  graph_.outputs = {Add("C", {x_})};
  const std::string message(PartitionGraph(graph_, {Taking("A"), Taking("B")}).status().message());
  EXPECT_THAT(message, HasSubstr("the C"));
  EXPECT_THAT(message, HasSubstr("only_A refused: not A; only_B refused: not B"));
}

}  // namespace
}  // namespace ferrite::partition
