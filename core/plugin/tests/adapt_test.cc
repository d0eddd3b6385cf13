#include "core/plugin/adapt.h"

#include "core/kernel/interpreter.h"
#include "core/kernel/serialise.h"
#include "gmock/gmock.h"

namespace ferrite::plugin {
namespace {

using kernel::Op;
using kernel::Type;

constexpr char kEveryFeatureKernel[] = R"(
  kernel grid_rank=0 parameters=0 index_bits=32
  buffer 0 int64
  buffer 1 float64 written
  buffer 2 uint8 written
  %origin = index constant 0
  %whole = i64 load 0 %origin
  %real = f64 convert %whole
  %square = f64 mul %real %real
  store 1 %origin %square
  %byte = u32 convert %whole
  store 2 %origin %byte
  fault 4 %whole)";

StatusOr<std::vector<uint8_t>> Adapted(uint64_t features, bool has_own_memory = true,
                                       uint32_t language = FERRITE_KERNEL_LANGUAGE_VERSION) {
  flatbuffers::FlatBufferBuilder b;
  const std::vector kernels = {Write(b, kernel::Parse(kEveryFeatureKernel).value())};
  const std::vector<abi::Size> sizes = {{123, 1}};
  const std::vector<abi::Binding> bindings;
  const auto launch = abi::CreateLaunchDirect(b, 0, &sizes, &sizes, &bindings);
  const std::vector steps = {abi::CreateStep(b, abi::Work::Launch, launch.Union())};
  b.Finish(abi::CreateProgramDirect(b, FERRITE_KERNEL_LANGUAGE_VERSION, 2, 3, &kernels, &steps));
  return Adapt({b.GetBufferPointer(), b.GetSize()},
               {.kernel_language = language, .features = features}, has_own_memory);
}

kernel::Kernel KernelFor(uint64_t features) {
  const std::vector<uint8_t> steps = Adapted(features).value();
  return kernel::Read(*abi::GetProgram(steps.data())->kernels()->Get(0)).value();
}

constexpr uint64_t kAll =
    FERRITE_FEATURE_INT64 | FERRITE_FEATURE_FLOAT64 | FERRITE_FEATURE_NARROW_STORAGE;

TEST(Adapt, LeavesTheStepsOfACompleteDeviceAlone) { EXPECT_TRUE(Adapted(kAll).value().empty()); }

TEST(Adapt, KeepsTheStepsInAWellFormedProgram) {
  const std::vector<uint8_t> steps = Adapted(0).value();
  flatbuffers::Verifier verifier(steps.data(), steps.size());
  ASSERT_TRUE(abi::VerifyProgramBuffer(verifier));
  const abi::Program& program = *abi::GetProgram(steps.data());
  EXPECT_EQ(std::pair(program.size_count(), program.buffer_count()), std::pair(2, 3));
  EXPECT_EQ(program.steps()->Get(0)->work_as_Launch()->grid()->Get(0)->value(), 123);
}

TEST(Adapt, ADeviceSeesOnlyTheFeaturesThatItDeclares) {
  for (uint64_t features = 0; features < kAll; ++features) {
    SCOPED_TRACE(features);
    const auto allows = [&](Type type) {
      if (type == Type::kF64) return (features & FERRITE_FEATURE_FLOAT64) != 0;
      return (type != Type::kI64 && type != Type::kU64) || (features & FERRITE_FEATURE_INT64) != 0;
    };
    kernel::Kernel adapted = KernelFor(features);
    for (const kernel::Buffer& buffer : adapted.buffers) {
      EXPECT_TRUE(allows(kernel::ComputeType(buffer.dtype)));
      EXPECT_TRUE(ByteSize(buffer.dtype) >= 4 || (features & FERRITE_FEATURE_NARROW_STORAGE) != 0);
    }
    for (const kernel::Instruction& in : adapted.instructions) {
      if (in.op == Op::kFault) adapted.instructions[in.operands[0]].type = Type::kVoid;
    }
    for (const kernel::Instruction& in : adapted.instructions) EXPECT_TRUE(allows(in.type));
  }
}

TEST(Adapt, WithoutInt64AFaultsValueSaturates) {
  const kernel::Kernel adapted = KernelFor(0);
  const std::pair<int64_t, int64_t> values[] = {
      {-5, -5}, {INT32_MAX, INT32_MAX}, {1LL << 31, INT32_MAX}, {-(1LL << 40), INT32_MIN}};
  for (auto [value, reported] : values) {
    double square = 0;
    uint32_t word = 0;
    void* const buffers[] = {&value, &square, &word};
    EXPECT_THAT(Interpret(adapted, {.buffers = buffers}).value(), testing::FieldsAre(4, reported));
    EXPECT_EQ(square, static_cast<double>(value) * static_cast<double>(value));
  }
}

TEST(Adapt, SaysWhatADeviceCannotDoWithout) {
  EXPECT_THAT(std::string(Adapted(0, false).status().message()),
              testing::HasSubstr("host memory needs FERRITE_FEATURE_NARROW_STORAGE"));
  EXPECT_THAT(std::string(Adapted(kAll, true, 0).status().message()),
              testing::HasSubstr("takes the kernel language"));
}

}  // namespace
}  // namespace ferrite::plugin
