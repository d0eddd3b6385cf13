#include "providers/vulkan/command_list.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <vector>

#include "absl/types/span.h"
#include "core/base/hash.h"
#include "providers/vulkan/memory.h"
#include "providers/vulkan/pipeline.h"

namespace ferrite::vulkan {
namespace {

constexpr std::string_view kRecord = "record commands";
// Waking from the driver's sleep takes as long as a small model runs, so a wait begins by polling.
constexpr std::chrono::milliseconds kPolling{3};

VkDescriptorBufferInfo RangeOf(const gpu::Slice& slice) {
  return {static_cast<const Memory*>(slice.memory)->buffer(),
          static_cast<VkDeviceSize>(slice.offset), static_cast<VkDeviceSize>(slice.bytes)};
}

template <typename Command>
uint32_t CountOf(const gpu::Commands& commands) {
  return static_cast<uint32_t>(std::ranges::count_if(commands.list, [](const gpu::Command& each) {
    return std::holds_alternative<Command>(each);
  }));
}

// Has pools of its own, so that lists on different threads share only the queue.
class CommandList final : public gpu::CommandList {
 public:
  explicit CommandList(Device& device) : device_(device), vk_(device.vk()) {}
  CommandList(const CommandList&) = delete;
  CommandList& operator=(const CommandList&) = delete;
  ~CommandList() override { WaitForFence(); }

  Status CreateObjects() {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = device_.adapter().queue_family()};
    FERRITE_TRY(
        device_.Create(vk_.vkCreateCommandPool, pool, vk_.vkDestroyCommandPool, pool_, kRecord));
    const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    FERRITE_TRY(device_.Create(vk_.vkCreateFence, fence, vk_.vkDestroyFence, fence_, kRecord));
    const VkCommandBufferAllocateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool_.get(),
        .commandBufferCount = 1};
    return device_.Check(vk_.vkAllocateCommandBuffers(device_.handle(), &buffer, &buffer_),
                         kRecord);
  }

  Status Record(const gpu::Commands& commands) override {
    FERRITE_TRY(device_.Check(vk_.vkResetCommandPool(device_.handle(), pool_.get(), 0), kRecord));
    FERRITE_TRY(ReserveDescriptors(commands));
    const VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    FERRITE_TRY(device_.Check(vk_.vkBeginCommandBuffer(buffer_, &begin), kRecord));
    FERRITE_TRY(ReserveTimestamps(commands));
    bound_ = nullptr;
    SeparateFromApplication();
    for (const gpu::Command& command : commands.list) {
      FERRITE_TRY(std::visit([&](const auto& each) { return Add(each, commands); }, command));
    }
    SeparateFromApplication();
    return device_.Check(vk_.vkEndCommandBuffer(buffer_), kRecord);
  }

  Status Submit() override {
    constexpr std::string_view kAction = "submit commands";
    VkFence fence = fence_.get();
    FERRITE_TRY(device_.Check(vk_.vkResetFences(device_.handle(), 1, &fence), kAction));
    const VkResult result = device_.Submit(buffer_, fence);
    running_ = result == VK_SUCCESS;
    return device_.Check(result, kAction);
  }

  Status Wait() override { return device_.Check(WaitForFence(), "finish commands"); }

