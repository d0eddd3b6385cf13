#include "providers/d3d12/checker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "providers/gpu/recorder.h"

namespace ferrite::d3d12 {
namespace {

using ::testing::HasSubstr;

class FakeBuffer final : public Resource {
 public:
  explicit FakeBuffer(State home = State::kCommon) : Resource(home) {}

  gpu::Slice Part(int64_t number) { return {this, number * 256, 256}; }
  int64_t size() const override { return 4096; }
  std::byte* mapped() const override { return nullptr; }
  Status Flush(int64_t, int64_t) override { return OkStatus(); }
  Status Invalidate(int64_t, int64_t) override { return OkStatus(); }
};

class Scripts : public testing::Test {
 protected:
  void Launch(const gpu::Slice& from, const gpu::Slice& to) {
    recorder_.AddLaunch({&pipeline_}, std::array{from, to});
  }
  Script Finish() {
    return Translate(recorder_.Finish(parameters_.Part(0)),
                     {.zeros = upload_.Part(15).Part(0, 64), .bounce = {&bounce_, 0, 96}});
  }
  static std::string Verdict(const Script& script) {
    return std::string(CheckScript(script, script.views.size()).message());
  }

  // Uploads twice to one place, runs a chain of kernels with a copy within the arena, and
  // downloads.
  Script Inference() {
    recorder_.AddCopy(upload_.Part(0), arena_.Part(0));
    recorder_.AddCopy(upload_.Part(1), arena_.Part(0));
    recorder_.AddClear(other_.Part(0));
    Launch(arena_.Part(0), arena_.Part(1));
    Launch(arena_.Part(1), arena_.Part(2));
    recorder_.AddCopy(arena_.Part(2), arena_.Part(3));
    Launch(arena_.Part(3), other_.Part(0));
    recorder_.AddCopy(other_.Part(0), readback_.Part(0));
    return Finish();
  }

  template <typename Kind>
  static std::vector<size_t> Positions(const Script& script) {
    std::vector<size_t> found;
    for (size_t at = 0; at < script.calls.size(); ++at) {
      if (std::holds_alternative<Kind>(script.calls[at])) found.push_back(at);
    }
    return found;
  }
  static Script Without(Script script, size_t at, size_t count = 1) {
    script.calls.erase(script.calls.begin() + at, script.calls.begin() + at + count);
    return script;
  }

  const gpu::Pipeline pipeline_{
      kernel::Kernel{.buffers = {{DType::kFloat32, false}, {DType::kFloat32, true}}}};
  FakeBuffer arena_;
  FakeBuffer other_;
  FakeBuffer parameters_;
  FakeBuffer bounce_;
  FakeBuffer upload_{State::kUpload};
  FakeBuffer readback_{State::kCopyTarget};
  gpu::Recorder recorder_;
};

TEST_F(Scripts, RemovingAnyTransitionFails) {
  const Script script = Inference();
  ASSERT_EQ(Verdict(script), "");
  ASSERT_GT(Positions<Transition>(script).size(), 10U);
  for (const size_t at : Positions<Transition>(script)) {
    EXPECT_THAT(Verdict(Without(script, at)), HasSubstr("a transition is missing")) << at;
  }
}

TEST_F(Scripts, RemovingTheBarrierBetweenDependentDispatchesFails) {
  const Script script = Inference();
  EXPECT_THAT(Verdict(Without(script, Positions<ViewBarrier>(script).front())),
              HasSubstr("a barrier is missing"));
}

TEST_F(Scripts, TwoCopiesToOnePlaceNeedTransitionsBetweenThem) {
  Script script = Inference();
  const size_t between = Positions<gpu::Copy>(script).front() + 1;
  script = Without(script, between, 2);
  EXPECT_THAT(Verdict(script), HasSubstr("a barrier is missing"));
  script.calls.emplace(script.calls.begin() + between, ViewBarrier{});
  EXPECT_THAT(Verdict(script), HasSubstr("a barrier is missing"));
}

TEST_F(Scripts, IndependentDispatchesHaveNothingBetweenThem) {
  Launch(arena_.Part(0), arena_.Part(1));
  Launch(arena_.Part(0), other_.Part(0));
  const std::vector<size_t> dispatches = Positions<Dispatch>(Finish());
  EXPECT_EQ(dispatches.at(1), dispatches.at(0) + 1);
}

TEST_F(Scripts, ATableNeedsItsHeapAndEverySlot) {
  Script script = Inference();
  EXPECT_THAT(Verdict(Without(script, Positions<SetHeap>(script).at(0))),
              HasSubstr("has not set its descriptor heap"));
  EXPECT_THAT(CheckScript(script, script.views.size() - 1).message(), HasSubstr("overflow"));
  script.views.pop_back();
  EXPECT_THAT(Verdict(script), HasSubstr("slot 1 of the descriptor table is empty"));
}

TEST_F(Scripts, ABufferCannotBeInTwoStatesOrLeaveItsHeaps) {
  const Script within = {{Transition{&arena_, State::kCommon, State::kCopySource},
                          gpu::Copy{arena_.Part(0), arena_.Part(1)}}};
  EXPECT_THAT(Verdict(within), HasSubstr("in the state COPY_SOURCE, not COPY_DEST"));
  EXPECT_THAT(Verdict({{Transition{&upload_, State::kUpload, State::kCopyTarget}}}),
              HasSubstr("heap fixes its state"));
}

TEST_F(Scripts, RandomCommandsTranslateCleanly) {
  std::mt19937 random(1);
  const auto pick = [&] { return (random() % 2 ? arena_ : other_).Part(random() % 4); };
  for (int round = 0; round < 200; ++round) {
    recorder_.Reset();
    for (int k = 0; k < 12; ++k) {
      const gpu::Slice from = pick();
      const gpu::Slice to = pick();
      const int kind = random() % 4;
      if (kind == 0 || from == to) {
        recorder_.AddClear(to);
      } else if (kind == 1) {
        recorder_.AddCopy(from, to);
      } else {
        Launch(from, to);
      }
    }
    ASSERT_EQ(Verdict(Finish()), "") << "round " << round;
  }
}

TEST(Lists, MayBeSubmittedAgainOnlyWhenFinishedAndNotReset) {
  ListChecker list;
  EXPECT_THAT(list.Execute().message(), HasSubstr("without a recording"));
  list.Closed();
  EXPECT_EQ(list.Execute(), OkStatus());
  EXPECT_THAT(list.Execute().message(), HasSubstr("a running list was submitted again"));
  EXPECT_THAT(list.Reset().message(), HasSubstr("a running list was reset"));
  list.Finished();
  EXPECT_EQ(list.Execute(), OkStatus());
  list.Finished();
  EXPECT_EQ(list.Reset(), OkStatus());
  EXPECT_THAT(list.Execute().message(), HasSubstr("without a recording"));
}

}  // namespace
}  // namespace ferrite::d3d12
