#include "providers/vulkan/spirv/patterns.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "absl/strings/str_replace.h"

namespace ferrite::spirv {
namespace {

constexpr std::string_view kText = R"(kernel grid_rank=0 parameters=0 index_bits=32
workgroup size=8
buffer 0 float32 written
buffer 1 float32 workgroup=64
%0 = index local_index
%1 = index constant 4
%2 = index mul %0 %1
%3 = index constant 1
%4 = index constant 2
%5 = index constant 3
%6 = index loop serial %1
%7 = f32 load 1 %2
%8 = index add %2 %3
%9 = f32 load 1 %8
%10 = index add %4 %2
%11 = f32 load 1 %10
%12 = index add %2 %5
%13 = f32 add %7 %9
%14 = f32 load 1 %12
end
)";

kernel::Kernel Changed(std::string_view from, std::string_view to) {
  return kernel::Parse(absl::StrReplaceAll(kText, {{from, to}})).value();
}

int64_t CountLanes(const kernel::Kernel& kernel) {
  return std::ranges::count_if(FindQuadLanes(kernel), &std::optional<QuadLane>::has_value);
}

TEST(Patterns, OnlyAlignedUnbrokenRunsInWorkgroupMemoryAreQuads) {
  EXPECT_EQ(CountLanes(kernel::Parse(kText).value()), 4);
  EXPECT_EQ(CountLanes(Changed("constant 4", "constant 6")), 0);
  EXPECT_EQ(CountLanes(Changed("constant 3", "constant 7")), 0);
  EXPECT_EQ(CountLanes(Changed("load 1", "load 0")), 0);
  EXPECT_EQ(CountLanes(Changed("%13 = f32 add %7 %9", "store 1 %12 %7")), 0);
  EXPECT_EQ(CountLanes(Changed("%13 = f32 add %7 %9", "barrier")), 0);
}

TEST(Patterns, OnlyShortLoopsOverWorkgroupMemoryAreUnrolled) {
  EXPECT_TRUE(RepaysUnrolling(kernel::Parse(kText).value(), 6));
  EXPECT_FALSE(RepaysUnrolling(Changed("constant 4", "constant 4000"), 6));
  EXPECT_FALSE(RepaysUnrolling(Changed("serial %1", "serial %0"), 6));
  EXPECT_FALSE(RepaysUnrolling(Changed("load 1 %8", "load 0 %8"), 6));
}

}  // namespace
}  // namespace ferrite::spirv
