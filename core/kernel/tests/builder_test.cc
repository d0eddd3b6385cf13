#include <gmock/gmock.h>

#include <numeric>

#include "core/kernel/tests/helpers.h"

namespace ferrite::kernel {
namespace {

using testing::HasSubstr;
using Ints = std::vector<int32_t>;
using Values = Builder::Values;

// The number of ifs and loops around each instruction of one kind.
std::vector<int> Depths(const Kernel& kernel, Op op) {
  std::vector<int> depths;
  int depth = 0;
  for (const Instruction& in : kernel.instructions) {
    if (in.op == op) depths.push_back(depth);
    depth += in.op == Op::kIf || in.op == Op::kLoop ? 1 : in.op == Op::kEnd ? -1 : 0;
  }
  return depths;
}

// A kernel of one point. Its input holds 10, 11, 12 and so on.
class BuilderTest : public testing::Test {
 protected:
  Expr In(const Expr& index) { return b.Load(input, index); }
  void Out(const Expr& index, const Expr& value) { b.Store(output, index, value); }
  static Expr Int(const Expr& value) { return Convert(value, Type::kI32); }
  std::string Mistake() { return std::string(b.Finish().status().message()); }

  Ints Run(size_t outputs) {
    Ints in(64), out(outputs);
    std::iota(in.begin(), in.end(), 10);
    void* const buffers[] = {in.data(), out.data()};
    fault = Interpret(Finished(b), {.buffers = buffers});
    return out;
  }

