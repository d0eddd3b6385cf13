#include "providers/vulkan/application.h"

#include <algorithm>

#include "providers/vulkan/memory.h"

namespace ferrite::vulkan {
namespace {

// How long a wait goes without asking whether to stop.
constexpr uint64_t kSliceNanoseconds = 2'000'000;

}  // namespace

Application::Application(Device& device) : device_(device) {
  const Borrowed& borrowed = *device.borrowed();
  if (!borrowed.has_timelines) return;
  const bool is_core = std::min(borrowed.handles.api_version,
                                device.adapter().properties().apiVersion) >= VK_API_VERSION_1_2;
  const auto find = [&]<typename Function>(Function& function, const std::string& name) {
    function = reinterpret_cast<Function>(borrowed.functions.vkGetDeviceProcAddr(
        device.handle(), (is_core ? name : name + "KHR").c_str()));
  };
  find(read_, "vkGetSemaphoreCounterValue");
  find(wait_, "vkWaitSemaphores");
  find(signal_, "vkSignalSemaphore");
}

StatusOr<gpu::ImportedBuffer> Application::Import(const void* buffer) {
  FERRITE_ASSIGN(const auto given,
                 gpu::ReadDescription<ferrite_vulkan_buffer>(buffer, FERRITE_VULKAN_BUFFER));
  if (given.buffer == VK_NULL_HANDLE) return Invalid("ferrite_vulkan_buffer: 'buffer' is null");
  if (given.buffer_size == 0 || given.buffer_size > INT64_MAX) {
    return Invalid("ferrite_vulkan_buffer: 'buffer_size' must be the size that the buffer was ",
                   "created with, not ", given.buffer_size);
  }
  if ((given.usage & FERRITE_VULKAN_BUFFER_USAGE) != FERRITE_VULKAN_BUFFER_USAGE) {
    return Invalid(
        "ferrite_vulkan_buffer: 'usage' must include STORAGE_BUFFER, TRANSFER_SRC and "
        "TRANSFER_DST, which are FERRITE_VULKAN_BUFFER_USAGE");
  }
  return gpu::ImportedBuffer{
      given.buffer, Memory::Wrap(device_, given.buffer, static_cast<int64_t>(given.buffer_size)),
      given.offset};
}

StatusOr<gpu::Ordering> Application::ReadOrdering(const void* sync) {
  FERRITE_ASSIGN(const auto given,
                 gpu::ReadDescription<ferrite_vulkan_sync>(sync, FERRITE_VULKAN_SYNC));
  if (wait_ == nullptr && (given.wait_semaphore != nullptr || given.signal_semaphore != nullptr)) {
    return Invalid(
        "ferrite_vulkan_sync: semaphores need the feature timelineSemaphore, which the "
        "'create_info' of the application's device does not enable");
  }
  return gpu::Ordering{{given.wait_semaphore, given.wait_value},
                       {given.signal_semaphore, given.signal_value}};
}

StatusOr<uint64_t> Application::CurrentValue(void* timeline) {
  uint64_t value = 0;
  FERRITE_TRY(device_.Check(read_(device_.handle(), static_cast<VkSemaphore>(timeline), &value),
                            "read the application's semaphore"));
  return value;
}

Status Application::Await(const gpu::TimelinePoint& point, absl::FunctionRef<bool()> stop) {
  auto* const semaphore = static_cast<VkSemaphore>(point.timeline);
  const VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                    .semaphoreCount = 1,
                                    .pSemaphores = &semaphore,
                                    .pValues = &point.value};
  VkResult result = VK_TIMEOUT;
  while (result == VK_TIMEOUT && !stop())
    result = wait_(device_.handle(), &info, kSliceNanoseconds);
  return device_.Check(result, "wait for the application's semaphore");
}

Status Application::Signal(const gpu::TimelinePoint& point) {
  const VkSemaphoreSignalInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                      .semaphore = static_cast<VkSemaphore>(point.timeline),
                                      .value = point.value};
  return device_.Check(signal_(device_.handle(), &info), "signal the application's semaphore");
}

}  // namespace ferrite::vulkan
