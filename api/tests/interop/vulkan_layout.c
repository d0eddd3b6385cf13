/* Built applications depend on these positions. Add lines; never change one. */
#include "api/abi/tests/offsets.h"
#include "api/ferrite_vulkan.h"

FIELD(ferrite_vulkan_device, struct_size, 0, 8);
FIELD(ferrite_vulkan_device, type, 8, 8);
FIELD(ferrite_vulkan_device, get_instance_proc_addr, 16, 8);
FIELD(ferrite_vulkan_device, instance, 24, 8);
FIELD(ferrite_vulkan_device, physical_device, 32, 8);
FIELD(ferrite_vulkan_device, device, 40, 8);
FIELD(ferrite_vulkan_device, create_info, 48, 8);
FIELD(ferrite_vulkan_device, queue, 56, 8);
FIELD(ferrite_vulkan_device, queue_family, 64, 4);
FIELD(ferrite_vulkan_device, api_version, 68, 4);
FIELD(ferrite_vulkan_device, lock_queue, 72, 8);
FIELD(ferrite_vulkan_device, unlock_queue, 80, 8);
FIELD(ferrite_vulkan_device, queue_user, 88, 8);

FIELD(ferrite_vulkan_buffer, struct_size, 0, 8);
FIELD(ferrite_vulkan_buffer, type, 8, 8);
FIELD(ferrite_vulkan_buffer, buffer, 16, 8);
FIELD(ferrite_vulkan_buffer, offset, 24, 8);
FIELD(ferrite_vulkan_buffer, buffer_size, 32, 8);
FIELD(ferrite_vulkan_buffer, usage, 40, 4);

FIELD(ferrite_vulkan_sync, struct_size, 0, 8);
FIELD(ferrite_vulkan_sync, type, 8, 8);
FIELD(ferrite_vulkan_sync, wait_semaphore, 16, 8);
FIELD(ferrite_vulkan_sync, wait_value, 24, 8);
FIELD(ferrite_vulkan_sync, signal_semaphore, 32, 8);
FIELD(ferrite_vulkan_sync, signal_value, 40, 8);
