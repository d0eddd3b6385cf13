#include "providers/vulkan/pipeline.h"

#include <cstdlib>
#include <vector>

#include "providers/vulkan/spirv/emit.h"

namespace ferrite::vulkan {
namespace {

constexpr std::string_view kAction = "create a pipeline";

}  // namespace

StatusOr<std::unique_ptr<gpu::Pipeline>> Pipeline::Create(Device& device,
                                                          const kernel::Kernel& kernel) {
  const DeviceFunctions& vk = device.vk();
  FERRITE_ASSIGN(const std::vector<uint32_t> words,
                 spirv::Emit(kernel, device.configuration().shaders));
  if (const char* folder = std::getenv("FERRITE_SPIRV_DIR"))
    FERRITE_TRY(spirv::Save(words, folder));
  const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = words.size() * sizeof(uint32_t),
                                         .pCode = words.data()};
  Owned<VkShaderModule> module;
  FERRITE_TRY(
      device.Create(vk.vkCreateShaderModule, code, vk.vkDestroyShaderModule, module, kAction));

  std::unique_ptr<Pipeline> pipeline(new Pipeline(kernel));
  FERRITE_TRY(pipeline->CreateLayout(device));
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main"},
      .layout = pipeline->layout()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(kernel.subgroup_size)};
  if (kernel.subgroup_size != 0) {
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (device.configuration().chooses_subgroup_size) info.stage.pNext = &subgroups;
  }
  const auto compile = [&](VkDevice owner, auto... rest) {
    return vk.vkCreateComputePipelines(owner, VK_NULL_HANDLE, 1, rest...);
  };
  FERRITE_TRY(device.Create(compile, info, vk.vkDestroyPipeline, pipeline->pipeline_, kAction));
  return pipeline;
}

Status Pipeline::CreateLayout(Device& device) {
  const DeviceFunctions& vk = device.vk();
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t k = 0; k <= signature().written.size(); ++k) {
    bindings.push_back({.binding = k,
                        .descriptorType = k == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
                                                 : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                        .descriptorCount = 1,
                        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT});
  }
  const VkDescriptorSetLayoutCreateInfo set = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = static_cast<uint32_t>(bindings.size()),
      .pBindings = bindings.data()};
  FERRITE_TRY(device.Create(vk.vkCreateDescriptorSetLayout, set, vk.vkDestroyDescriptorSetLayout,
                            set_layout_, kAction));
  VkDescriptorSetLayout only_set = set_layout();
  const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                             .setLayoutCount = 1,
                                             .pSetLayouts = &only_set};
  return device.Create(vk.vkCreatePipelineLayout, layout, vk.vkDestroyPipelineLayout, layout_,
                       kAction);
}

}  // namespace ferrite::vulkan
