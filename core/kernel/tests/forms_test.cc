// The verifier, and the text and FlatBuffer forms that pass through it.

#include <gmock/gmock.h>

#include "absl/strings/str_replace.h"
#include "core/kernel/math.h"
#include "core/kernel/serialise.h"
#include "core/kernel/tests/helpers.h"

namespace ferrite::kernel {
namespace {

using testing::HasSubstr;

constexpr std::string_view kText = R"(kernel grid_rank=1 parameters=1 index_bits=64
buffer 0 float16
buffer 1 float32 written
%0 = index grid_index 0
%1 = index parameter 0
%2 = f32 constant -0
%3 = u64 constant 18446744073709551615
%4 = f32 constant bits:2143289345
%5 = index loop reducing %1
  %6 = f32 carry max %2
  %7 = f32 load 0 %5
  next %6 %7
end
%10 = bool less %2 %6
%11 = index loop serial %1
  %12 = f32 carry %6
  break_if %10
  next %12 %4
end
if %10
  %17 = f32 sqrt %12
else
  %19 = f32 constant 0.1
end
%21 = f32 phi %17 %19
store 1 %0 %21
)";

Kernel Example() {
  const StatusOr<Kernel> kernel = Parse(kText);
  EXPECT_TRUE(kernel.ok()) << kernel.status();
  return kernel.value_or(Kernel{});
}

StatusOr<Kernel> ThroughFlatBuffer(const Kernel& kernel) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Write(builder, kernel));
  return Read(*flatbuffers::GetRoot<abi::Kernel>(builder.GetBufferPointer()));
}

TEST(Forms, TextIsPrintedAsItWasRead) { EXPECT_EQ(ToText(Example()), kText); }

TEST(Forms, TextMayHaveCommentsNamesAndWindowsLineEnds) {
  const std::string edited = absl::StrReplaceAll(
      kText, {{"end\n", "end  # Done.\r\n\r\n"}, {"\n", "\r\n"}, {"%10", "%positive"}});
  EXPECT_TRUE(Parse("\xEF\xBB\xBF" + edited).value_or(Kernel{}) == Example());
}

TEST(Forms, KernelsSurviveBothRoundTrips) {
  for (const Kernel& kernel : {Example(), MapKernel(DType::kFloat32, DType::kFloat32, Pow),
                               MapKernel(DType::kFloat64, DType::kFloat64, Pow)}) {
    EXPECT_TRUE(Parse(ToText(kernel)).value_or(Kernel{}) == kernel);
    EXPECT_TRUE(ThroughFlatBuffer(kernel).value_or(Kernel{}) == kernel);
  }
}

TEST(Forms, ReadingVerifies) {
  const std::pair<void (*)(Kernel&), const char*> cases[] = {
      {[](Kernel& k) { k.instructions[2].op = static_cast<Op>(200); }, "unknown operation"},
      {[](Kernel& k) { k.instructions[7].operands[0] = 99; }, "each an earlier value"},
      {[](Kernel& k) { k.buffers[0].dtype = static_cast<DType>(8); }, "unknown element type 8"},
  };
  for (const auto& [damage, message] : cases) {
    Kernel kernel = Example();
    damage(kernel);
    EXPECT_THAT(ThroughFlatBuffer(kernel).status().ToString(), HasSubstr(message));
    EXPECT_NE(Fingerprint(kernel), Fingerprint(Example()));
  }
  EXPECT_EQ(Fingerprint(Example()), Fingerprint(Example()));
}

TEST(Forms, EachBrokenRuleIsNamed) {
  struct Case {
    std::string_view from, to, message;
  };
  const Case cases[] = {
      {"index_bits=64", "index_bits=16", "32 or 64 bits"},
      {"grid_index 0", "grid_index 1", "there is no grid axis 1"},
      {"parameter 0", "parameter 1", "there is no parameter 1"},
      {"load 0", "load 2", "there is no buffer 2"},
      {"u64 constant 18446744073709551615", "bool constant 2", "not a constant of type bool"},
      {"less %2 %6", "less %2 %0", "expected f32 for %0, got index"},
      {"sqrt", "not", "(not): cannot give f32 from f32"},
      {"less %2 %6", "less %2 %7", "%7 is used outside its block"},
      {"phi %17 %19", "phi %19 %17", "%19 is used outside its block"},
      {"store 1 %0 %21", "store 1 %11 %21", "%11 is used outside its block"},
      {"store 1 %0 %21", "store 0 %0 %21", "buffer 0 is read-only"},
      {"store 1 %0 %21", "%x = f32 atomic_add 1 %0 %21", "not float32"},
      {"store 1 %0 %21", "if %10", "has no end"},
      {"store 1 %0 %21", "end", "has no if or loop"},
      {"store 1 %0 %21", "else", "has no if"},
      {"store 1 %0 %21", "break_if %10", "directly inside a serial loop"},
      {"%10 = bool", "%x = f32 phi %2 %2\n%10 = bool", "must follow the end of an if"},
      {"next %6 %7", "next %6 %6", "may not read its carry"},
      {"next %6 %7", "store 1 %0 %7", "may not write memory"},
      {"next %6 %7", "", "a carry has no next"},
      {"next %6 %7", "next %6 %7\nnext %6 %7", "each carry of its loop once"},
      {"next %12 %4", "next %12 %4\nbreak_if %10", "may follow a next"},
      {"carry max", "carry sub", "cannot reduce f32 with sub"},
      {"loop serial", "loop parallel", "a parallel loop has no carries"},
      {"sqrt", "cbrt", "line 21: unknown operation 'cbrt'"},
      {"sqrt %12", "sqrt %99", "'%99' is not defined"},
      {"sqrt %12", "sqrt %12 %12", "sqrt takes 1 operands"},
      {"constant 0.1", "constant 0,1", "constant cannot take '0,1'"},
      {"float16", "string", "unknown element type 'string'"},
      {kText, "", "holds no kernel"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(Parse(absl::StrReplaceAll(kText, {{from, to}})).status().ToString(),
                HasSubstr(std::string(message)));
  }
}

}  // namespace
}  // namespace ferrite::kernel
