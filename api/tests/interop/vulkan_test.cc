#include <bit>
#include <filesystem>

#include "api/tests/interop/fixture.h"
#include "api/tests/interop/vulkan_application.h"

std::unique_ptr<Application> NewApplication() {
  return std::make_unique<VulkanApplication>(VulkanApplication::Features::kTimelines);
}

namespace {

using Features = VulkanApplication::Features;

class VulkanInterop : public Interop {
 protected:
  void SetUp() override {
    const auto log = [](void* text, int32_t, const char* message) {
      *static_cast<std::string*>(text) += message;
    };
    const ferrite_environment_options options = {
        .struct_size = sizeof(options), .log = log, .log_user = &log_};
    ferrite_environment* environment = nullptr;
    EXPECT_SUCCEEDS(ferrite_environment_create(&options, &environment));
    environment_ = {environment, ferrite_environment_release};
  }
  void TearDown() override { session_.reset(); }

  VulkanApplication& vulkan() { return static_cast<VulkanApplication&>(*application_); }

  void Restart(Features features) {
    session_.reset();
    application_ = std::make_unique<VulkanApplication>(features);
    device_ = application_->Device();
    log_.clear();
  }

  // With its feature, each of these types changes the shader, which the layer checks.
  void ExpectEveryWidthToWork() {
    ASSERT_EQ(
        Open({"x"}, {{"ArgMax", {"x"}, "at"}, {"IsNaN", {"x"}, "nan"}}, {"at", "nan"}).message, "");
    Write(0, {1, std::bit_cast<float>(0x7FC00000), 2, 0, 5, -1, 1, 1});
    Write(256, {7, 7, 7, 7, 7, 7, 7, 7});
    Write(512, {7, 7});
    const Value at = Import(256, {1, 2}, FERRITE_INT64);
    ASSERT_EQ(Run({Import(16, {2, 2})}, {at, Import(512, {2, 2}, FERRITE_BOOL)}).message, "");
    const float one = std::bit_cast<float>(1);
    EXPECT_THAT(Read(256, 5), testing::ElementsAre(0, 0, one, 0, 7));
    ASSERT_EQ(Run({Import(0, {2, 2})}, {at, Import(512, {2, 2}, FERRITE_BOOL)}).message, "");
    EXPECT_THAT(Read(512, 2), testing::ElementsAre(std::bit_cast<float>(0x100), 7));
  }

  std::string log_;
};

TEST_F(VulkanInterop, ItUsesOnlyTheFeaturesThatAreEnabledAndNamesTheRest) {
  Restart(Features::kNone);
  ExpectEveryWidthToWork();
  EXPECT_THAT(log_, testing::HasSubstr("enabled them on its device: shaderInt64, "));
  run_.application_sync = application_->Sync({}, {kDone, 1});
  ExpectError(Run({}, {nullptr, nullptr}), FERRITE_ERROR_INVALID, "timelineSemaphore");

  Restart(Features::kAll);
  run_.application_sync = nullptr;
  ExpectEveryWidthToWork();
  EXPECT_THAT(log_, testing::Not(testing::HasSubstr("shaderInt64")));
  EXPECT_THAT(log_, testing::Not(testing::HasSubstr("Access")));
  EXPECT_THAT(log_, testing::Not(testing::HasSubstr("ubgroup")));
}

TEST_F(VulkanInterop, APlanForOtherFeaturesIsRebuilt) {
  const std::string path = testing::TempDir() + "ferrite_interop.fplan";
  ASSERT_EQ(OpenSquare().message, "");
  EXPECT_SUCCEEDS(ferrite_session_save(session_.get(), path.c_str()));
  entries_.push_back({"trust_plan", "1"});
  for (const Features features : {Features::kTimelines, Features::kAll}) {
    Restart(features);
    const ferrite_session_options options = Options();
    ferrite_session* session = nullptr;
    EXPECT_SUCCEEDS(ferrite_session_open(path.c_str(), &options, &session));
    ferrite_session_release(session);
    EXPECT_EQ(log_.find("is rebuilt") != std::string::npos, features == Features::kAll);
  }
  std::filesystem::remove(path);
}

TEST_F(VulkanInterop, BadHandlesAreRefused) {
  ferrite_vulkan_device device;
  device_ = &device;
  const auto refused = [&](auto field, auto value, const char* text) {
    device = vulkan().device;
    device.*field = value;
    EXPECT_THAT(OpenSquare().message, testing::HasSubstr(text));
  };
  using Handles = ferrite_vulkan_device;
  refused(&Handles::type, "d3d12.device", "type is 'vulkan.device', got 'd3d12.device'");
  refused(&Handles::struct_size, 24, "struct_size is 96");
  refused(&Handles::queue, nullptr, "'queue' is null");
  refused(&Handles::get_instance_proc_addr, nullptr, "'get_instance_proc_addr' is null");
  refused(&Handles::unlock_queue, nullptr, "give both");
  refused(&Handles::api_version, VK_API_VERSION_1_0, "at least Vulkan 1.1");
  refused(&Handles::queue_family, 99, "no queue family 99");
  const VkPhysicalDeviceVulkanMemoryModelFeatures model = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, nullptr, VK_TRUE};
  const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &model};
  refused(&Handles::create_info, &info, "vulkanMemoryModelDeviceScope");
}

TEST_F(VulkanInterop, ABufferMustAllowKernelsAndCopies) {
  ASSERT_EQ(OpenSquare().message, "");
  ferrite_vulkan_buffer buffer = vulkan().buffer;
  buffer.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  ExpectError(TryImport(&buffer, {1}), FERRITE_ERROR_INVALID, "TRANSFER_SRC");
  buffer.buffer_size = VK_WHOLE_SIZE;
  ExpectError(TryImport(&buffer, {1}), FERRITE_ERROR_INVALID, "'buffer_size' must be");
}

}  // namespace
