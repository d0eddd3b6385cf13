// Holds the installed kit to the core's numbers, and to what flatc makes of the schema.

#include <ferrite_provider.hpp>

#include "api/abi/steps_generated.h"
#include "core/kernel/kernel.h"
#include "gmock/gmock.h"

namespace ferrite::provider {
namespace {

using ::testing::ElementsAre;

#define SAME(ours, name) \
  static_assert(static_cast<int>(provider::ours::name) == static_cast<int>(core::ours::name))

namespace core {
using ferrite::DType;
using kernel::LoopKind;
using kernel::Op;
using kernel::Type;
}  // namespace core

SAME(Op, kConstant);
SAME(Op, kParameter);
SAME(Op, kGridIndex);
SAME(Op, kAccumulator);
SAME(Op, kLoad);
SAME(Op, kStore);
SAME(Op, kAtomicAdd);
SAME(Op, kAtomicMin);
SAME(Op, kAtomicMax);
SAME(Op, kAtomicCompareSwap);
SAME(Op, kFault);
SAME(Op, kAdd);
SAME(Op, kSub);
SAME(Op, kMul);
SAME(Op, kDiv);
SAME(Op, kRem);
SAME(Op, kFloorDiv);
SAME(Op, kFloorMod);
SAME(Op, kMin);
SAME(Op, kMax);
SAME(Op, kNeg);
SAME(Op, kAbs);
SAME(Op, kMulHigh);
SAME(Op, kMulAdd);
SAME(Op, kSqrt);
SAME(Op, kFloor);
SAME(Op, kCeil);
SAME(Op, kTrunc);
SAME(Op, kRoundEven);
SAME(Op, kAnd);
SAME(Op, kOr);
SAME(Op, kXor);
SAME(Op, kNot);
SAME(Op, kShiftLeft);
SAME(Op, kShiftRight);
SAME(Op, kEqual);
SAME(Op, kNotEqual);
SAME(Op, kLess);
SAME(Op, kLessEqual);
SAME(Op, kSelect);
SAME(Op, kConvert);
SAME(Op, kBitcast);
SAME(Op, kIf);
SAME(Op, kElse);
SAME(Op, kEnd);
SAME(Op, kPhi);
SAME(Op, kLoop);
SAME(Op, kCarry);
SAME(Op, kNext);
SAME(Op, kBreakIf);
SAME(Type, kVoid);
SAME(Type, kBool);
SAME(Type, kI32);
SAME(Type, kU32);
SAME(Type, kI64);
SAME(Type, kU64);
SAME(Type, kF32);
SAME(Type, kF64);
SAME(Type, kIndex);
SAME(DType, kUndefined);
SAME(DType, kFloat32);
SAME(DType, kUint8);
SAME(DType, kInt8);
SAME(DType, kUint16);
SAME(DType, kInt16);
SAME(DType, kInt32);
SAME(DType, kInt64);
SAME(DType, kBool);
SAME(DType, kFloat16);
SAME(DType, kFloat64);
SAME(DType, kUint32);
SAME(DType, kUint64);
SAME(DType, kBfloat16);
SAME(LoopKind, kSerial);
SAME(LoopKind, kParallel);
SAME(LoopKind, kReducing);
// What follows these is only for workgroup kernels, so the kit lacks nothing.
static_assert(static_cast<int>(Op::kBreakIf) + 1 == static_cast<int>(core::Op::kLocalIndex));
static_assert(static_cast<int>(Type::kIndex) + 1 == static_cast<int>(core::Type::kQuad));

MATCHER_P2(IsSize, value, slot, "") { return arg.value == value && arg.slot == slot; }

// Every field has a value of its own, so that one read from the wrong place shows.
flatbuffers::DetachedBuffer EveryField(int language = FERRITE_KERNEL_LANGUAGE_VERSION) {
  flatbuffers::FlatBufferBuilder b;
  const std::vector<abi::KernelBuffer> buffers = {{1, false}, {7, true}};
  const std::vector<abi::Instruction> code = {{0, -1, -1, -1, 0, 1}, {-5, 6, 7, 8, 23, 6}};
  const std::vector kernels = {abi::CreateKernelDirect(b, 2, 3, 64, &buffers, &code)};
  const std::vector<abi::Size> first = {{10, -1}, {11, 1}};
  const std::vector<abi::Size> second = {{12, 2}};
  const std::vector<abi::Binding> bindings = {{{13, 3}, {14, 4}, 5}, {{15, -1}, {16, -1}, 6}};
  const std::vector launches = {abi::CreateLaunchDirect(b, 9, &first, &second, &bindings)};
  const std::vector<int64_t> ints = {-17, 18};
  const std::vector<float> floats = {0.5f};
  const std::vector strings = {b.CreateString("left"), b.CreateString("")};
  const std::vector attributes = {abi::CreateAttributeDirect(b, "all", &ints, &floats, &strings),
                                  abi::CreateAttributeDirect(b, "none")};
  const std::vector inputs = {
      abi::CreateOperandDirect(b, 10, &first, true, &second, &bindings[1], 8)};
  const std::vector outputs = {abi::CreateOperandDirect(b, 0, &second)};
  const auto node = abi::CreateNodeDirect(b, "Conv", &attributes, &inputs, &outputs);
  const std::vector steps = {
      abi::CreateStep(b, abi::Work::Launch, launches[0].Union()),
      abi::CreateStep(b, abi::Work::Native, abi::CreateNative(b, node, launches[0]).Union()),
      abi::CreateStep(b, abi::Work::Native, abi::CreateNative(b, node).Union()),
      abi::CreateStep(b, abi::Work::Repeat,
                      abi::CreateRepeatDirect(b, second.data(), 19, &launches).Union())};
  b.Finish(abi::CreateProgramDirect(b, language, 20, 21, &kernels, &steps));
  return b.Release();
}

Program Read(const flatbuffers::DetachedBuffer& bytes) {
  return ReadProgram({bytes.data(), bytes.size()});
}

TEST(Kit, ReadsKernels) {
  const Program program = Read(EveryField());
  EXPECT_EQ(std::pair(program.size_count, program.buffer_count), std::pair(20, 21));
  const Kernel& kernel = program.kernels.at(0);
  EXPECT_EQ(std::tuple(kernel.grid_rank, kernel.parameter_count, kernel.index_bits),
            std::tuple(2, 3, 64));
  EXPECT_THAT(kernel.buffers.at(1), testing::FieldsAre(DType::kInt64, true));
  EXPECT_THAT(kernel.instructions.at(1), testing::FieldsAre(-5, 6, 7, 8, Op::kMulAdd, Type::kF32));
}

TEST(Kit, ReadsLaunchesAndRepeats) {
  const Program program = Read(EveryField());
  const auto& launch = std::get<Launch>(program.steps.at(0));
  EXPECT_EQ(launch.kernel, 9);
  EXPECT_THAT(launch.grid, ElementsAre(IsSize(10, -1), IsSize(11, 1)));
  EXPECT_THAT(launch.parameters, ElementsAre(IsSize(12, 2)));
  EXPECT_THAT(launch.bindings.at(0), testing::FieldsAre(IsSize(13, 3), IsSize(14, 4), 5));
  EXPECT_THAT(std::get<Repeat>(program.steps.at(3)),
              testing::FieldsAre(IsSize(12, 2), 19, testing::SizeIs(1)));
}

TEST(Kit, ReadsNodes) {
  const Program program = Read(EveryField());
  const auto& [node, epilogue] = std::get<Native>(program.steps.at(1));
  EXPECT_EQ(epilogue.value().kernel, 9);
  EXPECT_FALSE(std::get<Native>(program.steps.at(2)).epilogue);
  EXPECT_EQ(node.op, "Conv");
  EXPECT_THAT(*node.Find("all"), testing::FieldsAre("all", ElementsAre(-17, 18), ElementsAre(0.5f),
                                                    ElementsAre("left", "")));
  EXPECT_TRUE(node.Find("none")->ints.empty());
  EXPECT_EQ(node.Find("absent"), nullptr);
  const Operand& input = node.inputs.at(0);
  EXPECT_EQ(std::tuple(input.dtype, input.constant, input.binding.value().buffer, input.alignment),
            std::tuple(DType::kFloat16, true, 6, 8));
  EXPECT_THAT(input.shape, ElementsAre(IsSize(10, -1), IsSize(11, 1)));
  EXPECT_THAT(input.strides, ElementsAre(IsSize(12, 2)));
  EXPECT_EQ(node.outputs.at(0).dtype, DType::kUndefined);
  EXPECT_FALSE(node.outputs.at(0).binding);
}

TEST(Kit, RefusesANewerLanguage) {
  EXPECT_THROW(Read(EveryField(FERRITE_KERNEL_LANGUAGE_VERSION + 1)), Error);
}

}  // namespace
}  // namespace ferrite::provider
