#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/tensor/tensor.h"
#include "providers/differential/native_cases.h"
#include "providers/gpu/kernels/tests/simulation.h"

namespace ferrite::gpu {
namespace {

using differential::Array;
using differential::ForEachIndex;
using differential::Ints;
using differential::Placed;
using differential::TestNode;
using kernel::Expr;

// A node whose operands each have a type of their own.
struct MixedNode {
  TestNode node;
  std::vector<DType> types;  // Of the inputs, and then of the output.
  Ints output;
  int64_t awkward = 0;       // A bit for each operand that gets gaps, or else a poor alignment.
  int64_t typical_rows = 0;  // If not 0, the first axis of input 0 and of the output varies.
};

// Claims, packs and compiles such a node. Its epilogue stores each element.
class MixedRun {
 public:
  MixedRun(const Capabilities& device, const MixedNode& mixed, int choice = 0)
      : mixed_(mixed), requests_(mixed.types.size()) {
    claim = {.inputs = requests_.data(), .outputs = &requests_.back()};
    ClaimNative(device, *flatbuffers::GetTemporaryPointer(builder_, Write()), claim);
    if (claim.answer != FERRITE_CLAIM_NATIVE) return;
    for (size_t k = 0; k < requests_.size(); ++k) {
      places_.emplace_back(ShapeOf(k), mixed.types[k], requests_[k], IsAwkward(k));
      if (k + 1 < requests_.size()) Fill(places_.back(), mixed.node.inputs[k]);
    }
    const int64_t columns = differential::EpilogueColumns(mixed.output, requests_.back());
    const Shape grid = {std::ssize(differential::Zeros(mixed.output).values) / columns, columns};
    kernel::Builder b(grid);
    b.Store(b.AddBuffer(mixed.types.back(), true), b.GridIndex(0) * columns + b.GridIndex(1),
            b.Accumulator(kernel::ComputeType(mixed.types.back())));
    const kernel::BuiltKernel epilogue = b.Finish().value();
    const auto launch =
        WriteLaunch(builder_, grid, epilogue, {static_cast<int>(places_.size()) - 1});
    const abi::Native& native =
        *flatbuffers::GetTemporaryPointer(builder_, CreateNative(builder_, Write(), launch));
    if (requests_[1].kind == FERRITE_LAYOUT_PACKED) {
      const auto packed = differential::Fenced(requests_[1].packed_bytes);
      EXPECT_EQ(PackNative(device, *native.node(), 1, places_[1].memory.get(), packed.get()),
                OkStatus());
      places_[1].memory = packed;
    }
    step = CompileNative(device, native, &epilogue.kernel, choice);
  }

  // The output, in row-major order.
  std::vector<double> Results() const {
    std::vector<void*> buffers;
    for (const Placed& place : places_) buffers.push_back(place.memory.get());
    EXPECT_FALSE(Simulate(step.value(), Ints{mixed_.output[0]}, buffers));
    return View(places_.back(), mixed_.output).ToDoubles();
  }

  ferrite_claim claim;
  StatusOr<StepDispatches> step;

 private:
  static ferrite::Tensor View(const Placed& place, const Ints& shape) {
    return {place.dtype, shape, place.strides, 0,
            std::make_shared<Storage>(Storage{.data = place.memory.get(), .size = place.bytes})};
  }

  static void Fill(const Placed& place, const Array& array) {
    if (array.values.empty()) return;
    const std::vector<double> values(array.values.begin(), array.values.end());
    CopyElements(ferrite::Tensor::FromDoubles(place.dtype, array.shape, values),
                 View(place, array.shape));
  }

  bool IsAwkward(size_t k) const { return (mixed_.awkward >> k & 1) != 0; }
  const Ints& ShapeOf(size_t k) const {
    return k < mixed_.node.inputs.size() ? mixed_.node.inputs[k].shape : mixed_.output;
  }

