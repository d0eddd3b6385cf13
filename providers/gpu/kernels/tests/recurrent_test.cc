#include <gtest/gtest.h>

#include <algorithm>

#include "providers/differential/native_cases.h"
#include "providers/gpu/kernels/tests/simulation.h"

namespace ferrite::gpu {
namespace {

using differential::Array;
using differential::Ints;
using differential::TestNode;

// The seed also chooses the device, the element type, and whether sizes vary.
class Recurrent : public ::testing::TestWithParam<int>, public differential::NativeCases {
 protected:
  Recurrent() : NativeCases(GetParam()) {}

  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) override {
    const std::vector<Capabilities> devices = TestDevices();
    const Capabilities& device = devices[GetParam() % devices.size()];
    const DType dtype = GetParam() / devices.size() % 2 ? DType::kFloat16 : DType::kFloat32;
    const bool varies = Between(0, 1);
    const Ints& x = node.inputs[0].shape;
    const Ints sizes = {x[0], x[1]};
    const auto vary = [&](int64_t value) {
      const auto slot = static_cast<int>(std::ranges::find(sizes, value) - sizes.begin());
      return abi::Size(value, varies && slot < 2 ? slot : -1);
    };

    std::vector<ferrite_layout_request> requests(node.inputs.size() + expected.size());
    ferrite_claim claim{.inputs = requests.data(), .outputs = &requests[node.inputs.size()]};
    std::vector<differential::Placed> places;
    flatbuffers::FlatBufferBuilder builder;
    const auto write_node = [&] { return WriteNode(builder, node, expected, dtype, places, vary); };
    ClaimNative(device, *flatbuffers::GetTemporaryPointer(builder, write_node()), claim);
    ASSERT_EQ(claim.answer, FERRITE_CLAIM_NATIVE) << claim.reason;
    for (const Array& array : node.inputs)
      places.emplace_back(array.shape, dtype, requests[places.size()], Between(0, 1)).Fill(array);
    for (const Array& array : expected)
      places.emplace_back(array.shape, dtype, requests[places.size()], false);

    const abi::Native& native =
        *flatbuffers::GetTemporaryPointer(builder, CreateNative(builder, write_node()));
    const auto packed = differential::Fenced(requests[1].packed_bytes);
    ASSERT_EQ(PackNative(device, *native.node(), 1, places[1].memory.get(), packed.get()),
              OkStatus());
    places[1].memory = packed;
    std::vector<void*> buffers(places.size());
    std::ranges::transform(places, buffers.begin(), [](auto& place) { return place.memory.get(); });
    const StatusOr<StepDispatches> step = CompileNative(device, native, nullptr);
    ASSERT_EQ(step.status(), OkStatus());
    ASSERT_FALSE(Simulate(*step, sizes, buffers));
    const float rounding = dtype == DType::kFloat16 ? 0x1p-11f : 0;
    for (size_t k = 0; k < expected.size(); ++k)
      EXPECT_EQ(places[node.inputs.size() + k].Mismatch(expected[k], 2e-5f, rounding), "") << k;
    repeats_ = step->repetition.count.Evaluate(sizes);
  }

  int64_t repeats_ = 0;
};

TEST_P(Recurrent, SmallWeightsRunManyStepsInOneDispatch) {
  for (const char* op : {"RNN", "GRU", "LSTM"}) {
    const int64_t batch = Between(1, 3);
    CheckRecurrence(op, 6, batch, OneOf({1, 5, 8, 16}));
    EXPECT_EQ(repeats_, 1);
  }
}

TEST_P(Recurrent, ALongSequenceTakesSeveralDispatches) {
  CheckRecurrence(std::vector{"RNN", "GRU", "LSTM"}[Between(0, 2)], 1030, 1, 2);
  EXPECT_EQ(repeats_, 3);
}

TEST_P(Recurrent, LargeWeightsTakeADispatchForEachStep) {
  const char* op = std::vector{"RNN", "GRU", "GRU", "LSTM"}[Between(0, 3)];
  const int64_t steps = Between(2, 3), batch = OneOf({1, 1, 2, 5});
  CheckRecurrence(op, steps, batch, OneOf({129, 132}));
  EXPECT_EQ(repeats_, steps);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Recurrent, ::testing::Range(0, 18));

}  // namespace
}  // namespace ferrite::gpu
