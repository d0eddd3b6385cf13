// What modules declare, and whether spirv-val accepts them. What they compute is tested through the
// provider.

#include "providers/vulkan/spirv/emit.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <spirv/unified1/spirv.hpp>

#include "core/kernel/builder.h"
#include "core/kernel/legalise.h"
#include "providers/differential/cases.h"

namespace ferrite::spirv {
namespace {

using kernel::Builder;
using kernel::Expr;
using kernel::Kernel;
using kernel::Op;
using kernel::Type;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr FloatControls kEveryControl = {true, true, true};
constexpr Options kControlled = {kEveryControl, kEveryControl, kEveryControl};
constexpr kernel::Features kEveryFeature = {true, true, true, true, true, true, true};

testing::AssertionResult IsValid(const Kernel& kernel, const Options& options) {
  const char* validator = std::getenv("FERRITE_SPIRV_VAL");
  if (validator == nullptr) return testing::AssertionFailure() << "run this under ./x exec";
  const auto module = Emit(kernel, options);
  if (!module.ok()) return testing::AssertionFailure() << module.status();

  const std::string folder = testing::TempDir() + "ferrite-spirv-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  EXPECT_EQ(Save(*module, folder), OkStatus());
  const std::string file = std::filesystem::directory_iterator(folder)->path();
  setenv("FERRITE_SPIRV_MODULE", file.c_str(), 1);
  const int status =
      std::system(R"("$FERRITE_SPIRV_VAL" --target-env vulkan1.1 "$FERRITE_SPIRV_MODULE")");
  std::filesystem::remove_all(folder);
  return status == 0 ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << kernel::ToText(kernel);
}

Kernel Legal(Kernel kernel, const kernel::Features& features) {
  kernel.workgroup_size = 1;
  if (!features.int64) kernel.index_bits = 32;
  return kernel::Legalise(kernel, features).value();
}

// The operands of each instruction with this opcode.
std::vector<std::vector<uint32_t>> Find(const Kernel& kernel, spv::Op op,
                                        const Options& options = {}) {
  const std::vector<uint32_t> words = Emit(kernel, options).value();
  std::vector<std::vector<uint32_t>> found;
  for (auto at = words.begin() + 5; at != words.end(); at += *at >> spv::WordCountShift) {
    if ((*at & spv::OpCodeMask) == op)
      found.emplace_back(at + 1, at + (*at >> spv::WordCountShift));
  }
  return found;
}

std::vector<uint32_t> Capabilities(const Kernel& kernel, const Options& options = {}) {
  std::vector<uint32_t> all;
  for (const auto& operands : Find(kernel, spv::OpCapability, options)) all.push_back(operands[0]);
  return all;
}

std::vector<uint32_t> Decorated(const Kernel& kernel, spv::Decoration decoration) {
  std::vector<uint32_t> targets;
  for (const auto& operands : Find(kernel, spv::OpDecorate)) {
    if (operands[1] == decoration) targets.push_back(operands[0]);
  }
  return targets;
}

// Stores `function` of each element in a buffer of the same type.
Kernel Map(DType dtype, const std::function<Expr(const Expr&)>& function = std::identity()) {
  Builder b({Dim(8)});
  b.SetWorkgroup(1);
  const Expr x = b.Load(b.AddBuffer(dtype, false), b.GridIndex(0));
  b.Store(b.AddBuffer(dtype, true), b.GridIndex(0), function(x));
  return b.Finish().value().kernel;
}

TEST(Validity, EveryOperationAtEveryType) {
  for (const differential::Case& test : differential::OperationCases()) {
    ASSERT_TRUE(IsValid(Legal(test.kernel, kEveryFeature), kControlled));
    ASSERT_TRUE(IsValid(Legal(test.kernel, kEveryFeature), {}));
  }
}

TEST(Validity, EveryElementTypeWithAnyOneFeature) {
  using kernel::Features;
  for (const Features& features : {Features{}, Features{.int64 = true}, Features{.storage8 = true},
                                   Features{.storage16 = true}, kEveryFeature}) {
    for (int number = 1; number <= static_cast<int>(DType::kBfloat16); ++number) {
      if (const auto dtype = DTypeFromOnnx(number)) {
        ASSERT_TRUE(IsValid(Legal(Map(*dtype), features), kControlled));
      }
    }
  }
}

TEST(Validity, EveryAtomic) {
  for (const differential::Case& test : differential::AtomicCases()) {
    ASSERT_TRUE(IsValid(Legal(test.kernel, kEveryFeature), {}));
  }
}

TEST(Validity, QuadsBarriersAndSubgroups) {
  for (DType dtype : {DType::kFloat32, DType::kFloat16}) {
    Builder b({Dim(2), Dim(3), Dim(4)});
    b.SetWorkgroup(64, 32);
    const int x = b.AddBuffer(dtype, false);
    const int shared = b.AddWorkgroupBuffer(DType::kFloat32, 64);
    const Expr i = b.LocalIndex();
    b.Store(shared, i, b.LoadQuad(x, i * 4)[3] + b.Load(x, b.GridIndex(0) + b.GridIndex(2)));
    b.Barrier();
    for (DType reduced : {DType::kFloat32, DType::kInt32, DType::kUint32}) {
      Expr value = Convert(b.Load(shared, 63 - i), kernel::ComputeType(reduced));
      value = b.SubgroupReduce(Op::kMul, b.SubgroupReduce(Op::kAdd, value));
      if (!IsFloat(reduced)) value = b.SubgroupReduce(Op::kMin, b.SubgroupReduce(Op::kMax, value));
      b.Store(b.AddBuffer(reduced, true), i, value);
    }
    Kernel kernel = b.Finish().value().kernel;
    EXPECT_TRUE(IsValid(kernel, kControlled));
    kernel.index_bits = 64;
    EXPECT_TRUE(IsValid(kernel, {}));
  }
}

TEST(Validity, CooperativeMatrices) {
  Builder b({Dim(1)});
  b.SetWorkgroup(32, 32, {16, 8, 16});
  const int tile = b.AddWorkgroupBuffer(DType::kFloat16, 256);
  const int sums = b.AddWorkgroupBuffer(DType::kFloat32, 128);
  const Expr i = b.LocalIndex();
  const Expr zero = Dim(0);
  b.Store(tile, i, b.Load(b.AddBuffer(DType::kFloat32, false), i));
  b.Barrier();
  const Expr left = b.LoadMatrix(Type::kMatrixA, tile, zero, zero + 16);
  const Expr right = b.LoadMatrix(Type::kMatrixB, tile, zero, zero + 8);
  b.StoreMatrix(sums, zero, zero + 8, b.MatrixMulAdd(left, right, b.ZeroMatrix()));
  b.Barrier();
  b.Store(b.AddBuffer(DType::kFloat16, true), i, b.Load(sums, i));
  if (std::getenv("FERRITE_OLD_VULKAN_TOOLS") != nullptr) {
    GTEST_SKIP() << "this spirv-val predates cooperative matrices";
  }
  EXPECT_TRUE(IsValid(b.Finish().value().kernel, kControlled));
}

TEST(Emit, AsksOnlyForTheCapabilitiesThatItUses) {
  EXPECT_THAT(Capabilities(Map(DType::kFloat32)), ElementsAre(spv::CapabilityShader));
  EXPECT_THAT(Capabilities(Map(DType::kInt32), kControlled), ElementsAre(spv::CapabilityShader));
  for (const auto& [dtype, capability] :
       {std::pair(DType::kBool, spv::CapabilityStorageBuffer8BitAccess),
        std::pair(DType::kFloat16, spv::CapabilityStorageBuffer16BitAccess),
        std::pair(DType::kInt64, spv::CapabilityInt64),
        std::pair(DType::kFloat64, spv::CapabilityFloat64)}) {
    EXPECT_THAT(Capabilities(Map(dtype)), UnorderedElementsAre(spv::CapabilityShader, capability));
  }
}

TEST(Emit, KernelsLegalisedForTheWeakestDeviceNeedNoCapability) {
  for (const differential::Case& test : differential::OperationCases()) {
    ASSERT_THAT(Capabilities(Legal(test.kernel, {})), ElementsAre(spv::CapabilityShader));
  }
}

TEST(Emit, AsksForTheFloatControlsOfTheWidthsInUse) {
  const Options options = {.float32 = {.preserve_specials = true}, .float64 = kEveryControl};
  EXPECT_THAT(Find(Map(DType::kFloat32), spv::OpExecutionMode, options),
              ElementsAre(ElementsAre(testing::_, spv::ExecutionModeLocalSize, 1, 1, 1),
                          ElementsAre(testing::_, spv::ExecutionModeSignedZeroInfNanPreserve, 32)));
}

TEST(Emit, ForbidsContractionExceptOfMulAdd) {
  const Kernel apart = Map(DType::kFloat32, [](const Expr& x) { return x * x + x; });
  EXPECT_THAT(Decorated(apart, spv::DecorationNoContraction),
              ElementsAre(Find(apart, spv::OpFMul).at(0)[1], Find(apart, spv::OpFAdd).at(0)[1]));
  const Kernel fused = Map(DType::kFloat32, [](const Expr& x) { return MulAdd(x, x, x); });
  EXPECT_THAT(Decorated(fused, spv::DecorationNoContraction), IsEmpty());
}

TEST(Emit, NarrowsToFloat16WithItsOwnRoundingMode) {
  const Kernel copy = Map(DType::kFloat16);
  EXPECT_THAT(Decorated(copy, spv::DecorationFPRoundingMode),
              ElementsAre(Find(copy, spv::OpFConvert).at(1)[1]));
}

TEST(Emit, TestsForNanOnTheBits) {
  const Kernel kernel = Map(DType::kFloat32, [](const Expr& x) { return Select(x != x, -x, x); });
  EXPECT_THAT(Find(kernel, spv::OpFUnordNotEqual, kControlled), IsEmpty());
  EXPECT_THAT(Find(kernel, spv::OpBitcast, kControlled), testing::SizeIs(1));
}

TEST(Emit, MarksOnlyInputsAsNonWritable) {
  const auto members = Find(Map(DType::kFloat32), spv::OpMemberDecorate);
  EXPECT_THAT(members,
              testing::Contains(ElementsAre(testing::_, 0, spv::DecorationNonWritable)).Times(1));
}

TEST(Emit, GivesTheSameWordsEveryTime) {
  for (const differential::Case& test : differential::AtomicCases()) {
    const Kernel kernel = Legal(test.kernel, kEveryFeature);
    EXPECT_EQ(Emit(kernel, kControlled).value(), Emit(kernel, kControlled).value());
  }
}

TEST(Emit, RefusesWhatHasNotBeenLegalised) {
  EXPECT_THAT(Emit(Map(DType::kBfloat16), {}).status().ToString(), HasSubstr("bfloat16"));
  const Kernel floor = Map(DType::kInt32, [](const Expr& x) { return FloorDiv(x + 1, x); });
  EXPECT_THAT(Emit(floor, {}).status().ToString(), HasSubstr("floor_div"));
  EXPECT_THAT(Emit(Kernel{}, {}).status().ToString(), HasSubstr("workgroup size"));
}

TEST(ParameterBytes, AreWholeVectors) {
  EXPECT_EQ(ParameterBytes({.parameter_count = 0}), 0);
  EXPECT_EQ(ParameterBytes({.parameter_count = 4}), 16);
  EXPECT_EQ(ParameterBytes({.parameter_count = 3, .index_bits = 64}), 32);
}

TEST(Save, NamesAFileThatItCannotWrite) {
  const uint32_t words[] = {spv::MagicNumber};
  const std::string folder = testing::TempDir() + "ferrite-no-such-folder";
  EXPECT_THAT(Save(words, folder).ToString(), HasSubstr(folder));
}

}  // namespace
}  // namespace ferrite::spirv
