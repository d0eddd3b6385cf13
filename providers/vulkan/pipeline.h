#pragma once

#include <memory>

#include "providers/gpu/backend.h"
#include "providers/vulkan/device.h"

namespace ferrite::vulkan {

// Binding 0 is the parameters, at a dynamic offset, and the storage buffers follow.
class Pipeline final : public gpu::Pipeline {
 public:
  // With FERRITE_SPIRV_DIR set, also saves the module in that folder.
  static StatusOr<std::unique_ptr<gpu::Pipeline>> Create(Device& device,
                                                         const kernel::Kernel& kernel);

  VkPipeline handle() const { return pipeline_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }

 private:
  using gpu::Pipeline::Pipeline;

  Status CreateLayout(Device& device);

  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipeline> pipeline_;
};

}  // namespace ferrite::vulkan
