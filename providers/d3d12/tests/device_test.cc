#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <limits>
#include <thread>

#include "core/kernel/builder.h"
#include "providers/d3d12/backend.h"
#include "providers/gpu/recorder.h"

namespace ferrite::d3d12 {
namespace {

using ::testing::HasSubstr;

// Has two launches, of which the second reads what the first wrote.
class OpenDevice : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(Open(), OkStatus()); }

  Status Open() {
    FERRITE_ASSIGN(const Instance* instance, Instance::Get());
    adapter_ = instance->adapters.front().get();
    Configuration configuration = adapter_->Configure({});
    configuration.check = true;
    FERRITE_ASSIGN(std::unique_ptr<Device> device, Device::Open(*adapter_, configuration));
    device_ = device.get();
    backend_ = MakeBackend(std::move(device));

    kernel::Builder builder({1});
    builder.SetWorkgroup(1);
    const kernel::Expr value = builder.Load(builder.AddBuffer(DType::kFloat32, false), 0);
    builder.Store(builder.AddBuffer(DType::kFloat32, true), 0, value);
    FERRITE_ASSIGN(const kernel::BuiltKernel built, builder.Finish());
    FERRITE_ASSIGN(pipeline_, backend_->CreatePipeline(built.kernel));
    FERRITE_ASSIGN(tensor_, backend_->Allocate(gpu::MemoryKind::kTensors, 1024));
    FERRITE_ASSIGN(parameters_, backend_->Allocate(gpu::MemoryKind::kParameters, 256));
    gpu::Recorder recorder;
    for (const int64_t from : {0, 256}) {
      const gpu::Slice arena = {tensor_.get(), 0, 1024};
      recorder.AddLaunch({pipeline_.get()},
                         std::array{arena.Part(from, 16), arena.Part(from + 256, 16)});
    }
    commands_ = recorder.Finish({parameters_.get(), 0, 256});
    FERRITE_ASSIGN(list_, backend_->CreateCommandList());
    return list_->Record(commands_);
  }

  Status RunOnce() {
    FERRITE_TRY(list_->Submit());
    return list_->Wait();
  }

  void ExpectRemoved(const Status& status) {
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(status.message(), HasSubstr("the Direct3D 12 device was removed"));
  }

  const Adapter* adapter_ = nullptr;
  Device* device_ = nullptr;
  std::unique_ptr<gpu::Backend> backend_;
  std::unique_ptr<gpu::Pipeline> pipeline_;
  std::shared_ptr<gpu::Memory> tensor_;
  std::shared_ptr<gpu::Memory> parameters_;
  gpu::Commands commands_;
  std::unique_ptr<gpu::CommandList> list_;
};

TEST_F(OpenDevice, RecordingWithoutABarrierFailsAndLeavesNothingToSubmit) {
  commands_.list.erase(commands_.list.begin() + 1);
  EXPECT_THAT(list_->Record(commands_).message(), HasSubstr("a barrier is missing"));
  EXPECT_THAT(list_->Submit().message(), HasSubstr("without a recording"));
}

TEST_F(OpenDevice, ARunningListIsNeitherSubmittedNorRecordedAgain) {
  ASSERT_EQ(list_->Submit(), OkStatus());
  EXPECT_THAT(list_->Submit().message(), HasSubstr("a running list"));
  EXPECT_THAT(list_->Record(commands_).message(), HasSubstr("a running list"));
  EXPECT_EQ(list_->Wait(), OkStatus());
  EXPECT_EQ(RunOnce(), OkStatus());
}

// With one fence for all, a wait here would now and then never end.
TEST_F(OpenDevice, ListsThatEndTogetherAreEachWaitedFor) {
  std::vector<std::unique_ptr<gpu::CommandList>> lists;
  for (int k = 0; k < 32; ++k) {
    lists.push_back(backend_->CreateCommandList().value());
    ASSERT_EQ(lists.back()->Record({}), OkStatus());
  }
  for (int round = 0; round < 1000; ++round) {
    for (const auto& list : lists) ASSERT_EQ(list->Submit(), OkStatus());
    std::this_thread::sleep_for(std::chrono::microseconds(500));  // Lets a wrong value settle.
    for (const auto& list : lists) ASSERT_EQ(list->Wait(), OkStatus());
  }
}

// Windows does this to each fence of a removed device.
TEST_F(OpenDevice, AFenceAtItsGreatestValueMeansRemoval) {
  Timeline timeline;
  (*device_)->CreateFence(std::numeric_limits<uint64_t>::max(), D3D12_FENCE_FLAG_NONE,
                          IID_ID3D12Fence, Out(timeline.fence));
  ExpectRemoved(device_->Wait(timeline));
  ExpectRemoved(list_->Submit());
  ExpectRemoved(backend_->Allocate(gpu::MemoryKind::kTensors, 256).status());
}

// Executing a list that is still open really removes the device.
TEST_F(OpenDevice, ARemovedDeviceFailsTheNextRun) {
  constexpr auto kType = D3D12_COMMAND_LIST_TYPE_DIRECT;
  Com<ID3D12CommandAllocator> allocator;
  Com<ID3D12CommandList> open;
  (*device_)->CreateCommandAllocator(kType, IID_ID3D12CommandAllocator, Out(allocator));
  (*device_)->CreateCommandList(0, kType, allocator.get(), nullptr, IID_ID3D12CommandList,
                                Out(open));
  ID3D12CommandList* const lists[] = {open.get()};
  device_->queue().ExecuteCommandLists(1, lists);
  ExpectRemoved(RunOnce());
}

TEST_F(OpenDevice, MaskingLeavesEightViewsAndNoDoubles) {
  const Configuration least = Configure(*adapter_, {.minimal = true}).value();
  EXPECT_EQ(least.capabilities.max_bindings, 8);
  EXPECT_EQ(least.capabilities.features, kernel::Features());
  EXPECT_FALSE(least.maps_tensors || least.maps_parameters);
}

}  // namespace
}  // namespace ferrite::d3d12
