#include <gmock/gmock.h>

#include <cmath>

#include "absl/strings/str_replace.h"
#include "core/kernel/inliner.h"
#include "core/kernel/tests/helpers.h"

namespace ferrite::kernel {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Runs a kernel whose only bound buffer is `values`.
std::optional<Fault> RunGroups(const Kernel& kernel, int64_t groups, std::vector<float>& values) {
  void* const buffers[] = {values.data()};
  return Interpret(kernel, {.grid = {&groups, 1}, .buffers = buffers});
}

// Each workgroup reverses its four elements.
Kernel Reverse(bool with_barrier) {
  Builder b({2});
  b.SetWorkgroup(4);
  const int shared = b.AddWorkgroupBuffer(DType::kFloat32, 4);
  const int x = b.AddBuffer(DType::kFloat32, true);
  const Expr at = b.GridIndex(0) * 4 + b.LocalIndex();
  b.Store(shared, b.LocalIndex(), b.Load(x, at));
  if (with_barrier) b.Barrier();
  b.Store(x, at, b.Load(shared, 3 - b.LocalIndex()));
  return Finished(b);
}

TEST(Workgroup, ABarrierShowsEachInvocationTheStoresOfTheOthers) {
  std::vector<float> values = {0, 1, 2, 3, 4, 5, 6, 7};
  EXPECT_FALSE(RunGroups(Reverse(true), 2, values));
  EXPECT_THAT(values, ElementsAre(3, 2, 1, 0, 7, 6, 5, 4));
  RunGroups(Reverse(false), 2, values);
  EXPECT_TRUE(std::isnan(values[4]));
}

TEST(Workgroup, ABarrierThatSomeInvocationsSkipIsAFault) {
  Builder b({1});
  b.SetWorkgroup(4);
  b.If(b.LocalIndex() < 2, [&] { b.Barrier(); });
  std::vector<float> none;
  EXPECT_EQ(RunGroups(Finished(b), 1, none).value_or(Fault{}).check, Fault::kDiverged);
}

TEST(Workgroup, EachSubgroupReducesItsOwnValues) {
  Builder b({1});
  b.SetWorkgroup(4, 2);
  const int x = b.AddBuffer(DType::kFloat32, true);
  b.Store(x, b.LocalIndex(), b.SubgroupReduce(Op::kAdd, b.Load(x, b.LocalIndex())));
  std::vector<float> values = {1, 2, 10, 20};
  RunGroups(Finished(b), 1, values);
  EXPECT_THAT(values, ElementsAre(3, 3, 30, 30));
}

constexpr std::string_view kWorkgroupText = R"(kernel grid_rank=1 parameters=0 index_bits=32
workgroup size=8 subgroup=4 rows=8 columns=8 depth=8
buffer 0 float32
buffer 1 float16 workgroup=64
buffer 2 float32 workgroup=64
%0 = index local_index
%1 = index constant 8
%2 = quad load_quad 0 %1
%3 = f32 lane 3 %2
%4 = f32 subgroup_reduce add %3
store 1 %0 %4
barrier
%7 = matrix_a matrix_load 1 %1 %1
%8 = matrix_b matrix_load 1 %1 %1
%9 = matrix_sum constant 0
%10 = matrix_sum matrix_mul_add %7 %8 %9
matrix_store 2 %1 %1 %10
)";

TEST(Workgroup, TheTextFormReadsBack) {
  EXPECT_EQ(ToText(Parse(kWorkgroupText).value()), kWorkgroupText);
}

TEST(Workgroup, EachBrokenRuleIsNamed) {
  const std::array<std::string_view, 3> cases[] = {
      {"size=8", "size=6", "a workgroup of 6 cannot have subgroups of 4"},
      {"subgroup=4", "subgroup=0", "matrices need positive sizes, and a subgroup size"},
      {" rows=8 columns=8 depth=8", "", "workgroup memory cannot hold float16"},
      {"2 float32 workgroup=64", "2 float32", "comes last"},
      {"buffer 0 float32", "buffer 0 float32 written", "needs a read-only buffer"},
      {"lane 3", "lane 4", "there is no lane 4"},
      {"reduce add", "reduce max", "cannot reduce f32 with max"},
      {"matrix_b matrix_load 1", "matrix_b matrix_load 0", "needs workgroup memory of floats"},
      {"%7 %8 %9", "%8 %7 %9", "expected matrix_a for %8"},
      {"matrix_sum constant 0", "matrix_sum constant 1", "not a constant of type matrix_sum"},
      {"f32 lane 3 %2", "quad add %2 %2", "the result cannot be quad"},
      {kWorkgroupText, "kernel grid_rank=0 parameters=0 index_bits=32\nbarrier",
       "needs a workgroup kernel"},
  };
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(Parse(absl::StrReplaceAll(kWorkgroupText, {{from, to}})).status().ToString(),
                HasSubstr(std::string(message)));
  }
}

TEST(Inliner, WritesACopyAtEachPositionWithItsOwnAccumulator) {
  Builder inner({100});
  const Expr i = inner.GridIndex(0);
  const Expr sum = inner.Sum(
      Dim::Symbol(0, 0, 9), [&](const Expr& k) { return inner.Accumulator(Type::kF32) * (k + i); });
  inner.Store(inner.AddBuffer(DType::kFloat32, true), i, sum);
  const Kernel kernel = Finished(inner);

  Builder outer({1});
  Inliner inliner(outer, kernel, {Expr(3)}, {outer.AddBuffer(DType::kFloat32, true)});
  inliner.Write(std::array{Expr(Dim(0))}, 1.0);
  inliner.Write(std::array{Expr(Dim(2))}, 10.0);
  std::vector<float> values(3);
  RunGroups(Finished(outer), 1, values);
  EXPECT_THAT(values, ElementsAre(0 + 1 + 2, 0, 20 + 30 + 40));
}

}  // namespace
}  // namespace ferrite::kernel
