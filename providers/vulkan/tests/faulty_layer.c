/* A Vulkan layer that causes the fault named by FERRITE_TEST_FAULT, read anew at each call:
 * no_device, no_memory, lost_on_submit or lost_on_wait. A number after the name spares that many
 * calls first. It also complains of device memory that is not freed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_of_instance;
static PFN_vkGetDeviceProcAddr next_of_device;
static PFN_vkCreateDevice create_device;
static PFN_vkEnumeratePhysicalDevices enumerate_devices;
static PFN_vkAllocateMemory allocate_memory;
static PFN_vkQueueSubmit queue_submit;
static PFN_vkWaitForFences wait_for_fences;
static PFN_vkFreeMemory free_memory;
static PFN_vkDestroyDevice destroy_device;
static PFN_vkQueueWaitIdle wait_idle;
static int is_lost;
static int live_allocations;
static int live_devices;

static int fault_is(const char* name) {
  static char counted[64];
  static int calls;
  const char* fault = getenv("FERRITE_TEST_FAULT");
  if (fault == NULL || strncmp(fault, name, strlen(name)) != 0) return 0;
  if (strcmp(fault, counted) != 0) calls = 0;
  snprintf(counted, sizeof counted, "%s", fault);
  return calls++ >= atoi(fault + strlen(name));
}

/* The loader's description of the next layer. Both kinds begin alike. */
static void* find_link(const void* chain, VkStructureType type) {
  const VkLayerInstanceCreateInfo* link = chain;
  while (link->sType != type || link->function != VK_LAYER_LINK_INFO) link = link->pNext;
  return (void*)link;
}

static VkResult VKAPI_CALL on_vkCreateInstance(const VkInstanceCreateInfo* info,
                                               const VkAllocationCallbacks* allocator,
                                               VkInstance* instance) {
  VkLayerInstanceCreateInfo* link =
      find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  next_of_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  const VkResult result =
      ((PFN_vkCreateInstance)next_of_instance(NULL, "vkCreateInstance"))(info, allocator, instance);
  if (result != VK_SUCCESS) return result;
  create_device = (PFN_vkCreateDevice)next_of_instance(*instance, "vkCreateDevice");
  enumerate_devices =
      (PFN_vkEnumeratePhysicalDevices)next_of_instance(*instance, "vkEnumeratePhysicalDevices");
  return result;
}

static VkResult VKAPI_CALL on_vkCreateDevice(VkPhysicalDevice adapter,
                                             const VkDeviceCreateInfo* info,
                                             const VkAllocationCallbacks* allocator,
                                             VkDevice* device) {
  VkLayerDeviceCreateInfo* link =
      find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  next_of_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
  link->u.pLayerInfo = link->u.pLayerInfo->pNext;
  const VkResult result = create_device(adapter, info, allocator, device);
  if (result != VK_SUCCESS) return result;
  allocate_memory = (PFN_vkAllocateMemory)next_of_device(*device, "vkAllocateMemory");
  queue_submit = (PFN_vkQueueSubmit)next_of_device(*device, "vkQueueSubmit");
  wait_for_fences = (PFN_vkWaitForFences)next_of_device(*device, "vkWaitForFences");
  free_memory = (PFN_vkFreeMemory)next_of_device(*device, "vkFreeMemory");
  destroy_device = (PFN_vkDestroyDevice)next_of_device(*device, "vkDestroyDevice");
  wait_idle = (PFN_vkQueueWaitIdle)next_of_device(*device, "vkQueueWaitIdle");
  is_lost = 0;
  ++live_devices;
  return result;
}

static VkResult VKAPI_CALL on_vkEnumeratePhysicalDevices(VkInstance instance, uint32_t* count,
                                                         VkPhysicalDevice* devices) {
  if (!fault_is("no_device")) return enumerate_devices(instance, count, devices);
  *count = 0;
  return VK_SUCCESS;
}

static VkResult VKAPI_CALL on_vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                                               const VkAllocationCallbacks* allocator,
                                               VkDeviceMemory* memory) {
  if (fault_is("no_memory")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const VkResult result = allocate_memory(device, info, allocator, memory);
  live_allocations += result == VK_SUCCESS;
  return result;
}

static void VKAPI_CALL on_vkFreeMemory(VkDevice device, VkDeviceMemory memory,
                                       const VkAllocationCallbacks* allocator) {
  live_allocations -= memory != VK_NULL_HANDLE;
  free_memory(device, memory, allocator);
}

static void VKAPI_CALL on_vkDestroyDevice(VkDevice device, const VkAllocationCallbacks* allocator) {
  --live_devices;
  destroy_device(device, allocator);
}

__attribute__((destructor)) static void report_leaks(void) {
  if (live_devices == 0 && live_allocations == 0) return;
  fprintf(stderr, "%d devices and %d allocations were not freed\n", live_devices, live_allocations);
}

static VkResult VKAPI_CALL on_vkQueueSubmit(VkQueue queue, uint32_t count,
                                            const VkSubmitInfo* submissions, VkFence fence) {
  is_lost = fault_is("lost_on_submit");
  if (is_lost) { /* A device that is really lost has stopped working. */
    wait_idle(queue);
    return VK_ERROR_DEVICE_LOST;
  }
  return queue_submit(queue, count, submissions, fence);
}

static VkResult VKAPI_CALL on_vkWaitForFences(VkDevice device, uint32_t count,
                                              const VkFence* fences, VkBool32 all,
                                              uint64_t timeout) {
  if (is_lost) return VK_ERROR_DEVICE_LOST;
  const VkResult result = wait_for_fences(device, count, fences, all, timeout);
  return fault_is("lost_on_wait") ? VK_ERROR_DEVICE_LOST : result;
}

#define INTERCEPT(function) \
  if (strcmp(name, #function) == 0) return (PFN_vkVoidFunction)on_##function

static PFN_vkVoidFunction VKAPI_CALL on_vkGetDeviceProcAddr(VkDevice device, const char* name) {
  INTERCEPT(vkGetDeviceProcAddr);
  INTERCEPT(vkAllocateMemory);
  INTERCEPT(vkFreeMemory);
  INTERCEPT(vkDestroyDevice);
  INTERCEPT(vkQueueSubmit);
  INTERCEPT(vkWaitForFences);
  return next_of_device(device, name);
}

static PFN_vkVoidFunction VKAPI_CALL on_vkGetInstanceProcAddr(VkInstance instance,
                                                              const char* name) {
  INTERCEPT(vkGetInstanceProcAddr);
  INTERCEPT(vkCreateInstance);
  INTERCEPT(vkCreateDevice);
  INTERCEPT(vkEnumeratePhysicalDevices);
  return next_of_instance != NULL ? next_of_instance(instance, name) : NULL;
}

VkResult VKAPI_CALL
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* pVersionStruct) {
  pVersionStruct->pfnGetInstanceProcAddr = on_vkGetInstanceProcAddr;
  pVersionStruct->pfnGetDeviceProcAddr = on_vkGetDeviceProcAddr;
  return VK_SUCCESS;
}
