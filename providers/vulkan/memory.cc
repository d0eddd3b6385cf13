#include "providers/vulkan/memory.h"

#include <vector>

namespace ferrite::vulkan {
namespace {

using gpu::MemoryKind;

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// Best first. The host reads uncached memory very slowly.
std::vector<VkMemoryPropertyFlags> Preferences(MemoryKind kind, bool may_map_tensors) {
  if (kind == MemoryKind::kUpload) return {kVisible | kCoherent, kVisible};
  if (kind == MemoryKind::kReadback) return {kVisible | kCached, kVisible};
  if (!may_map_tensors) return {kLocal};
  if (kind == MemoryKind::kParameters) return {kLocal | kVisible | kCoherent, kLocal};
  return {kLocal | kVisible | kCoherent | kCached, kLocal};
}

VkBufferUsageFlags Usage(MemoryKind kind) {
  if (kind == MemoryKind::kUpload) return VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
  if (kind == MemoryKind::kReadback) return VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  return VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
         (kind == MemoryKind::kTensors ? VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
                                       : VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT);
}

struct MemoryType {
  uint32_t index;
  bool mapped;
};

// Drivers list the types with fewer properties first.
StatusOr<MemoryType> ChooseType(const Device& device, MemoryKind kind, uint32_t allowed) {
  const VkPhysicalDeviceMemoryProperties& memory = device.adapter().memory();
  for (const auto wanted : Preferences(kind, device.configuration().may_map_tensors)) {
    for (uint32_t index = 0; index < memory.memoryTypeCount; ++index) {
      if ((allowed >> index & 1) != 0 &&
          (memory.memoryTypes[index].propertyFlags & wanted) == wanted) {
        return MemoryType{index, (wanted & kVisible) != 0};
      }
    }
  }
  return Internal("the Vulkan driver has no type of memory for a buffer");
}

}  // namespace

StatusOr<std::shared_ptr<gpu::Memory>> Memory::Allocate(Device& device, std::atomic<uint32_t>& live,
                                                        MemoryKind kind, int64_t bytes) {
  const DeviceFunctions& vk = device.vk();
  const std::string action = absl::StrCat("allocate ", bytes, " bytes");
  const std::shared_ptr<Memory> memory(new Memory(device, &live, bytes));
  if (live > device.configuration().max_allocations) {
    return ToStatus(VK_ERROR_TOO_MANY_OBJECTS, action);
  }
  const VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size = static_cast<VkDeviceSize>(bytes),
                                     .usage = Usage(kind)};
  FERRITE_TRY(
      device.Create(vk.vkCreateBuffer, buffer, vk.vkDestroyBuffer, memory->buffer_, action));
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(device.handle(), memory->buffer(), &needs);
  FERRITE_ASSIGN(const MemoryType type, ChooseType(device, kind, needs.memoryTypeBits));
  const VkPhysicalDeviceMemoryProperties& types = device.adapter().memory();
  if (needs.size > types.memoryHeaps[types.memoryTypes[type.index].heapIndex].size) {
    return ToStatus(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  }
  const VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = needs.size,
                                     .memoryTypeIndex = type.index};
  FERRITE_TRY(
      device.Create(vk.vkAllocateMemory, info, vk.vkFreeMemory, memory->allocation_, action));
  VkDeviceMemory allocation = memory->allocation_.get();
  FERRITE_TRY(device.Check(vk.vkBindBufferMemory(device.handle(), memory->buffer(), allocation, 0),
                           action));
  if (type.mapped) {
    FERRITE_TRY(device.Check(
        vk.vkMapMemory(device.handle(), allocation, 0, VK_WHOLE_SIZE, 0, &memory->mapped_),
        action));
  }
  return memory;
}

std::shared_ptr<gpu::Memory> Memory::Wrap(Device& device, VkBuffer buffer, int64_t bytes) {
  const std::shared_ptr<Memory> memory(new Memory(device, nullptr, bytes));
  memory->buffer_.Reset(device.handle(), buffer,
                        [](VkDevice, VkBuffer, const VkAllocationCallbacks*) {});
  return memory;
}

// Coherent memory needs neither call, but gets both, so that every device runs the same code.
Status Memory::Flush(int64_t offset, int64_t bytes) {
  const VkMappedMemoryRange range = Atoms(offset, bytes);
  return device_.Check(device_.vk().vkFlushMappedMemoryRanges(device_.handle(), 1, &range),
                       "write to the device");
}

Status Memory::Invalidate(int64_t offset, int64_t bytes) {
  const VkMappedMemoryRange range = Atoms(offset, bytes);
  return device_.Check(device_.vk().vkInvalidateMappedMemoryRanges(device_.handle(), 1, &range),
                       "read from the device");
}

// kAlignment is a multiple of every nonCoherentAtomSize, so this stays inside one gpu::Buffer.
VkMappedMemoryRange Memory::Atoms(int64_t offset, int64_t bytes) const {
  const int64_t start = offset - offset % gpu::kAlignment;
  return {.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
          .memory = allocation_.get(),
          .offset = static_cast<VkDeviceSize>(start),
          .size = static_cast<VkDeviceSize>(gpu::RoundUp(offset + bytes, gpu::kAlignment) - start)};
}

}  // namespace ferrite::vulkan