  Builder b{{}};
  const int input = b.AddBuffer(DType::kInt32, false);
  const int output = b.AddBuffer(DType::kInt32, true);
  std::optional<Fault> fault;
};

TEST(Builder, SumsRowsAsTheManualShows) {
  const Dim rows = Dim::Symbol(0, 2, 100);
  const Dim n = Dim::Symbol(1, 2, 100);
  Builder b({rows});
  const int x = b.AddBuffer(DType::kFloat32, false);
  const int y = b.AddBuffer(DType::kFloat32, true);
  const Expr row = b.GridIndex(0);
  b.Store(y, row, b.Sum(n, [&](const Expr& k) { return b.Load(x, row * n + k); }));
  EXPECT_EQ("\n" + ToText(Finished(b)), R"(
kernel grid_rank=1 parameters=1 index_bits=32
buffer 0 float32
buffer 1 float32 written
%0 = index parameter 0
%1 = index grid_index 0
%2 = index mul %0 %1
%3 = f32 constant 0
%4 = index loop reducing %0
  %5 = f32 carry add %3
  %6 = index add %4 %2
  %7 = f32 load 0 %6
  next %5 %7
end
store 1 %1 %5
)");
}

TEST_F(BuilderTest, EqualValuesAreEmittedOnceAndUnusedOnesDropped) {
  b.Evaluate(In(2) - b.Sum(Dim::Symbol(0, 0, 9), [&](const Expr& k) { return In(k); }));
  Out(0, In(0) * In(1) + In(1) * In(0));
  const Kernel kernel = Finished(b);
  EXPECT_EQ(Count(kernel, Op::kLoad), 2);
  EXPECT_EQ(Count(kernel, Op::kMul), 1);
  EXPECT_EQ(Count(kernel, Op::kLoop), 0);
  EXPECT_EQ(kernel.parameter_count, 0);
}

TEST_F(BuilderTest, LoadsOfAWrittenBufferSeeEachStore) {
  b.For(3, [&](const Expr&) { Out(0, b.Load(output, 0) + 2); });
  Out(1, b.Load(output, 0));
  EXPECT_EQ(Run(2), (Ints{6, 6}));
}

TEST_F(BuilderTest, InvariantsLeaveALoopThatCertainlyRuns) {
  b.ParallelFor(4, [&](const Expr& k) { Out(k, In(0) * In(1) - Int(k)); });
  EXPECT_EQ(Depths(Finished(b), Op::kMul), Ints{0});
  EXPECT_EQ(Run(4), (Ints{110, 109, 108, 107}));
}

TEST_F(BuilderTest, LoadsStayBehindTheirGuards) {
  b.For(Dim::Symbol(0, 0, 9), [&](const Expr& k) { Out(k, In(0)); });
  b.If(b.Iteration() > 0, [&] { b.For(4, [&](const Expr& k) { Out(k, In(1)); }); });
  b.For(4, [&](const Expr& k) {
    b.BreakIf(k == b.Iteration());
    Out(k, In(2));
  });
  EXPECT_EQ(Depths(Finished(b), Op::kLoad), (Ints{1, 1, 1}));
}

TEST_F(BuilderTest, ChooseLoadsOnlyTheChosenSide) {
  b.For(3, [&](const Expr& k) {
    Out(k, b.Choose(
               k < 1, [] { return Expr(-1); }, [&] { return In(k - 1) * 2; }));
  });
  EXPECT_EQ(Depths(Finished(b), Op::kLoad), Ints{2});
  EXPECT_EQ(Run(3), (Ints{-1, 20, 22}));
}

TEST_F(BuilderTest, CarriesChangeTogether) {
  const Values last = b.Fold(10, {Int(1), Int(0)}, [](const Expr&, const Values& s) {
    return Values{s[0] + s[1], s[0]};
  });
  Out(0, last[0] + last[1]);
  EXPECT_EQ(Run(1), Ints{144});
}

TEST_F(BuilderTest, BreakKeepsTheStateThatTheIterationWasGiven) {
  int at = 0;
  for (const auto& [count, stop] : {std::pair{5, 12}, {1, 10}, {1, 99}, {0, 99}}) {
    Out(at++, b.Fold(count, {100}, [&, stop = stop](const Expr& k, const Values& s) {
      b.BreakIf(In(k) == stop);
      b.BreakIf(In(k) < 0);
      return Values{s[0] + 1};
    })[0]);
  }
  EXPECT_EQ(Run(4), (Ints{102, 100, 101, 100}));
}

TEST_F(BuilderTest, ReductionsStartFromTheIdentity) {
  const auto term = [&](const Expr& k) { return In(k); };
  Out(0, b.Sum(3, term));
  Out(1, b.Reduce(Op::kMul, 2, term));
  Out(2, b.Reduce(Op::kMax, 0, term));
  Out(3, b.Reduce(Op::kMin, Convert(In(0) - 7, Type::kIndex), [](const Expr& k) { return k + 5; }));
  Out(4, b.Sum(1, term));
  EXPECT_EQ(Run(5), (Ints{33, 110, INT32_MIN, 5, 10}));
}

TEST_F(BuilderTest, HoistedWorkGoesBeforeTheInnerLoop) {
  b.For(2, [&](const Expr& row) {
    b.ParallelFor(3, [&](const Expr& column) {
      const Expr total = b.Hoisted({&row, 1}, [&] {
        EXPECT_EQ(b.OpenLoops().size(), 1);
        EXPECT_FALSE(b.IsVisible(column));
        const Expr least = b.Hoisted(
            {}, [&] { return b.Reduce(Op::kMin, 6, [&](const Expr& k) { return In(k); }); });
        return b.Sum(3, [&](const Expr& k) { return In(row * 3 + k) - least; });
      });
      EXPECT_TRUE(b.IsVisible(total + column));
      Out(row * 3 + column, total + column);
    });
  });
  EXPECT_EQ(Depths(Finished(b), Op::kLoop), (Ints{0, 0, 1, 1}));
  EXPECT_EQ(Run(6), (Ints{3, 4, 5, 12, 13, 14}));
}

TEST_F(BuilderTest, AtomicsGiveTheOldValueAndTheFirstFaultStands) {
  b.Atomic(Op::kAtomicAdd, output, 0, 5);
  Out(1, b.Atomic(Op::kAtomicCompareSwap, output, 0, 5, 9));
  b.Atomic(Op::kAtomicCompareSwap, output, 0, 5, 1);
  b.Atomic(Op::kAtomicMin, output, 2, -4);
  b.For(3, [&](const Expr& k) { b.If(k > 0, [&] { b.Fault(7, In(k)); }); });
  EXPECT_EQ(Run(3), (Ints{9, 5, -4}));
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->check, 7);
  EXPECT_EQ(fault->value, 11);
}

TEST_F(BuilderTest, AnAddressCostsOneAdditionInTheInnerLoop) {
  const Dim n = Dim::Symbol(0, 1, 99), m = Dim::Symbol(1, 1, 99);
  b.For(4, [&](const Expr& i) {
    b.For(n, [&](const Expr& j) {
      Out(j + Convert(In(i), Type::kIndex) + i * (n * m + n) + m * 2 + 1, 0);
    });
  });
  const StatusOr<BuiltKernel> built = b.Finish();
  ASSERT_TRUE(built.ok()) << built.status();
  EXPECT_EQ(Depths(built->kernel, Op::kAdd), (Ints{1, 1, 2}));
  Shape sizes;
  for (const Parameter& parameter : built->parameters) sizes.push_back(parameter.size);
  EXPECT_TRUE(std::ranges::is_permutation(sizes, Shape{n, n * m + n, m * 2 + 1}))
      << ToString(sizes);
}

TEST_F(BuilderTest, IndexDivisionRoundsDown) {
  b.For(5, [&](const Expr& k) { Out(k, (k - 3) / 2 * 10 + k % 3); });
  EXPECT_EQ(Count(Finished(b), Op::kFloorMod), 0);
  EXPECT_EQ(Run(5), (Ints{-20, -9, -8, 0, 1}));
}

TEST_F(BuilderTest, DeepExpressionsNeedNoDeepStack) {
  Expr x = In(0);
  for (int k = 0; k < 200000; ++k) x = (x ^ x) + 1;
  EXPECT_TRUE(b.IsVisible(x));
  Out(0, x);
  EXPECT_EQ(Run(1), Ints{1});
}

TEST_F(BuilderTest, ReportsMixedTypes) {
  Out(0, -(In(0) + Convert(In(1), Type::kF32)) * 2);
  EXPECT_THAT(Mistake(), HasSubstr("cannot apply add to i32 and f32"));
}

TEST_F(BuilderTest, ReportsAStoreOfTheWrongType) {
  Out(0, In(0) > 0);
  EXPECT_THAT(Mistake(), HasSubstr("the value of a store must be i32, not bool"));
}

TEST_F(BuilderTest, ReportsStateThatEscapesItsLoop) {
  Expr escaped;
  b.Fold(3, {Int(0)}, [&](const Expr&, const Values& s) { return Values{escaped = s[0] + 1}; });
  EXPECT_FALSE(b.IsVisible(escaped));
  Out(0, escaped);
  EXPECT_THAT(Mistake(), HasSubstr("the i32 value of a carry is used outside its block"));
}

TEST_F(BuilderTest, ReportsACounterThatEscapesItsLoop) {
  Expr escaped;
  b.For(3, [&](const Expr& k) { escaped = k; });
  Out(escaped, 0);
  EXPECT_THAT(Mistake(), HasSubstr("outside its loop"));
}

TEST_F(BuilderTest, SurvivesUndefinedExpressions) {
  const auto nothing = [](auto&&...) { return Expr(); };
  Out(Expr(), b.Choose(Expr(), nothing, nothing) + b.Sum(Expr(), nothing));
  b.Fold(2, {Expr()}, [](const Expr&, const Values&) { return Values{}; });
  b.Store(9, 0, b.Load(-1, 0));
  EXPECT_THAT(Mistake(), HasSubstr("undefined"));
}

TEST(Interpreter, AccumulatorsAreDenseOverTheGrid) {
  Builder b({2, 3});
  b.Store(b.AddBuffer(DType::kInt8, true), b.GridIndex(1) * 2 + b.GridIndex(0),
          b.Accumulator(Type::kI32));
  const Ints accumulator = {1, 2, 3, 4, 5, 255};
  std::vector<int8_t> out(6);
  const int64_t grid[] = {2, 3};
  void* const buffers[] = {out.data()};
  Interpret(Finished(b), {.grid = grid, .buffers = buffers, .accumulator = accumulator.data()});
  EXPECT_EQ(out, (std::vector<int8_t>{1, 4, 2, 5, 3, -1}));
}

}  // namespace
}  // namespace ferrite::kernel
