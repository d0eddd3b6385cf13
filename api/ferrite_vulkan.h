/* What an application passes to run Ferrite's `vulkan` provider on its own device. C99.
 * docs/gpu-interop.md has the rules.
 *
 * Zero each struct, and set `struct_size` to its `sizeof` and `type` to the name above it. Ferrite
 * reads one only during the call that takes it. */
#ifndef FERRITE_VULKAN_H_
#define FERRITE_VULKAN_H_

#include <stddef.h>
#include <stdint.h>
#include <vulkan/vulkan_core.h>

/* For ferrite_session_options.application_device. The instance and the device must outlive the
 * session and every tensor on its device. Ferrite never destroys them or waits for them to idle. */
#define FERRITE_VULKAN_DEVICE "vulkan.device"
typedef struct ferrite_vulkan_device {
  size_t struct_size;
  const char* type;
  PFN_vkGetInstanceProcAddr get_instance_proc_addr; /* Ferrite finds every function through this. */
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkDevice device;
  /* What made the device, of which only the features and extensions are read. Ferrite uses no
   * others, and needs none: null says that none is enabled. */
  const VkDeviceCreateInfo* create_info;
  VkQueue queue;
  uint32_t queue_family; /* It must support compute. */
  uint32_t api_version;  /* The instance's VkApplicationInfo.apiVersion: 1.1 or later. */
  /* Called around each vkQueueSubmit, from any thread that calls Ferrite. They may be null if the
   * application never uses the queue during such a call. */
  void (*lock_queue)(void* user);
  void (*unlock_queue)(void* user);
  void* queue_user;
} ferrite_vulkan_device;

/* A buffer's usage must include all of these. */
#define FERRITE_VULKAN_BUFFER_USAGE                                        \
  (VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | \
   VK_BUFFER_USAGE_TRANSFER_DST_BIT)

/* For ferrite_session_import_buffer. The buffer is bound to memory, and belongs to the queue's
 * family or is shared with it. It must outlive every call that is given the tensor. */
#define FERRITE_VULKAN_BUFFER "vulkan.buffer"
typedef struct ferrite_vulkan_buffer {
  size_t struct_size;
  const char* type;
  VkBuffer buffer;
  /* Of the tensor: a multiple of 16 and of minStorageBufferOffsetAlignment. 256 always is. The
   * tensor occupies its bytes rounded up to a multiple of 16. */
  VkDeviceSize offset;
  /* As in the buffer's VkBufferCreateInfo, since Vulkan cannot be asked. */
  VkDeviceSize buffer_size;
  VkBufferUsageFlags usage;
} ferrite_vulkan_buffer;

/* For ferrite_run_options.application_sync. These are timeline semaphores, and either may be null.
 * The run touches no buffer until the first has reached its value. Before it returns, even with an
 * error, it raises the second to its value. */
#define FERRITE_VULKAN_SYNC "vulkan.sync"
typedef struct ferrite_vulkan_sync {
  size_t struct_size;
  const char* type;
  VkSemaphore wait_semaphore;
  uint64_t wait_value;
  VkSemaphore signal_semaphore;
  uint64_t signal_value;
} ferrite_vulkan_sync;

#endif /* FERRITE_VULKAN_H_ */