  StatusOr<std::vector<uint64_t>> Intervals() override {
    if (timestamp_count_ == 0) return std::vector<uint64_t>();
    std::vector<uint64_t> ticks(timestamp_count_);
    FERRITE_TRY(device_.Check(
        vk_.vkGetQueryPoolResults(device_.handle(), timestamps_.get(), 0, timestamp_count_,
                                  ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps"));
    // The counter wraps at its width.
    const uint64_t mask = UINT64_MAX >> (64 - device_.adapter().timestamp_bits());
    const double period = device_.adapter().properties().limits.timestampPeriod;
    for (size_t k = 0; k + 1 < ticks.size(); ++k) {
      ticks[k] = std::llround(static_cast<double>((ticks[k + 1] - ticks[k]) & mask) * period);
    }
    ticks.pop_back();
    return ticks;
  }

 private:
  VkResult WaitForFence() {
    if (!std::exchange(running_, false)) return VK_SUCCESS;
    VkFence fence = fence_.get();
    // A software device needs the processor for itself.
    if (device_.adapter().device_class() != gpu::DeviceClass::kSoftware) {
      const auto end = std::chrono::steady_clock::now() + kPolling;
      while (std::chrono::steady_clock::now() < end) {
        const VkResult result = vk_.vkWaitForFences(device_.handle(), 1, &fence, VK_TRUE, 0);
        if (result != VK_TIMEOUT) return result;
      }
    }
    return vk_.vkWaitForFences(device_.handle(), 1, &fence, VK_TRUE, UINT64_MAX);
  }

  // The application's commands on a shared queue may use any stage.
  void SeparateFromApplication() {
    if (device_.borrowed() == nullptr) return;
    const VkMemoryBarrier memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    constexpr VkPipelineStageFlags kAll = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vk_.vkCmdPipelineBarrier(buffer_, kAll, kAll, 0, 1, &memory, 0, nullptr, 0, nullptr);
  }

  Status ReserveDescriptors(const gpu::Commands& commands) {
    sets_.clear();
    const uint32_t sets = CountOf<gpu::Launch>(commands);
    const auto bindings = static_cast<uint32_t>(commands.bindings.size());
    if (sets == 0) return OkStatus();
    if (sets <= set_room_ && bindings <= binding_room_) {
      return device_.Check(vk_.vkResetDescriptorPool(device_.handle(), descriptors_.get(), 0),
                           kRecord);
    }
    const VkDescriptorPoolSize room[] = {
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, std::bit_ceil(std::max(sets, set_room_))},
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, std::bit_ceil(std::max(bindings, binding_room_))}};
    const VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = room[0].descriptorCount,
                                             .poolSizeCount = std::size(room),
                                             .pPoolSizes = room};
    FERRITE_TRY(device_.Create(vk_.vkCreateDescriptorPool, info, vk_.vkDestroyDescriptorPool,
                               descriptors_, kRecord));
    set_room_ = room[0].descriptorCount;
    binding_room_ = room[1].descriptorCount;
    return OkStatus();
  }