  flatbuffers::Offset<abi::Operand> WriteOperand(size_t k) {
    const bool is_input = k < mixed_.node.inputs.size();
    const bool present = !is_input || !mixed_.node.inputs[k].values.empty();
    const bool constant = is_input && mixed_.node.inputs[k].constant;
    const auto type = static_cast<uint8_t>(present ? mixed_.types[k] : DType::kUndefined);
    std::vector<abi::Size> shape, strides;
    for (const int64_t size : ShapeOf(k)) shape.emplace_back(size, -1);
    if (mixed_.typical_rows != 0 && (k == 0 || !is_input)) shape[0] = {mixed_.typical_rows, 0};
    if (places_.empty() || !present) return CreateOperandDirect(builder_, type, &shape, constant);
    int64_t alignment = IsAwkward(k) ? 1 : 16;
    for (const int64_t stride : places_[k].strides) {
      strides.emplace_back(stride, -1);
      alignment = std::gcd(alignment, stride == 1 ? 0 : stride);
    }
    const abi::Binding binding({0, -1}, {static_cast<int64_t>(places_[k].bytes), -1},
                               static_cast<int>(k));
    return CreateOperandDirect(builder_, type, &shape, constant, &strides, &binding,
                               static_cast<int>(alignment));
  }

  flatbuffers::Offset<abi::Node> Write() {
    std::vector<flatbuffers::Offset<abi::Attribute>> attributes;
    for (const auto& [name, values] : mixed_.node.ints)
      attributes.push_back(abi::CreateAttributeDirect(builder_, name.c_str(), &values));
    std::vector<flatbuffers::Offset<abi::Operand>> inputs;
    for (size_t k = 0; k < mixed_.node.inputs.size(); ++k) inputs.push_back(WriteOperand(k));
    const std::vector outputs = {WriteOperand(inputs.size())};
    return abi::CreateNodeDirect(builder_, mixed_.node.op.c_str(), &attributes, &inputs, &outputs);
  }

  const MixedNode& mixed_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<ferrite_layout_request> requests_;
  std::vector<Placed> places_;
};

Array Filled(const Ints& shape, float value) {
  Array array = differential::Zeros(shape);
  std::ranges::fill(array.values, value);
  return array;
}

// Restates the float cases in bytes. The seed also chooses the device, the signs and the zero
// points.
class IntegerProducts : public ::testing::TestWithParam<int>, public differential::NativeCases {
 protected:
  IntegerProducts() : NativeCases(GetParam()) {}

  static Capabilities Device() { return TestDevices()[GetParam() % TestDevices().size()]; }
  int64_t Size(int64_t low, int64_t high) {
    return Between(0, 1) ? Between(low, high) : (Between(low, high) + 3) / 4 * 4;
  }

  void ExpectOutputs(const TestNode& node, const std::vector<Array>& expected) override {
    MixedNode mixed = {node, {}, expected[0].shape, Between(0, 2) == 0 ? Between(0, 15) : 0};
    mixed.node.op += "Integer";
    mixed.node.inputs.resize(4);
    mixed.types.resize(5, DType::kInt32);
    for (const int side : {0, 1}) Quantise(mixed, side);
    std::vector<double> sums;
    for (const float value : expected[0].values) sums.push_back(value * 64 * 64);
    const MixedRun run(Device(), mixed);
    ASSERT_EQ(run.claim.answer, FERRITE_CLAIM_NATIVE) << run.claim.reason;
    ASSERT_EQ(run.step.status(), OkStatus());
    EXPECT_EQ(run.Results(), sums);
  }

