// Plans that the writer would never make, which are small but would take long to read.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "core/base/checksum.h"
#include "core/plan/header.h"
#include "core/plan/plan_file.h"
#include "core/plan/plan_generated.h"

namespace ferrite::plan {
namespace {

class ForgedPlan : public testing::Test {
 protected:
  template <typename T>
  using Tables = std::vector<flatbuffers::Offset<T>>;

  static constexpr size_t kSegmentBytes = 64;
  static constexpr size_t kMany = 1000;

  // Its one node is a custom operator, and so may have any attributes but graphs.
  void AddGraph(const Tables<stored::Attribute>& attributes,
                const Tables<stored::Value>& values = {}) {
    const Tables<stored::Node> nodes = {
        stored::CreateNodeDirect(out_, "ferrite.Custom", &no_ids_, &no_ids_, &attributes, "", "")};
    graphs_.push_back(stored::CreateGraphDirect(out_, &values, &nodes, &no_ids_, &no_ids_));
  }

  flatbuffers::Offset<stored::Attribute> Numbers(const std::string& name,
                                                 const std::vector<int64_t>& numbers) {
    return stored::CreateAttributeDirect(out_, name.c_str(), stored::AttributeKind::Ints, &numbers);
  }

  flatbuffers::Offset<stored::Attribute> HoldingLastGraph() {
    const std::vector<int64_t> number = {std::ssize(graphs_) - 1};
    return stored::CreateAttributeDirect(out_, "body", stored::AttributeKind::Graph, &number);
  }

  // Empty if the plan is accepted. Starts another.
  std::string Refusal() {
    const Tables<stored::Port> ports;
    const Tables<stored::Entry> entries;
    const Tables<stored::ExternalRange> ranges;
    out_.Finish(stored::CreatePlanDirect(out_, &storages_, &graphs_, &ports, &ports, &ports,
                                         &no_ids_, &entries, &ranges));
    const std::span metadata = std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
    Header header = {.metadata_bytes = metadata.size(), .metadata_checksum = Checksum(metadata)};
    header.file_bytes = header.segments_start() + kSegmentBytes;
    const std::shared_ptr<Storage> file = AllocateHost(header.file_bytes).value();
    auto* bytes = static_cast<std::byte*>(file->data);
    std::memset(bytes, 0, file->size);
    std::memcpy(bytes, &header, sizeof(header));
    std::memcpy(bytes + sizeof(header), metadata.data(), metadata.size());
    out_.Clear();
    storages_.clear();
    graphs_.clear();
    return std::string(ReadPlan({bytes, file->size}, file, false).status().message());
  }

  flatbuffers::FlatBufferBuilder out_;
  Tables<stored::Storage> storages_;
  Tables<stored::Graph> graphs_;
  const std::vector<int32_t> no_ids_{};
};

TEST_F(ForgedPlan, OnlyAShortStringMayBeUsedOften) {
  const auto refusal_for_name = [&](size_t length) {
    const auto name = out_.CreateString(std::string(length, 'n'));
    Tables<stored::Value> values;
    for (size_t k = 0; k < kMany; ++k) values.push_back(stored::CreateValue(out_, name));
    AddGraph({}, values);
    return Refusal();
  };
  EXPECT_EQ(refusal_for_name(64), "");
  EXPECT_THAT(refusal_for_name(10'000), testing::HasSubstr("repeats its strings or lists"));
}

TEST_F(ForgedPlan, AListMayNotBeUsedOften) {
  AddGraph(Tables<stored::Attribute>(100, Numbers("a", std::vector<int64_t>(kMany))));
  EXPECT_THAT(Refusal(), testing::HasSubstr("repeats its strings or lists"));

  const Tables<flatbuffers::String> texts(kMany, out_.CreateString(""));
  const auto listing = stored::CreateAttributeDirect(out_, "a", stored::AttributeKind::Strings,
                                                     nullptr, nullptr, &texts);
  AddGraph(Tables<stored::Attribute>(100, listing));
  EXPECT_THAT(Refusal(), testing::HasSubstr("malformed"));
}

TEST_F(ForgedPlan, WeightsMayNotShareBytes) {
  const auto refusal_for_weights = [&](int count) {
    const stored::Segment whole(0, kSegmentBytes, 0);
    for (int k = 0; k < count; ++k) {
      storages_.push_back(stored::CreateStorage(out_, kSegmentBytes, &whole));
    }
    AddGraph({});
    return Refusal();
  };
  EXPECT_EQ(refusal_for_weights(1), "");
  EXPECT_THAT(refusal_for_weights(2), testing::HasSubstr("overlap"));
}

TEST_F(ForgedPlan, ANodeMayNotHaveCountlessAttributes) {
  Tables<stored::Attribute> attributes;
  for (size_t k = 0; k < kMany; ++k) attributes.push_back(Numbers(std::to_string(k), {}));
  AddGraph(attributes);
  EXPECT_THAT(Refusal(), testing::HasSubstr("1000 attributes"));
}

// Destroying so long a chain would overflow the stack.
TEST_F(ForgedPlan, AChainOfGraphsIsRefusedBeforeItIsBuilt) {
  AddGraph({});
  for (int level = 0; level < 100'000; ++level) AddGraph({HoldingLastGraph()});
  EXPECT_THAT(Refusal(), testing::HasSubstr("deeper than the limit of 64"));
}

}  // namespace
}  // namespace ferrite::plan
