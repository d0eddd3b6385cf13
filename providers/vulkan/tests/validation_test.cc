#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/kernel/builder.h"
#include "providers/gpu/recorder.h"
#include "providers/vulkan/backend.h"
#include "providers/vulkan/instance.h"

namespace ferrite::vulkan {
namespace {

// Records two launches, of which the second reads what the first wrote.
Status RecordTwoCopies(bool with_barrier) {
  FERRITE_ASSIGN(const Adapter* adapter, FindAdapter(0));
  FERRITE_ASSIGN(const auto backend, OpenBackend(*adapter, adapter->Configure({})));
  kernel::Builder builder({1});
  builder.SetWorkgroup(1);
  const kernel::Expr value = builder.Load(builder.AddBuffer(DType::kFloat32, false), 0);
  builder.Store(builder.AddBuffer(DType::kFloat32, true), 0, value);
  FERRITE_ASSIGN(const kernel::BuiltKernel built, builder.Finish());
  FERRITE_ASSIGN(const auto pipeline, backend->CreatePipeline(built.kernel));
  FERRITE_ASSIGN(const auto tensor, backend->Allocate(gpu::MemoryKind::kTensors, 1024));
  FERRITE_ASSIGN(const auto parameters, backend->Allocate(gpu::MemoryKind::kParameters, 256));

  gpu::Recorder recorder;
  for (const int64_t from : {0, 256}) {
    const gpu::Slice bindings[] = {{tensor.get(), from, 16}, {tensor.get(), from + 256, 16}};
    recorder.AddLaunch({pipeline.get()}, bindings);
  }
  gpu::Commands commands = recorder.Finish({parameters.get(), 0, 256});
  if (!with_barrier) commands.list.erase(commands.list.begin() + 1);
  FERRITE_ASSIGN(const auto list, backend->CreateCommandList());
  return list->Record(commands);
}

TEST(Validation, AMessageFromTheLayerFailsTheCall) {
  ASSERT_TRUE(gpu::IsSwitchedOn("FERRITE_VULKAN_VALIDATE")) << "run this through ./x test";
  EXPECT_EQ(RecordTwoCopies(true), OkStatus());
  EXPECT_EQ(Instance::Get().value()->TakeValidationMessages(), OkStatus());
  EXPECT_THAT(RecordTwoCopies(false).message(), ::testing::ContainsRegex("READ.AFTER.WRITE"));
}

TEST(Masking, LeavesTheLeastThatVulkanGuarantees) {
  const Configuration least = Configure(*FindAdapter(0).value(), {.minimal = true}).value();
  EXPECT_THAT(least.extensions, ::testing::IsEmpty());
  EXPECT_EQ(least.capabilities.features, kernel::Features());
  EXPECT_EQ(least.capabilities.max_bindings, 4);
  EXPECT_EQ(least.capabilities.max_workgroup_size, 128);
  EXPECT_EQ(least.capabilities.max_workgroup_bytes, 16384);
  EXPECT_EQ(least.capabilities.subgroup_size, 0);
}

}  // namespace
}  // namespace ferrite::vulkan