  Status ReserveTimestamps(const gpu::Commands& commands) {
    timestamp_count_ = 0;
    const uint32_t count = CountOf<gpu::Timestamp>(commands);
    if (count == 0 || device_.adapter().timestamp_bits() == 0) return OkStatus();
    if (count > timestamp_room_) {
      const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                          .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                          .queryCount = count};
      FERRITE_TRY(device_.Create(vk_.vkCreateQueryPool, info, vk_.vkDestroyQueryPool, timestamps_,
                                 kRecord));
      timestamp_room_ = count;
    }
    vk_.vkCmdResetQueryPool(buffer_, timestamps_.get(), 0, count);
    return OkStatus();
  }

  // The iterations of a repeat share a set, and differ in the offset of their parameters.
  StatusOr<VkDescriptorSet> SetFor(const Pipeline& pipeline, std::span<const gpu::Slice> bindings,
                                   const gpu::Slice& parameters) {
    VkDescriptorSet& set = sets_[{&pipeline, {bindings.data(), bindings.size()}}];
    if (set != VK_NULL_HANDLE) return set;
    VkDescriptorSetLayout layout = pipeline.set_layout();
    const VkDescriptorSetAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = descriptors_.get(),
        .descriptorSetCount = 1,
        .pSetLayouts = &layout};
    FERRITE_TRY(
        device_.Check(vk_.vkAllocateDescriptorSets(device_.handle(), &info, &set), kRecord));
    ranges_.assign(1, RangeOf(parameters.Part(0, pipeline.signature().parameter_bytes)));
    for (const gpu::Slice& binding : bindings) ranges_.push_back(RangeOf(binding));
    const auto write = [&](uint32_t first, size_t count, VkDescriptorType type) {
      return VkWriteDescriptorSet{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = first,
                                  .descriptorCount = static_cast<uint32_t>(count),
                                  .descriptorType = type,
                                  .pBufferInfo = ranges_.data() + first};
    };
    // A write runs on through consecutive bindings of one type.
    const VkWriteDescriptorSet writes[] = {
        write(0, 1, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC),
        write(1, bindings.size(), VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)};
    vk_.vkUpdateDescriptorSets(device_.handle(), bindings.empty() ? 1 : 2, writes, 0, nullptr);
    return set;
  }

  Status Add(const gpu::Launch& launch, const gpu::Commands& commands) {
    const auto& pipeline = static_cast<const Pipeline&>(*launch.pipeline);
    FERRITE_ASSIGN(VkDescriptorSet set,
                   SetFor(pipeline, commands.BindingsOf(launch), commands.parameters));
    if (std::exchange(bound_, &pipeline) != &pipeline) {
      vk_.vkCmdBindPipeline(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle());
    }
    const auto offset = static_cast<uint32_t>(launch.parameter_offset);
    vk_.vkCmdBindDescriptorSets(buffer_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout(), 0, 1,
                                &set, 1, &offset);
    vk_.vkCmdDispatch(buffer_, launch.groups[2], launch.groups[1], launch.groups[0]);
    return OkStatus();
  }

  Status Add(const gpu::Copy& copy, const gpu::Commands&) {
    const VkDescriptorBufferInfo from = RangeOf(copy.from);
    const VkDescriptorBufferInfo to = RangeOf(copy.to);
    const VkBufferCopy region = {from.offset, to.offset, to.range};
    vk_.vkCmdCopyBuffer(buffer_, from.buffer, to.buffer, 1, &region);
    return OkStatus();
  }

  Status Add(const gpu::Clear& clear, const gpu::Commands&) {
    const VkDescriptorBufferInfo words = RangeOf(clear.words);
    vk_.vkCmdFillBuffer(buffer_, words.buffer, words.offset, words.range, 0);
    return OkStatus();
  }

  Status Add(const gpu::Barrier& barrier, const gpu::Commands&) {
    constexpr VkPipelineStageFlags kStages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = kWrites,
                              .dstAccessMask = kWrites | VK_ACCESS_SHADER_READ_BIT |
                                               VK_ACCESS_UNIFORM_READ_BIT |
                                               VK_ACCESS_TRANSFER_READ_BIT};
    VkPipelineStageFlags later = kStages;
    if (barrier.to_host) {
      later |= VK_PIPELINE_STAGE_HOST_BIT;
      memory.dstAccessMask |= VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
    }
    vk_.vkCmdPipelineBarrier(buffer_, kStages, later, 0, 1, &memory, 0, nullptr, 0, nullptr);
    return OkStatus();
  }

  Status Add(const gpu::Timestamp&, const gpu::Commands&) {
    if (device_.adapter().timestamp_bits() == 0) return OkStatus();
    vk_.vkCmdWriteTimestamp(buffer_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(),
                            timestamp_count_++);
    return OkStatus();
  }

  Device& device_;
  const DeviceFunctions& vk_;
  Owned<VkFence> fence_;
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  Owned<VkCommandPool> pool_;
  VkCommandBuffer buffer_ = VK_NULL_HANDLE;
  uint32_t set_room_ = 0;
  uint32_t binding_room_ = 0;
  uint32_t timestamp_room_ = 0;
  uint32_t timestamp_count_ = 0;
  bool running_ = false;

  // Used only while recording.
  const Pipeline* bound_ = nullptr;
  HashMap<std::pair<const Pipeline*, absl::Span<const gpu::Slice>>, VkDescriptorSet> sets_;
  std::vector<VkDescriptorBufferInfo> ranges_;
};

}  // namespace

StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList(Device& device) {
  auto list = std::make_unique<CommandList>(device);
  FERRITE_TRY(list->CreateObjects());
  return list;
}

}  // namespace ferrite::vulkan
