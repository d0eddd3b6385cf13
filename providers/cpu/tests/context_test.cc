#include "providers/cpu/context.h"

#include <gmock/gmock.h>

#include "core/kernel/builder.h"
#include "core/kernel/serialise.h"
#include "providers/cpu/processor.h"

namespace ferrite::cpu {
namespace {

using testing::Each;

// Takes the tasks backwards, handing them to the workers in turn.
void Backwards(void*, int64_t count, ferrite_task task, void* closure) {
  while (count-- > 0) task(closure, count, static_cast<int32_t>(count % 3));
}

// Its one step repeats sizes[1] times over sizes[0] elements. It adds the iteration's number to
// each, and faults on one that is negative.
class RepeatProgram : public testing::Test {
 protected:
  void SetUp() override {
    kernel::Builder b({Dim(1000)});
    const int data = b.AddBuffer(DType::kInt32, true);
    const kernel::Expr x = b.Load(data, b.GridIndex(0));
    b.If(x < 0, [&] { b.Fault(2, x); });
    b.Store(data, b.GridIndex(0), x + b.Iteration());

    flatbuffers::FlatBufferBuilder out;
    const std::vector kernels = {kernel::Write(out, b.Finish()->kernel)};
    const std::vector grid = {abi::Size(0, 0)};
    const std::vector parameters = {abi::Size(0, 2)};
    const std::vector bindings = {abi::Binding(abi::Size(0, -1), abi::Size(0, 3), 0)};
    const std::vector launches = {abi::CreateLaunchDirect(out, 0, &grid, &parameters, &bindings)};
    const abi::Size count(0, 1);
    const std::vector steps = {abi::CreateStep(
        out, abi::Work::Repeat, abi::CreateRepeatDirect(out, &count, 2, &launches).Union())};
    out.Finish(abi::CreateProgramDirect(out, 1, 4, 1, &kernels, &steps));
    program_ = *Program::Compile(jit_, {out.GetBufferPointer(), out.GetSize()});
    context_.emplace(*program_, threads_);
  }

  Status Run(std::vector<int32_t>& data, int64_t repeats, int32_t (*cancelled)(void*) = nullptr) {
    const int64_t sizes[] = {std::ssize(data), repeats, 0, 4 * std::ssize(data)};
    void* const buffers[] = {data.data()};
    return context_->Run({sizeof(ferrite_submission), sizes, buffers, cancelled});
  }

  Jit jit_{Isa{}};
  const ferrite_services services_{.thread_count = 3, .parallel_for = Backwards};
  const Threads threads_{services_};
  std::unique_ptr<Program> program_;
  std::optional<Context> context_;
};

TEST_F(RepeatProgram, RunsEverySizeWithOneCompilation) {
  for (size_t size : {0, 5, 100'001}) {
    std::vector<int32_t> data(size, 1);
    ASSERT_TRUE(Run(data, 4).ok());
    EXPECT_THAT(data, Each(1 + 0 + 1 + 2 + 3));
    EXPECT_EQ(context_->fault().step, -1);
  }
  EXPECT_EQ(jit_.compiled_count(), 1u);
}

TEST_F(RepeatProgram, StopsAtAFaultFromAnyWorkerAndForgetsItAfterwards) {
  std::vector<int32_t> data(100'001, 0);
  data[50'000] = -9;
  ASSERT_TRUE(Run(data, 4).ok());
  EXPECT_THAT(context_->fault(), testing::FieldsAre(0, 2, -9));
  EXPECT_EQ(data[0], 0);

  data[50'000] = 0;
  ASSERT_TRUE(Run(data, 4).ok());
  EXPECT_EQ(context_->fault().step, -1);
}

TEST_F(RepeatProgram, DoesNothingOnceCancelled) {
  std::vector<int32_t> data(5, 0);
  EXPECT_TRUE(absl::IsCancelled(Run(data, 4, [](void*) { return 1; })));
  EXPECT_THAT(data, Each(0));
}

TEST(ChooseIsa, TreatsTheOptionOnlyAsACap) {
  const char* best = nullptr;
  for (const Isa& isa : kIsas) {
    if (ProcessorHas(isa)) best = isa.name;
    EXPECT_STREQ(ChooseIsa(isa.name)->name, best);
  }
  EXPECT_STREQ(ChooseIsa(nullptr)->name, best);
  EXPECT_THAT(
      std::string(ChooseIsa("sse2").status().message()),
      testing::HasSubstr("expected one of avx2, avx2_vnni, avx512, avx512_vnni, got 'sse2'"));
}

}  // namespace
}  // namespace ferrite::cpu
