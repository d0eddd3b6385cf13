/* The little of Vulkan that the example needs, where an application would have its renderer.
 * Nothing here knows of Ferrite. A failure ends the program. */
#ifndef GPU_H_
#define GPU_H_

#include <vulkan/vulkan.h>

#define GPU_API_VERSION VK_API_VERSION_1_2

/* It points into itself, and so cannot be copied. */
typedef struct gpu {
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkDeviceCreateInfo device_info;
  VkDeviceQueueCreateInfo queue_info;
  VkPhysicalDeviceVulkan12Features features;
  VkDevice device;
  VkQueue queue;
  VkCommandPool pool;
  VkSemaphore timeline;
} gpu;

typedef struct gpu_buffer {
  VkBuffer handle;
  VkDeviceMemory memory;
  void* mapped; /* Null unless the host can see it. */
} gpu_buffer;

void gpu_open(gpu* g);
void gpu_close(gpu* g);

gpu_buffer gpu_create_buffer(const gpu* g, VkDeviceSize size, VkBufferUsageFlags usage,
                             VkMemoryPropertyFlags properties);
void gpu_destroy_buffer(const gpu* g, gpu_buffer buffer);

VkCommandBuffer gpu_begin(const gpu* g);
/* Makes the transfers so far visible to later transfers, and to the host. */
void gpu_barrier(VkCommandBuffer commands);
/* The commands start when the timeline has reached `after`, and then raise it by one. */
void gpu_submit(const gpu* g, VkCommandBuffer commands, uint64_t after);
void gpu_wait(const gpu* g, uint64_t value);

#endif /* GPU_H_ */
