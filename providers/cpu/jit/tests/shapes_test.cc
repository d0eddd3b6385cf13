// The kernels that take the time in real models: what they compute, and the code that they get.

#include <asmjit/core.h>
#include <gmock/gmock.h>

#include <cstdio>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/kernel/builder.h"
#include "core/kernel/math.h"
#include "providers/cpu/jit/emit.h"
#include "providers/cpu/jit/tests/differential.h"

namespace ferrite::cpu {
namespace {

using kernel::Builder;
using kernel::Expr;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t kColumns = 96;

kernel::Kernel Epilogue(const std::function<Expr(const Expr&)>& activation) {
  Builder b({Dim(100), Dim(kColumns)});
  const Expr at = b.GridIndex(0) * kColumns + b.GridIndex(1);
  const Expr bias = b.Load(b.AddBuffer(DType::kFloat32, false), b.GridIndex(1));
  const Expr residual = b.Load(b.AddBuffer(DType::kFloat32, false), at);
  const Expr result = activation(b.Accumulator(kernel::Type::kF32) + bias) + residual;
  b.Store(b.AddBuffer(DType::kFloat32, true), at, result);
  return b.Finish()->kernel;
}

Expr Relu(const Expr& x) { return Max(x, 0.0); }

kernel::Kernel Softmax() {
  Builder b({Dim(100)});
  const int in = b.AddBuffer(DType::kFloat32, false);
  const int out = b.AddBuffer(DType::kFloat32, true);
  const Expr row = b.GridIndex(0) * kColumns;
  const Expr most =
      b.Reduce(kernel::Op::kMax, kColumns, [&](const Expr& j) { return b.Load(in, row + j); });
  const auto weight = [&](const Expr& j) { return Exp(b.Load(in, row + j) - most); };
  const Expr scale = 1.0 / b.Sum(kColumns, weight);
  b.ParallelFor(kColumns, [&](const Expr& j) { b.Store(out, row + j, weight(j) * scale); });
  return b.Finish()->kernel;
}

// The listing of each loop that holds no other label.
std::vector<std::string> StraightLoops(const kernel::Kernel& kernel, const Isa& isa = {},
                                       int64_t few_columns = 0) {
  asmjit::StringLogger listing;
  asmjit::CodeHolder code;
  code.init(asmjit::Environment::host());
  code.setLogger(&listing);
  EXPECT_TRUE(EmitKernel(kernel, few_columns, isa, code).ok());
  std::vector<std::string> loops;
  std::string label = "none";
  std::string body;
  for (absl::string_view line : absl::StrSplit(listing.data(), '\n')) {
    if (absl::EndsWith(line, ":")) {
      label = absl::StrCat(" ", line.substr(0, line.size() - 1));
      body.clear();
    }
    absl::StrAppend(&body, line, "\n");
    if (absl::EndsWith(line, label)) loops.push_back(body);
  }
  return loops;
}

TEST(HotLoops, AreVectorsThatNeverTouchTheStack) {
  const auto silu = [](const Expr& x) { return x * Sigmoid(x); };
  const auto hard_swish = [](const Expr& x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0.0, 1.0); };
  for (const kernel::Kernel& kernel : {Epilogue(Relu), Epilogue(hard_swish), Epilogue(silu),
                                       Epilogue(kernel::Gelu), Epilogue(kernel::Tanh), Softmax()}) {
    for (const auto& [isa, registers] : {std::pair{kAvx2, "ymm"}, {kAvx512, "zmm"}}) {
      const std::vector<std::string> loops = StraightLoops(kernel, isa);
      EXPECT_FALSE(loops.empty());
      for (const std::string& loop : loops) {
        EXPECT_THAT(loop, HasSubstr(registers));
        EXPECT_THAT(loop, Not(HasSubstr("rsp")));
      }
    }
  }
}

TEST(HotLoops, HaveTheWidthOfTheInstructionSet) {
  const std::vector<std::string> loops = StraightLoops(Softmax(), {.lanes = 4});
  EXPECT_EQ(loops.size(), 3u);
  for (const std::string& loop : loops) {
    EXPECT_THAT(loop, HasSubstr("vmovups xmm"));
    EXPECT_THAT(loop, Not(HasSubstr("ymm")));
  }
}

TEST(HotLoops, RunDownTheRowsOfASingleColumn) {
  Builder b({Dim(100), Dim(1)});
  const Expr result = Sigmoid(b.Accumulator(kernel::Type::kF32));
  b.Store(b.AddBuffer(DType::kFloat32, true), b.GridIndex(0), result);
  EXPECT_THAT(StraightLoops(b.Finish()->kernel, {}, 1), testing::Contains(HasSubstr("vdivps ymm")));
}

// Keeps `count` values alive at once, by reading all before writing any.
kernel::Kernel Crowded(int count) {
  Builder b({Dim(kColumns)});
  const int data = b.AddBuffer(DType::kFloat32, true);
  const auto at = [&](int row) { return b.GridIndex(0) + row * kColumns; };
  std::vector<Expr> rows;
  for (int row = 0; row < count; ++row) rows.push_back(b.Load(data, at(row)));
  Expr sum = rows[0];
  for (int row = 1; row < count; ++row) sum = sum + rows[row];
  for (int row = 0; row < count; ++row) b.Store(data, at(row), sum - rows[row]);
  return b.Finish()->kernel;
}

struct Prologue {
  int64_t frame = 0;
  std::vector<int64_t> probes;  // Distances below the stack pointer on entry.
  std::string text;
};

Prologue WindowsPrologue(const kernel::Kernel& kernel) {
  asmjit::Environment windows = asmjit::Environment::host();
  windows.setPlatform(asmjit::Platform::kWindows);
  asmjit::StringLogger listing;
  asmjit::CodeHolder code;
  code.init(windows);
  code.setLogger(&listing);
  EXPECT_TRUE(EmitKernel(kernel, 0, {}, code).ok());
  Prologue prologue = {.text = listing.data()};
  const std::vector<std::string> lines = absl::StrSplit(prologue.text, '\n');
  for (const std::string& line : lines) {
    int bytes = 0;
    if (std::sscanf(line.c_str(), " test dword ptr [rsp-%d]", &bytes) == 1) {
      EXPECT_EQ(prologue.frame, 0) << "a probe comes after the stack pointer has moved";
      prologue.probes.push_back(bytes);
    }
    if (absl::StrContains(line, "push ")) prologue.frame += 8;
    if (std::sscanf(line.c_str(), " sub rsp, %d", &bytes) == 1) prologue.frame += bytes;
  }
  return prologue;
}

TEST(WindowsFrames, AreUnderAPageForCommonKernels) {
  for (const kernel::Kernel& kernel : {Epilogue(kernel::Gelu), Softmax()}) {
    const Prologue prologue = WindowsPrologue(kernel);
    EXPECT_LT(prologue.frame, 4096);
    EXPECT_THAT(prologue.probes, testing::IsEmpty());
  }
}

TEST(WindowsFrames, TouchEachPageInTurnWhenLarger) {
  const Prologue prologue = WindowsPrologue(Crowded(400));
  ASSERT_GT(prologue.frame, 2 * 4096);
  int64_t touched = 0;
  for (const int64_t probe : prologue.probes) {
    EXPECT_EQ(probe, touched + 4096);
    touched = probe;
  }
  EXPECT_LT(prologue.frame - touched, 4096);
}

TEST(WindowsFrames, SaveTheVectorRegistersThatTheCallerKeeps) {
  const std::string listing = WindowsPrologue(Crowded(20)).text;
  for (int id = 6; id < 16; ++id) {
    EXPECT_THAT(listing, testing::ContainsRegex(absl::StrCat("vmovaps .*rsp.*, xmm", id, "\n")));
  }
}

TEST_P(EveryWidth, AKernelWithALargeFrameRuns) {
  constexpr int kRows = 400;
  const int64_t begin[] = {0};
  const int64_t end[] = {kColumns};
  std::vector<float> data(kRows * kColumns, 1);
  void* const buffers[] = {data.data()};
  const KernelArguments arguments{buffers, nullptr, begin, end};
  (*jit_.Compile(Crowded(kRows)))(&arguments);
  EXPECT_THAT(data, testing::Each(kRows - 1));
}

TEST_P(EveryWidth, AnEpilogueFinishesItsTileAndNothingElse) {
  constexpr int64_t kStride = 40;
  const int64_t begin[] = {2, 11};
  const int64_t end[] = {5, 48};
  std::vector<float> tile(3 * kStride), bias(kColumns), residual(6 * kColumns, 0.5f);
  std::vector<float> result(6 * kColumns, -7);
  for (size_t k = 0; k < tile.size(); ++k) tile[k] = static_cast<float>(k);
  for (size_t k = 0; k < bias.size(); ++k) bias[k] = -2.0f * static_cast<float>(k);
  void* const buffers[] = {bias.data(), residual.data(), result.data()};
  const KernelArguments arguments{buffers, nullptr, begin, end, tile.data(), kStride};
  (*jit_.Compile(Epilogue(Relu)))(&arguments);

  for (int64_t row = 0; row < 6; ++row) {
    for (int64_t column = 0; column < kColumns; ++column) {
      const bool inside = row >= 2 && row < 5 && column >= 11 && column < 48;
      const int64_t sum = (row - 2) * kStride + (column - 11) - 2 * column;
      EXPECT_EQ(result[row * kColumns + column], inside ? std::max<int64_t>(sum, 0) + 0.5 : -7);
    }
  }
}

TEST_P(EveryWidth, ABadIndexIsRecordedAndTouchesNothing) {
  Builder b({Dim(3), Dim(20)});
  const Expr token = b.Load(b.AddBuffer(DType::kInt64, false), b.GridIndex(0));
  const int table = b.AddBuffer(DType::kFloat32, false);
  const int out = b.AddBuffer(DType::kFloat32, true);
  b.If(
      token >= 0 && token < 2,
      [&] {
        const Expr row = Convert(token, kernel::Type::kIndex);
        b.Store(out, b.GridIndex(0) * 20 + b.GridIndex(1),
                b.Load(table, row * 20 + b.GridIndex(1)));
      },
      [&] { b.Fault(4, token); });
  int64_t tokens[] = {1, 1LL << 40, -3};
  std::vector<float> rows(40, 2), result(60, 0);
  void* const buffers[] = {tokens, rows.data(), result.data()};
  const int64_t begin[] = {0, 0};
  const int64_t end[] = {3, 20};
  FaultRecord fault;
  const KernelArguments arguments{.buffers = buffers, .begin = begin, .end = end, .fault = &fault};
  (*jit_.Compile(b.Finish()->kernel))(&arguments);

  EXPECT_EQ(fault.check, 4);
  EXPECT_EQ(fault.value, 1LL << 40);
  for (size_t k = 0; k < result.size(); ++k) EXPECT_EQ(result[k], k < 20 ? 2 : 0);
}

TEST(Jit, CompilesEqualKernelsOnce) {
  Jit jit({});
  EXPECT_EQ(*jit.Compile(Softmax()), *jit.Compile(Softmax()));
  EXPECT_NE(*jit.Compile(Softmax()), *jit.Compile(Epilogue(Relu)));
  EXPECT_EQ(jit.compiled_count(), 2u);
}

}  // namespace
}  // namespace ferrite::cpu
