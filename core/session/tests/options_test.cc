#include "core/session/options.h"

#include "core/session/ports.h"
#include "gmock/gmock.h"

namespace ferrite {
namespace {

using ::testing::HasSubstr;
using Ints = std::vector<int64_t>;

SessionOptions With(const std::string& key, const std::string& value) {
  SessionOptions options;
  EXPECT_EQ(options.Set(key, value), OkStatus());
  return options;
}

std::string Refusal(const std::string& key, const std::string& value) {
  return std::string(SessionOptions().Set(key, value).message());
}

Model TwoInputs() {
  const std::vector<DeclaredDim> shape = {{-1, "batch"}, {3}, {-1, "batch"}};
  return {.inputs = {{"pixels", DType::kFloat32, shape}, {"mask", DType::kBool}},
          .outputs = {{"y", DType::kFloat32, shape}}};
}

Status Admit(const Port& input, DType dtype, const Ints& shape) {
  FERRITE_ASSIGN(Value value, Tensor::Allocate(dtype, shape));
  return AdmitInput(input, value);
}

TEST(Options, AnUnknownKeyGetsASuggestion) {
  EXPECT_THAT(Refusal("optimize", "0"), HasSubstr("did you mean 'optimise'?"));
  EXPECT_THAT(Refusal("zzz", "0"), HasSubstr("'zzz'; the options are 'threads', "));
}

TEST(Options, ABadValueSaysWhatWouldBeRight) {
  EXPECT_EQ(Refusal("optimise", "2"), "option 'optimise': expected 0 or 1, got '2'");
  for (const char* key : {"threads", "memory_budget", "dim.batch", "shape.x", "mask_features",
                          "cooperative_matrix", "cache_limit", "trust_plan"}) {
    for (const char* value : {"-1", "many", "1x", "99999999999999999999", "99999999999G"}) {
      EXPECT_THAT(Refusal(key, value), HasSubstr("expected")) << key << "=" << value;
    }
  }
}

TEST(Options, AMemoryBudgetMayHaveAUnit) {
  EXPECT_EQ(With("memory_budget", "1000").memory_budget, 1000U);
  EXPECT_EQ(With("memory_budget", "3m").memory_budget, 3145728U);
}

TEST(Options, OnlyANumberAfterTheLastColonIsADevice) {
  EXPECT_THAT(With("provider", "vulkan:2").providers[0], testing::FieldsAre("vulkan", 2));
  EXPECT_THAT(With("provider", "/a:b/p.so").providers[0], testing::FieldsAre("/a:b/p.so", 0));
}

TEST(Inputs, MustHaveTheDeclaredTypeRankAndFixedSizes) {
  const Port pixels = TwoInputs().inputs[0];
  EXPECT_EQ(Admit(pixels, DType::kUint8, Ints{2, 3}).message(),
            "input 'pixels': expected float32[batch,3,batch], got uint8[2,3]");
  EXPECT_FALSE(Admit(pixels, DType::kUint8, Ints{2, 3, 2}).ok());
  EXPECT_FALSE(Admit(pixels, DType::kFloat32, Ints{2, 3}).ok());
  EXPECT_FALSE(Admit(pixels, DType::kFloat32, Ints{2, 4, 2}).ok());
}

TEST(Inputs, SizesThatShareANameNeedNotAgree) {
  EXPECT_TRUE(Admit(TwoInputs().inputs[0], DType::kFloat32, Ints{2, 3, 5}).ok());
}

TEST(Inputs, OptionsFixSizesByNameOrByShape) {
  Model model = TwoInputs();
  ASSERT_TRUE(FixSizes(With("dim.batch", "4"), model).ok());
  ASSERT_TRUE(FixSizes(With("shape.mask", "7x0"), model).ok());
  EXPECT_EQ(FixedShape(model.inputs[0]).value(), Ints({4, 3, 4}));
  EXPECT_EQ(FixedShape(model.inputs[1]).value(), Ints({7, 0}));
  EXPECT_EQ(Describe(model.outputs[0]), "float32[4,3,4]");
}

TEST(Inputs, OptionsCannotContradictTheModel) {
  Model model = TwoInputs();
  EXPECT_EQ(FixSizes(With("shape.pixel", "1"), model).message(),
            "unknown input 'pixel'; did you mean 'pixels'? The inputs are 'pixels', 'mask'");
  EXPECT_THAT(FixSizes(With("dim.bach", "1"), model).ToString(), HasSubstr("mean 'batch'"));
  EXPECT_THAT(FixSizes(With("shape.pixels", "1x2x1"), model).ToString(), HasSubstr("expected"));
}

}  // namespace
}  // namespace ferrite
