#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "providers/differential/native_cases.h"
#include "providers/gpu/kernels/tests/simulation.h"

namespace ferrite::gpu {
namespace {

using differential::Array;
using differential::Ints;
using differential::Placed;
using differential::TestNode;
using differential::Zeros;
using kernel::Expr;
using kernel::Op;
using Vary = std::function<abi::Size(int64_t)>;

abi::Size Fixed(int64_t value) { return {value, -1}; }

// Claims, packs and compiles a node. Its epilogue stores each element, and faults on a second
// visit.
struct Compiled {
  Compiled(const Capabilities& device, const TestNode& node, const Array& output, DType dtype,
           const Vary& vary = Fixed, int64_t awkward = 0, int choice = 0)
      : requests(node.inputs.size() + 1),
        claim{.inputs = requests.data(), .outputs = &requests.back()},
        visits(output.values.size()) {
    flatbuffers::FlatBufferBuilder builder;
    const auto write_node = [&] { return WriteNode(builder, node, {output}, dtype, places, vary); };
    ClaimNative(device, *flatbuffers::GetTemporaryPointer(builder, write_node()), claim);
    if (claim.answer != FERRITE_CLAIM_NATIVE) return;
    for (size_t k = 0; k < requests.size(); ++k) {
      const Array& array = k < node.inputs.size() ? node.inputs[k] : output;
      places.emplace_back(array.shape, dtype, requests[k], (awkward >> k & 1) != 0);
      if (k < node.inputs.size()) places.back().Fill(array);
    }

    const int64_t columns = differential::EpilogueColumns(output.shape, requests.back());
    const Shape grid = {std::ssize(visits) / columns, columns};
    kernel::Builder b(grid);
    const Expr at = b.GridIndex(0) * columns + b.GridIndex(1);
    b.Store(b.AddBuffer(dtype, true), at, b.Accumulator(kernel::Type::kF32));
    b.If(b.Atomic(Op::kAtomicAdd, b.AddBuffer(DType::kInt32, true), at, 1) != 0,
         [&] { b.Fault(0, at); });
    const kernel::BuiltKernel epilogue = b.Finish().value();
    const auto count = static_cast<int>(places.size());
    const auto launch = WriteLaunch(builder, grid, epilogue, {count - 1, count});
    const abi::Native& native =
        *flatbuffers::GetTemporaryPointer(builder, CreateNative(builder, write_node(), launch));

    for (int k = 0; k < count; ++k) {
      if (requests[k].kind == FERRITE_LAYOUT_PACKED) {
        const auto packed = differential::Fenced(requests[k].packed_bytes);
        EXPECT_EQ(PackNative(device, *native.node(), k, places[k].memory.get(), packed.get()),
                  OkStatus());
        places[k].memory = packed;
      }
      buffers.push_back(places[k].memory.get());
    }
    buffers.push_back(visits.data());
    step = CompileNative(device, native, claim.takes_epilogue ? &epilogue.kernel : nullptr, choice);
  }

  std::vector<ferrite_layout_request> requests;
  ferrite_claim claim;
  std::vector<int32_t> visits;
  std::vector<Placed> places;
  std::vector<void*> buffers;
  StatusOr<StepDispatches> step;
};

// The seed also chooses the device, the element type, the strides and which sizes vary.
class Tiled : public ::testing::TestWithParam<int>, public differential::NativeCases {
 protected:
  Tiled() : NativeCases(GetParam()) {}

  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) override {
    const std::vector<Capabilities> devices = TestDevices();
    const DType dtype = GetParam() / devices.size() % 2 ? DType::kFloat16 : DType::kFloat32;
    const bool is_attention = node.op == "ferrite.ScaledAttention";
    if (is_attention && node.inputs.size() > 3 && dtype == DType::kFloat16) {
      // The lowest float32 is not a float16, so these masks are tested only in the wider type.
      const std::vector<float>& mask = node.inputs[3].values;
      if (std::ranges::count(mask, std::numeric_limits<float>::lowest()) > 0)
        return Check(devices[GetParam() % devices.size()], node, expected[0], DType::kFloat32);
    }
    Check(devices[GetParam() % devices.size()], node, expected[0], dtype);
  }