  void Quantise(MixedNode& mixed, int side) {
    Array& factor = mixed.node.inputs[side];
    const bool is_conv = mixed.node.op == "ConvInteger";
    const bool is_signed = Between(0, 1) == 1;
    mixed.types[side] = mixed.types[side + 2] = is_signed ? DType::kInt8 : DType::kUint8;
    // One zero point for all, one for each line, or one for each line of each matrix.
    const int64_t kind = is_conv ? Between(0, side) : Between(0, 2);
    const size_t line_axis = is_conv ? 0 : factor.shape.size() - 2 + side;
    Ints shape(factor.shape.size(), 1);
    if (kind == 2) std::copy(factor.shape.begin(), factor.shape.end() - 2, shape.begin());
    if (kind > 0) shape[line_axis] = factor.shape[line_axis];
    Array zeros = differential::Zeros(shape);
    const bool omitted = is_signed && Between(0, 2) == 0;
    for (float& zero : zeros.values)
      zero = omitted ? 0 : static_cast<float>(Between(-60, 60) + (is_signed ? 0 : 128));
    ForEachIndex(factor.shape, [&](const Ints& at) { factor[at] = factor[at] * 64 + zeros[at]; });
    if (kind < 2) zeros.shape = kind == 0 ? Ints{} : Ints{shape[line_axis]};
    if (!omitted) mixed.node.inputs[side + 2] = zeros;
  }
};

TEST_P(IntegerProducts, MatMulHandlesEveryTail) {
  const int64_t m = Size(1, 70), k = Size(1, 40), n = Size(1, 70), few = Between(1, 3);
  CheckMatMul({m, k}, {k, n}, {m, n});
  CheckMatMul({few, k * 9}, {k * 9, n}, {few, n});
}

TEST_P(IntegerProducts, MatMulBroadcastsBatches) {
  const int64_t m = Size(1, 12), k = Size(1, 9), n = Size(1, 20);
  CheckBroadcastMatMul(m, k, n);
}

TEST_P(IntegerProducts, ConvPadsWithTheZeroPoint) {
  const int64_t groups = OneOf({1, 1, 2}), inputs = Size(1, 5), outputs = Size(1, 14);
  CheckConv(RandomShape(groups, inputs, outputs));
  CheckConv(RandomShape(Size(2, 18), 1, 1));
}

INSTANTIATE_TEST_SUITE_P(Seeds, IntegerProducts, ::testing::Range(0, 24));

class QuantisedChoices : public IntegerProducts {};

// The sums are odd, and far beyond the integers that a float holds.
TEST_P(QuantisedChoices, SumTheMostExtremeBytesExactly) {
  constexpr int64_t kDepth = 601;
  MixedNode mixed = {{"MatMulInteger",
                      {Filled({10, kDepth}, 255), Filled({kDepth, 10}, -128), {}, Filled({}, 127)}},
                     {DType::kUint8, DType::kInt8, DType::kUint8, DType::kInt8, DType::kInt32},
                     {10, 10}};
  for (int choice = 0, choices = 1; choice < choices; ++choice) {
    const MixedRun run(Device(), mixed, choice);
    ASSERT_EQ(run.step.status(), OkStatus());
    EXPECT_EQ(run.Results(), std::vector<double>(100, -255.0 * 255 * kDepth)) << choice;
    choices = run.step->choices;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, QuantisedChoices, ::testing::Values(0, 2, 5));

// Scales are powers of two, so that every weight is exact in float16 and every sum in float32.
class BlockProducts : public IntegerProducts {
 protected:
  enum Zero : uint8_t { kMiddle, kPacked, kReal };

  // Row-major codes, each row of which fills whole bytes, from their low bits up.
  static Array PackCodes(const Array& codes, int64_t bits) {
    const int64_t per_byte = 8 / bits;
    Array bytes = differential::Zeros({codes.shape[0], (codes.shape[1] + per_byte - 1) / per_byte});
    ForEachIndex(codes.shape, [&](const Ints& at) {
      bytes[{at[0], at[1] / per_byte}] +=
          std::ldexp(codes[at], static_cast<int>(at[1] % per_byte * bits));
    });
    return bytes;
  }

  Array Draw(const Ints& shape, int64_t high) {
    Array array = differential::Zeros(shape);
    for (float& value : array.values) value = static_cast<float>(Between(0, high));
    return array;
  }

  void CheckBlocks(int64_t rows, int64_t depth, int64_t columns, bool every_choice = false) {
    const int64_t bits = OneOf({4, 4, 2, 8});
    const int64_t block = OneOf({32 / bits, 16, 32, 128});
    const int64_t blocks = (depth + block - 1) / block;
    const auto zero = static_cast<Zero>(Between(kMiddle, kReal));
    const Array a = Random({rows, depth});
    const Array codes = Draw({columns, blocks * block}, (1 << bits) - 1);
    Array zeros = Draw({columns, blocks}, (1 << bits) - 1);
    Array scales = Draw({columns, blocks}, 1);
    for (float& scale : scales.values) scale = std::ldexp(1.0f, -4 - static_cast<int>(scale));
    for (float& each : zeros.values)
      each =
          zero == kMiddle ? static_cast<float>(1 << (bits - 1)) : each + (zero == kReal ? 0.5f : 0);

    const DType real = GetParam() / TestDevices().size() % 2 ? DType::kFloat16 : DType::kFloat32;
    std::vector<double> expected;
    ForEachIndex({rows, columns}, [&](const Ints& at) {
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const Ints own = {at[1], k / block};
        sum += a[{at[0], k}] * (codes[{at[1], k}] - zeros[own]) * scales[own];
      }
      expected.push_back(real == DType::kFloat16 ? Float16ToFloat(FloatToFloat16(sum)) : sum);
    });
    const Array given = zero == kMiddle ? Array() : zero == kReal ? zeros : PackCodes(zeros, bits);
    const MixedNode mixed = {
        {"com.microsoft.MatMulNBits",
         {a, PackCodes(codes, bits), scales, given},
         {{"K", {depth}}, {"N", {columns}}, {"bits", {bits}}, {"block_size", {block}}}},
        {real, DType::kUint8, real, zero == kPacked ? DType::kUint8 : real, real},
        {rows, columns},
        Between(0, 2) == 0 ? Between(0, 3) : 0,
        rows > 1 ? OneOf({0, 0, 2, 300}) : 0};
    for (int choice = 0, choices = 1; choice < choices; ++choice) {
      const MixedRun run(Device(), mixed, choice);
      ASSERT_EQ(run.claim.answer, FERRITE_CLAIM_NATIVE) << run.claim.reason;
      ASSERT_EQ(run.step.status(), OkStatus());
      EXPECT_EQ(run.Results(), expected) << bits << " bits, blocks of " << block << ", " << choice;
      if (every_choice) choices = run.step->choices;
    }
  }
};

TEST_P(BlockProducts, DecodeAFewRows) {
  CheckBlocks(1, Size(1, 700), Size(1, 40));
  CheckBlocks(Between(2, 8), Size(1, 200), Size(1, 20));
}

TEST_P(BlockProducts, StageManyRows) { CheckBlocks(Between(9, 70), Size(1, 150), Size(9, 70)); }

INSTANTIATE_TEST_SUITE_P(Seeds, BlockProducts, ::testing::Range(0, 24));

class BlockChoices : public BlockProducts {};

TEST_P(BlockChoices, AllCoverAProduct) { CheckBlocks(19, 70, 21, true); }

INSTANTIATE_TEST_SUITE_P(Devices, BlockChoices, ::testing::Values(2, 5, 7, 11));

TEST(QuantisedLoads, TakeAlignedBytesAWordAtATime) {
  const auto first_type = [](int64_t depth) {
    const MixedNode mixed = {{"MatMulInteger", {Filled({20, depth}, 1), Filled({depth, 20}, 1)}},
                             {DType::kUint8, DType::kInt8, DType::kInt32},
                             {20, 20}};
    const Dispatch dispatch = MixedRun({}, mixed).step.value().dispatches[0];
    const auto range = std::ranges::find(dispatch.ranges, 0, &Range::buffer);
    return dispatch.kernel.buffers[range - dispatch.ranges.begin()].dtype;
  };
  EXPECT_EQ(first_type(20), DType::kUint32);
  EXPECT_EQ(first_type(21), DType::kUint8);
}

TEST(QuantisedClaims, LeaveZeroPointsThatOutgrowTheWeightsToTheKernels) {
  const MixedNode mixed = {
      {"MatMulInteger", {Filled({2, 3, 4}, 1), Filled({4, 5}, 1), {}, Filled({2, 1, 5}, 1)}},
      {DType::kUint8, DType::kUint8, DType::kUint8, DType::kUint8, DType::kInt32},
      {2, 3, 5}};
  EXPECT_STREQ(MixedRun({}, mixed).claim.reason, "B's zero points have axes that B lacks");
}

}  // namespace
}  // namespace ferrite::gpu
