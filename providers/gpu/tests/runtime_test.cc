#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <new>
#include <numeric>

#include "core/kernel/builder.h"
#include "providers/gpu/checker.h"
#include "providers/gpu/context.h"
#include "providers/gpu/probe.h"
#include "providers/gpu/tests/interpreted_backend.h"

namespace ferrite::gpu {
namespace {

using kernel::Builder;
using kernel::Expr;
using kernel::Type;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using Floats = std::vector<float>;

Dim Size(int slot) { return Dim::Symbol(slot, 0, 1 << 20); }

Floats Counting(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

// One invocation for each point.
StepDispatches MakeStep(const Shape& groups, std::vector<Range> ranges,
                        const std::function<void(Builder&)>& body) {
  Builder builder(groups);
  builder.SetWorkgroup(1);
  body(builder);
  kernel::BuiltKernel built = builder.Finish().value();
  Dispatch dispatch = {std::move(built.kernel), groups, {}, std::move(ranges), 1};
  for (const kernel::Parameter& each : built.parameters) dispatch.parameters.push_back(each.size);
  return {{std::move(dispatch)}};
}

// to = from + 1, over `count` floats.
StepDispatches Increment(const Dim& count, Range from, Range to) {
  from.bytes = to.bytes = count * 4;
  return MakeStep({count}, {from, to}, [](Builder& b) {
    const int x = b.AddBuffer(DType::kFloat32, false);
    b.Store(b.AddBuffer(DType::kFloat32, true), b.GridIndex(0), b.Load(x, b.GridIndex(0)) + 1);
  });
}

class Runtime : public ::testing::Test {
 protected:
  // Opened at first use, so that a test can set the limits before.
  Device& device() {
    if (!device_) device_ = std::make_unique<Device>(OpenInterpreted(hardware_), options_);
    return *device_;
  }

  template <typename T>
  void Add(const std::vector<T>& values) {
    const auto bytes = static_cast<int64_t>(values.size() * sizeof(T));
    buffers_.push_back(device().tensors.Allocate(bytes).value());
    ASSERT_EQ(device().transfers.Upload(*buffers_.back(), 0, values.data(), bytes), OkStatus());
  }

  template <typename T = float>
  std::vector<T> Read(size_t buffer, size_t count) {
    std::vector<T> values(count);
    EXPECT_EQ(device().transfers.Download(*buffers_[buffer], 0, values.data(), count * sizeof(T)),
              OkStatus());
    return values;
  }

  void Load(std::vector<StepDispatches> steps, size_t size_count = 0) {
    context_.reset();
    program_ = std::make_unique<Program>(device(), std::move(steps), size_count, buffers_.size());
    context_ = std::make_unique<Context>(*program_);
  }

  StatusOr<ferrite_fault> Execute(const std::vector<int64_t>& sizes = {}) {
    std::vector<void*> handles;
    handles.reserve(buffers_.size());
    for (const auto& buffer : buffers_) handles.push_back(buffer.get());
    submission_.sizes = sizes.data();
    submission_.buffers = handles.data();
    FERRITE_TRY(context_->Submit(submission_));
    return context_->Wait();
  }

  void Succeed(const std::vector<int64_t>& sizes = {}) {
    const StatusOr<ferrite_fault> fault = Execute(sizes);
    ASSERT_EQ(fault.status(), OkStatus());
    EXPECT_EQ(fault->step, -1);
  }

  // Calls `inspect` on each recording that launches a kernel.
  void OnLaunches(const std::function<void(const Commands&)>& inspect) {
    hardware_.on_record = [inspect](const Commands& commands) {
      if (!commands.bindings.empty()) inspect(commands);
      return OkStatus();
    };
  }

  InterpretedDevice hardware_;
  DeviceOptions options_ = {.check = true};
  ferrite_submission submission_ = {sizeof(submission_)};
  std::unique_ptr<Device> device_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Context> context_;
};

TEST_F(Runtime, ARangeMayStartBetweenAlignedOffsets) {
  Add(Counting(100));
  Add(Floats(100));
  Load({Increment(2, {0, 70 * 4}, {1, 4})});
  Succeed();
  EXPECT_THAT(Read(1, 4), ElementsAre(0, 71, 72, 0));
}

TEST_F(Runtime, AGridBeyondTheGroupLimitReachesEachPointOnce) {
  hardware_.capabilities.max_groups = 3;
  Add(Floats(4 * 5 * 7));
  Load({MakeStep({4, 5, 7}, {{0, 0, 4 * 5 * 7 * 4}}, [](Builder& b) {
    const int y = b.AddBuffer(DType::kFloat32, true);
    const Expr i = (b.GridIndex(0) * 5 + b.GridIndex(1)) * 7 + b.GridIndex(2);
    b.Store(y, i, b.Load(y, i) + i);
  })});
  Succeed();
  EXPECT_EQ(Read(0, 4 * 5 * 7), Counting(4 * 5 * 7));
}

TEST_F(Runtime, ARangeLongerThanABindingIsCutIntoPiecesOnlyWhenItIs) {
  hardware_.capabilities.max_binding_bytes = 1024;
  hardware_.capabilities.max_bindings = 7;
  Add(Counting(2000));
  Add(Floats(2000));
  Load({Increment(Size(0), {0, 12}, {1, 0})}, 1);
  for (const int count : {5, 200, 700, 650, 9}) {
    Succeed({count});
    const Floats all = Counting(count + 4);
    EXPECT_EQ(Read(1, count), Floats(all.begin() + 4, all.end()));
  }
  EXPECT_EQ(device().counters.pipelines, 2U);
}

TEST_F(Runtime, EachBoxOfGroupsBindsItsOwnWindowsWhenThePiecesAreTooMany) {
  hardware_.capabilities.max_binding_bytes = 1024;
  for (int k = 0; k < 5; ++k) Add(Counting(3000));
  Add(Floats(3000));
  std::vector<Range> ranges(6);
  for (int k = 0; k < 6; ++k) ranges[k] = {k, 0, 3000 * 4};
  Load({MakeStep({60, 50}, ranges, [](Builder& b) {
    const Expr i = b.GridIndex(0) * 50 + b.GridIndex(1);
    Expr sum = 0.0;
    for (const Expr& at : {i, 2999 - i, Min(i + 7, 2999), i / 3, i % 100})
      sum = sum + b.Load(b.AddBuffer(DType::kFloat32, false), at);
    b.Store(b.AddBuffer(DType::kFloat32, true), i, sum);
  })});
  Succeed();
  const Floats sums = Read(5, 3000);
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(sums[i], 2999 + std::min(i + 7, 2999) + i / 3 + i % 100);
}

TEST_F(Runtime, AnIndexFromDataNeedsItsWholeRangeBound) {
  hardware_.capabilities.max_binding_bytes = 1024;
  Add(std::vector<int32_t>(1000, 500));
  Add(Counting(2000));
  Add(Floats(1000));
  Load({MakeStep({1000}, {{0, 0, 4000}, {1, 0, Size(0) * 4}, {2, 0, 4000}},
                 [](Builder& b) {
                   const Expr at = b.Load(b.AddBuffer(DType::kInt32, false), b.GridIndex(0));
                   const Expr value =
                       b.Load(b.AddBuffer(DType::kFloat32, false), Convert(at, Type::kIndex));
                   b.Store(b.AddBuffer(DType::kFloat32, true), b.GridIndex(0), value);
                 })},
       1);
  Succeed({700});
  EXPECT_THAT(Read(2, 1000), Each(500));
  EXPECT_THAT(Execute({2000}).status().message(), HasSubstr("4 bindings of 1024 bytes"));
}

TEST_F(Runtime, SizesBeyondAnyDeviceAreRefusedBeforeTheyOverflow) {
  Add(Floats(1));
  Add(Floats(1));
  Load({Increment(Size(0), {0}, {1})}, 1);
  EXPECT_THAT(Execute({INT64_MAX / 4}).status().message(), HasSubstr("too large for any device"));
  Succeed({1});
}

TEST_F(Runtime, ABufferSpansAllocationsAndARangeMayLieAcrossTwo) {
  hardware_.capabilities.max_allocation_bytes = 1 << 13;
  hardware_.capabilities.max_binding_bytes = 1 << 12;
  constexpr int kCount = 8000;
  Add(Counting(kCount));
  EXPECT_EQ(buffers_[0]->parts().size(), 4U);
  Add(Floats(kCount));
  Load({Increment(Size(0), {0, Size(1) * 4}, {1, Size(2) * 4})}, 3);
  Floats expected(kCount);
  for (const auto& [count, from, to] :
       {std::tuple(10, 2043, 4090), {900, 3500, 2047}, {7000, 999, 3}, {5, 7995, 0}}) {
    Succeed({count, from, to});
    std::iota(expected.begin() + to, expected.begin() + to + count, static_cast<float>(from + 1));
    ASSERT_EQ(Read(1, kCount), expected);
  }
}

TEST_F(Runtime, QuadsAreLoadedFromPiecesAndFromMisalignedRanges) {
  hardware_.capabilities.max_binding_bytes = 1024;
  Add(Counting(600));
  Add(Floats(150));
  Load({MakeStep({Size(0)}, {{0, Size(1) * 4, Size(0) * 16}, {1, 0, Size(0) * 4}},
                 [](Builder& b) {
                   const auto quad =
                       b.LoadQuad(b.AddBuffer(DType::kFloat32, false), b.GridIndex(0) * 4);
                   b.Store(b.AddBuffer(DType::kFloat32, true), b.GridIndex(0), quad[0] + quad[3]);
                 })},
       2);
  for (const auto& [count, start] : {std::pair(10, 4), {10, 5}, {140, 0}}) {
    Succeed({count, start});
    const Floats sums = Read(1, count);
    for (int i = 0; i < count; ++i) EXPECT_EQ(sums[i], 2 * (start + 4 * i) + 3);
  }
  EXPECT_EQ(device().counters.pipelines, 3U);
}

TEST_F(Runtime, OperandsOfEveryTypeShareABindingWhenThereAreTooFew) {
  hardware_.capabilities.features = {.int64 = true, .float64 = true, .storage8 = true};
  Add(std::vector<int8_t>{-1, -2, -3});
  Add(std::vector<int64_t>{10, 20, 30});
  Add(std::vector<int32_t>{100, 200, 300});
  Add(std::vector<double>{0.5, 0.25, 0.125});
  Add(Floats{1000, 2000, 3000});
  Add(std::vector<uint8_t>{7, 7, 7, 7, 7});
  Add(Floats(3));
  const std::vector<Range> ranges = {{0, 0, 3},  {1, 0, 24}, {2, 0, 12}, {3, 0, 24},
                                     {4, 0, 12}, {5, 1, 4},  {6, 0, 12}};
  Load({MakeStep({3}, ranges, [](Builder& b) {
    const Expr i = b.GridIndex(0);
    Expr sum = 0.0;
    for (DType dtype :
         {DType::kInt8, DType::kInt64, DType::kInt32, DType::kFloat64, DType::kFloat32}) {
      sum = sum + Convert(b.Load(b.AddBuffer(dtype, false), i), Type::kF32);
    }
    b.Store(b.AddBuffer(DType::kUint8, true), i, i);
    b.Store(b.AddBuffer(DType::kFloat32, true), i, sum);
  })});
  Succeed();
  EXPECT_THAT(Read<uint8_t>(5, 5), ElementsAre(7, 0, 1, 2, 7));
  EXPECT_THAT(Read(6, 3), ElementsAre(1109.5, 2218.25, 3327.125));
}

TEST_F(Runtime, TheEarliestStepsFaultIsReportedAndThenForgotten) {
  Add(std::vector<int64_t>{-5'000'000'000});
  Add(Floats(1));
  const auto checking = [](int check) {
    return MakeStep({1}, {{0, 0, 8}, {1, 0, 4}}, [=](Builder& b) {
      const int x = b.AddBuffer(DType::kInt64, false);
      b.Store(b.AddBuffer(DType::kFloat32, true), 0, b.Sum(3, [&](const Expr& k) {
        b.If(b.Load(x, 0) < k, [&] { b.Fault(check, b.Load(x, 0)); });
        return Convert(k, Type::kF32);
      }));
    });
  };
  Load({Increment(0, {0}, {1}), checking(2), checking(0)});
  EXPECT_THAT(Execute().value(), FieldsAre(1, 2, -5'000'000'000));
  const int64_t good = 9;
  ASSERT_EQ(device().transfers.Upload(*buffers_[0], 0, &good, sizeof(good)), OkStatus());
  Succeed();
  EXPECT_THAT(Read(1, 1), ElementsAre(3));
}

TEST_F(Runtime, ARepeatCountsFromZeroHoweverManySubmissionsItTakes) {
  Add(Floats(1));
  StepDispatches step = MakeStep({1}, {{0, 0, 4}}, [](Builder& b) {
    const int y = b.AddBuffer(DType::kFloat32, true);
    b.Store(y, 0, b.Load(y, 0) + Size(1));
  });
  step.repetition = {0, 1, Size(0), 1};
  Load({step}, 1);
  Succeed({0});
  Succeed({5000});
  EXPECT_THAT(Read(0, 1), ElementsAre(4999 * 5000 / 2));
  Succeed({5000});
  EXPECT_EQ(device().counters.recordings, 2U);
}

TEST_F(Runtime, CommandsAreReplayedUntilASizeOrABufferChanges) {
  Add(Counting(8));
  Add(Floats(8));
  Load({Increment(Size(0), {0}, {1}), Increment(Size(0), {1}, {0})}, 1);
  Succeed({4});
  const uint64_t allocations = device().counters.allocations;
  Succeed({4});
  EXPECT_EQ(device().counters.allocations, allocations);
  EXPECT_EQ(device().counters.recordings, 1U);
  Succeed({2});
  EXPECT_EQ(device().counters.recordings, 2U);
  EXPECT_THAT(Read(0, 5), ElementsAre(6, 7, 6, 7, 4));

  Add(Floats(8));
  std::swap(buffers_[0], buffers_[2]);
  Succeed({2});
  EXPECT_THAT(Read(0, 3), ElementsAre(2, 2, 0));
  EXPECT_EQ(device().counters.pipelines, 1U);
}

TEST_F(Runtime, ALongDispatchIsSplitAndTimedAsOneStep) {
  options_.submission_work = 100;
  Add(Floats(1000));
  Add(Floats(1000));
  int batches = 0;
  OnLaunches([&](const Commands&) { ++batches; });
  Load({Increment(950, {0}, {1}), Increment(7, {1}, {0})});
  submission_.record_timings = 1;
  Succeed();
  EXPECT_EQ(batches, 10);
  EXPECT_THAT(Read(1, 950), Each(1));
  EXPECT_THAT(context_->nanoseconds(), ElementsAre(950, 7));
}

TEST_F(Runtime, CancellationIsNoticedBetweenSubmissions) {
  options_.submission_work = 100;
  Add(Floats(1000));
  Add(Floats(1000));
  Load({Increment(1000, {0}, {1})});
  int polls = 0;
  submission_.cancel_closure = &polls;
  submission_.cancelled = [](void* count) -> int32_t { return ++*static_cast<int*>(count) > 3; };
  EXPECT_TRUE(absl::IsCancelled(Execute().status()));
  EXPECT_EQ(std::ranges::count(Read(1, 1000), 1), 300);
}

TEST_F(Runtime, BarriersStandOnlyAtHazardsAndTheCheckerMissesNone) {
  Add(Floats(1024));
  const Range a = {0, 0};
  const Range b = {0, 256};
  const Range c = {0, 512};
  const Range d = {0, 768};
  // Independent, then read after write, write after read, and write after write.
  Load({Increment(64, a, b), Increment(64, a, c), Increment(64, b, d), Increment(64, a, b),
        Increment(64, c, b)});
  std::string shape;
  OnLaunches([&](const Commands& commands) {
    for (size_t k = 0; k < commands.list.size(); ++k) {
      shape += std::holds_alternative<Barrier>(commands.list[k]) ? '|' : 'L';
      if (shape.back() != '|') continue;
      Commands broken = commands;
      broken.list.erase(broken.list.begin() + static_cast<int>(k));
      EXPECT_THAT(CheckCommands(hardware_.capabilities, broken).message(), HasSubstr("barrier"));
    }
  });
  Succeed();
  EXPECT_EQ(shape, "LL|L|L|L|");
}

TEST_F(Runtime, TheCheckerKnowsTheRangesAndLimits) {
  Add(Floats(1024));
  Load({Increment(64, {0, 0}, {0, 256})});
  Commands good;
  OnLaunches([&](const Commands& commands) { good = commands; });
  Succeed();
  const auto objection = [&](const std::function<void(Commands&, Capabilities&)>& spoil) {
    Commands commands = good;
    Capabilities limits;
    spoil(commands, limits);
    return std::string(CheckCommands(limits, commands).message());
  };
  EXPECT_EQ(objection([](auto&, auto&) {}), "");
  EXPECT_THAT(objection([](auto& c, auto&) { c.bindings[1].offset = 1 << 20; }),
              HasSubstr("outside"));
  EXPECT_THAT(objection([](auto& c, auto&) { c.bindings[1].offset += 16; }), HasSubstr("multiple"));
  EXPECT_THAT(objection([](auto& c, auto&) { c.parameters.bytes = 4; }), HasSubstr("parameters"));
  EXPECT_THAT(objection([](auto&, auto& l) { l.max_groups = 63; }), HasSubstr("group count"));
  EXPECT_THAT(objection([](auto&, auto& l) { l.max_bindings = 1; }), HasSubstr("binding count"));
  EXPECT_THAT(objection([](auto&, auto& l) { l.max_binding_bytes = 128; }),
              HasSubstr("size is 256"));
}

TEST_F(Runtime, ThousandsOfWeightsTakeFewAllocationsAndSubmissions) {
  for (int k = 0; k < 5000; ++k) Add(Floats(500, static_cast<float>(k)));
  EXPECT_LT(device().counters.allocations, 16U);
  EXPECT_LT(device().counters.submissions, 16U);
  for (const int k : {0, 511, 512, 4999}) EXPECT_THAT(Read(k, 500), Each(k));
}

TEST_F(Runtime, ResultsThatWereDownloadedBeforeArriveWithTheRunAndAreNeverStale) {
  for (int k = 0; k < 3; ++k) Add(Floats(4));
  const auto overwrite = [&](size_t buffer, const Floats& values) {
    ASSERT_EQ(device().transfers.Upload(*buffers_[buffer], 0, values.data(), 16), OkStatus());
  };
  Load({Increment(4, {0}, {1}), Increment(4, {1}, {2})});
  for (int run = 0; run < 3; ++run) {
    overwrite(0, Floats(4, static_cast<float>(run)));
    Succeed();
    const uint64_t submissions = device().counters.submissions;
    EXPECT_THAT(Read(1, 4), Each(run + 1));
    EXPECT_THAT(Read(2, 4), Each(run + 2));
    EXPECT_EQ(device().counters.submissions - submissions, run == 0 ? 2 : 0);
  }
  overwrite(1, Floats(4, 9));
  EXPECT_THAT(Read(1, 4), Each(9));

  // Nothing is fetched after the second of these runs.
  Succeed();
  overwrite(0, Floats(4, 20));
  Succeed();
  EXPECT_THAT(Read(2, 2), Each(22));
  Succeed();
  EXPECT_THAT(Read(2, 4), Each(22));
}

TEST_F(Runtime, ACopyLargerThanStagingArrivesWhole) {
  const Floats values = Counting(5'000'001);
  Add(values);
  EXPECT_TRUE(Read(0, values.size()) == values);
}

TEST_F(Runtime, ReleasedNeighboursMergeAndAnEmptyBlockIsGivenBack) {
  hardware_.memory_bytes = 1 << 20;
  for (int k = 0; k < 4; ++k) buffers_.push_back(device().tensors.Allocate(1 << 18).value());
  EXPECT_TRUE(absl::IsResourceExhausted(device().tensors.Allocate(1).status()));
  for (const int k : {0, 2, 1}) buffers_[k].reset();
  EXPECT_EQ(device().tensors.Allocate(3 << 18).status(), OkStatus());
  buffers_.clear();
  EXPECT_EQ(hardware_.used_bytes, 0);
}

TEST_F(Runtime, QueuedUploadsSurviveAFailedSubmission) {
  Add(Floats{4});
  hardware_.on_record = [](const Commands&) { return Exhausted("out of device memory"); };
  EXPECT_TRUE(absl::IsResourceExhausted(device().transfers.Flush()));
  hardware_.on_record = nullptr;
  EXPECT_THAT(Read(0, 1), ElementsAre(4));
}

TEST_F(Runtime, NothingIsLeftRunningWhenHostMemoryRunsOutDuringASubmission) {
  Add(Floats{4});
  Add(Floats(1));
  Load({Increment(1, {0}, {1})});
  Succeed();
  // So the next run is replayed, and then records the copy of its result.
  EXPECT_THAT(Read(1, 1), ElementsAre(5));
  const int transfers = hardware_.running_lists;
  hardware_.on_record = [](const Commands&) -> Status { throw std::bad_alloc(); };
  EXPECT_THROW(Execute().IgnoreError(), std::bad_alloc);
  EXPECT_EQ(hardware_.running_lists, transfers);
  hardware_.on_record = nullptr;
  Succeed();
}

TEST_F(Runtime, ATasksExceptionReachesTheCallerOnceAllTasksHaveRun) {
  int started = 0;
  const auto task = [&](size_t) -> Status {
    ++started;
    throw std::bad_alloc();
  };
  EXPECT_THROW(device().ParallelFor(3, task).IgnoreError(), std::bad_alloc);
  EXPECT_EQ(started, 3);
}

TEST_F(Runtime, ADriverThatStopsLoopsIsGuardedOrRefused) {
  EXPECT_TRUE(ProbeLongLoops(OpenInterpreted(hardware_)).value());
  hardware_.most_rounds = 1000;
  EXPECT_THAT(ProbeLongLoops(OpenInterpreted(hardware_)).status().message(),
              HasSubstr("wrong result for a loop"));
  // As lavapipe 22 does once its budget is spent.
  hardware_.most_rounds = 1;
  EXPECT_FALSE(ProbeLongLoops(OpenInterpreted(hardware_)).value());

  hardware_.capabilities.cuts_long_loops = true;
  Add(Floats(3));
  Load({MakeStep({1}, {{0, 0, 12}}, [](Builder& b) {
    const int y = b.AddBuffer(DType::kFloat32, true);
    b.For(3, [&](const Expr& k) { b.Store(y, k, k); });
  })});
  EXPECT_THAT(Execute().status().message(), HasSubstr("stops long loops early"));
}

TEST_F(Runtime, TheProbeAcceptsOnlyADeviceThatComputesItsDoubles) {
  hardware_.capabilities.features = {.int64 = true, .float64 = true};
  EXPECT_TRUE(ProbeFloat64(OpenInterpreted(hardware_)).value());
  hardware_.narrows_doubles = true;
  EXPECT_FALSE(ProbeFloat64(OpenInterpreted(hardware_)).value());
}

}  // namespace
}  // namespace ferrite::gpu