  void Check(const Capabilities& device, const TestNode& node, const Array& expected, DType dtype) {
    // Equal sizes share a slot, and are tuned for a value that is right, too small or too large.
    const int64_t varying = Between(0, 1) ? Between(0, 127) : 0;
    const int64_t typical = OneOf({0, 0, 2, 300});
    Ints sizes;
    const Vary vary = [&](int64_t value) {
      const bool is_feature = node.op == "ferrite.ScaledAttention" &&
                              (value == node.inputs[0].shape[3] || value == expected.shape[3]);
      if (is_feature || (varying >> value % 7 & 1) == 0) return Fixed(value);
      if (std::ranges::count(sizes, value) == 0) sizes.push_back(value);
      return abi::Size(typical == 0 ? value : typical,
                       static_cast<int>(std::ranges::find(sizes, value) - sizes.begin()));
    };
    const Compiled compiled(device, node, expected, dtype, vary,
                            Between(0, 1) ? Between(0, 15) : 0);
    ASSERT_EQ(compiled.claim.answer, FERRITE_CLAIM_NATIVE) << compiled.claim.reason;
    ASSERT_EQ(compiled.step.status(), OkStatus());
    ASSERT_FALSE(Simulate(*compiled.step, sizes, compiled.buffers));
    const float rounding = dtype == DType::kFloat16 ? 0x1p-11f : 0;
    EXPECT_EQ(compiled.places.back().Mismatch(expected, 2e-5f, rounding), "");
  }

  // Often a multiple of four, which allows quads.
  int64_t Size(int64_t low, int64_t high) {
    return Between(0, 1) ? Between(low, high) : (Between(low, high) + 3) / 4 * 4;
  }
};

TEST_P(Tiled, MatMulHandlesEveryTail) {
  const int64_t m = Size(1, 70), k = Size(1, 40), n = Size(1, 70);
  CheckMatMul({m, k}, {k, n}, {m, n});
}

TEST_P(Tiled, MatMulOfFewRowsOrColumnsSharesItsDepth) {
  const int64_t few = Between(1, 3), k = Size(1, 700), many = Size(1, 90);
  CheckMatMul({few, k}, {k, many}, {few, many});
  CheckMatMul({many, k}, {k, few}, {many, few});
}

TEST_P(Tiled, MatMulSplitsALongDepth) {
  const int64_t m = Size(9, 12), k = Size(260, 600), n = Size(9, 20), longer = Size(9000, 9100);
  CheckMatMul({m, k}, {k, n}, {m, n});
  CheckMatMul({1, longer}, {longer, 3}, {1, 3});
}

TEST_P(Tiled, MatMulBroadcastsBatches) {
  const int64_t m = Size(1, 12), k = Size(1, 9), n = Size(1, 20);
  CheckBroadcastMatMul(m, k, n);
}

TEST_P(Tiled, ConvHandlesStridesDilationsGroupsAndPadding) {
  const int64_t groups = OneOf({1, 1, 2}), inputs = Size(1, 5), outputs = Size(1, 14);
  CheckConv(RandomShape(groups, inputs, outputs));
}

TEST_P(Tiled, ConvPadsAutomatically) {
  const bool depthwise = Between(0, 1);
  const ConvShape shape = RandomShape(depthwise ? 9 : 1, depthwise ? 1 : 3, 1);
  CheckConv(shape, false, Between(0, 1) ? "SAME_UPPER" : "SAME_LOWER");
}

TEST_P(Tiled, ConvWithALargeFilterSplitsItsChannels) {
  CheckConv({1, Size(30, 40), Size(9, 20), {Between(1, 4), Between(1, 4)}, {3, 3}});
}

TEST_P(Tiled, PointwiseConvIsAProduct) {
  CheckConv(
      {Between(1, 2), Size(1, 30), Size(1, 40), {OneOf({1, 7}), OneOf({1, 9})}, {1, 1}, true});
}

TEST_P(Tiled, DepthwiseConvHandlesAnyChannelCount) { CheckConv(RandomShape(Size(2, 18), 1, 1)); }

TEST_P(Tiled, ConvTransposeInterleavesItsPhases) {
  CheckConv({Between(1, 2),
             Size(1, 7),
             Size(1, 12),
             {Between(1, 6), Between(1, 6)},
             {Between(2, 4), Between(1, 4)}},
            true);
  CheckConv({1, Size(1, 7), Size(1, 12), {Between(1, 40)}, {Between(1, 7)}, Between(0, 1) == 0},
            true);
}

TEST_P(Tiled, AttentionSpansBlocksOfQueries) { CheckAttention(Between(2, 20), Between(1, 30)); }

TEST_P(Tiled, AttentionSpansBlocksOfKeys) { CheckAttention(OneOf({2, 9}), Between(260, 600)); }

TEST_P(Tiled, AttentionDecodesOneToken) { CheckAttention(1, Between(1, 150)); }

INSTANTIATE_TEST_SUITE_P(Seeds, Tiled, ::testing::Range(0, 24));

class EveryChoice : public Tiled {
  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) override {
    const std::vector<Capabilities> devices = TestDevices();
    const DType dtype = GetParam() < std::ssize(devices) ? DType::kFloat32 : DType::kFloat16;
    for (int choice = 0, choices = 1; choice < choices; ++choice) {
      const Compiled compiled(devices[GetParam() % devices.size()], node, expected[0], dtype, Fixed,
                              0, choice);
      ASSERT_EQ(compiled.step.status(), OkStatus());
      ASSERT_FALSE(Simulate(*compiled.step, {}, compiled.buffers));
      const float error = node.op == "MatMul" ? 0 : 2e-5f;
      const float rounding = dtype == DType::kFloat16 ? 0x1p-11f : 0;
      EXPECT_EQ(compiled.places.back().Mismatch(expected[0], error, rounding), "") << choice;
      choices = compiled.step->choices;
    }
  }
};

TEST_P(EveryChoice, CoversAProductThatOverlapsItsTiles) {
  CheckMatMul({133, 36}, {36, 130}, {133, 130});
}

TEST_P(EveryChoice, CoversAProductWhoseRowsAreAligned) {
  CheckMatMul({20, 72}, {72, 40}, {20, 40});
}

INSTANTIATE_TEST_SUITE_P(Devices, EveryChoice, ::testing::Range(0, 12));

// Float16 cannot hold these masks.
class EveryFloat32Choice : public EveryChoice {};

TEST_P(EveryFloat32Choice, CoversAttentionThatOverlapsItsTiles) { CheckAttention(35, 70); }

INSTANTIATE_TEST_SUITE_P(Devices, EveryFloat32Choice, ::testing::Range(2, 6));

StepDispatches Product(const Capabilities& device, int64_t m, int64_t k, int64_t n, DType dtype) {
  return Compiled(device, {"MatMul", {Zeros({m, k}), Zeros({k, n})}}, Zeros({m, n}), dtype)
      .step.value();
}

TEST(Products, UseMatricesOnlyForFloat16) {
  const Capabilities device = TestDevices().back();
  EXPECT_TRUE(Uses(Product(device, 64, 64, 64, DType::kFloat16).dispatches[0], Op::kMatrixMulAdd));
  EXPECT_FALSE(Uses(Product(device, 64, 64, 64, DType::kFloat32).dispatches[0], Op::kMatrixMulAdd));
}

TEST(Products, LoadQuadsOnlyFromAlignedRows) {
  for (const Capabilities& device : TestDevices()) {
    EXPECT_TRUE(Uses(Product(device, 20, 20, 20, DType::kFloat32).dispatches[0], Op::kLoadQuad));
    EXPECT_FALSE(Uses(Product(device, 20, 21, 22, DType::kFloat32).dispatches[0], Op::kLoadQuad));
  }
}

TEST(Products, SplitOnlyALongDepth) {
  const Capabilities device = TestDevices().back();
  EXPECT_EQ(Product(device, 16, 2048, 16, DType::kFloat32).dispatches.size(), 2);
  EXPECT_EQ(Product(device, 16, 64, 16, DType::kFloat32).dispatches.size(), 1);
}

TEST(Products, WithNoDepthAtRunTimeAreZero) {
  for (const Capabilities& device : TestDevices()) {
    Array ones = Zeros({12, 12});
    std::ranges::fill(ones.values, 1);
    const Compiled compiled(
        device, {"MatMul", {Zeros({12, 500}), Zeros({500, 12})}}, ones, DType::kFloat32,
        [](int64_t value) { return value == 500 ? abi::Size(value, 0) : Fixed(value); });
    std::vector<void*> buffers = compiled.buffers;
    buffers[0] = buffers[1] = nullptr;
    ASSERT_FALSE(Simulate(compiled.step.value(), Ints{0}, buffers));
    EXPECT_EQ(compiled.places.back().Mismatch(Zeros({12, 12}), 0), "");
  }
}

TEST(Claims, SayWhyANodeIsLeftToTheKernels) {
  const auto reason = [](const TestNode& node, DType dtype) {
    const Compiled compiled({}, node, node.inputs[0], dtype);
    EXPECT_EQ(compiled.claim.answer, FERRITE_CLAIM_KERNELS);
    return std::string(compiled.claim.reason);
  };
  const Array square = Zeros({2, 2});
  EXPECT_EQ(reason({"Relu", {square}}, DType::kFloat32), "the operator has no tiled kernel");
  EXPECT_EQ(reason({"MatMul", {square, square}}, DType::kFloat64),
            "an operand is neither float32 nor float16");
  const Array vast = {{1 << 30, 1 << 30}, {0}};
  EXPECT_EQ(reason({"MatMul", {vast, vast}}, DType::kFloat32), "an operand is too large");
  // Each of the 64 phases would be packed with all 8 taps of the other axis.
  const Array filter = Zeros({1, 1, 1, 8});
  EXPECT_EQ(reason({"ConvTranspose", {filter, filter}, {{"strides", {64, 1}}}}, DType::kFloat32),
            "its strides are much larger than its filter");
  const Array wide = Zeros({1, 1, 1, 5000});
  EXPECT_EQ(
      reason({"ferrite.ScaledAttention", {wide, wide, wide}, {}, {{"scale", 1}}}, DType::kFloat32),
      "its heads are too large, or vary in size");
}

}  // namespace
}  // namespace ferrite::gpu
