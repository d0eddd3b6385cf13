/* Draws digits on the GPU, and has the demo model read them where they lie:
 * shared_buffers examples/demo/digits.onnx */
#include <ferrite.h>
#include <ferrite_vulkan.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu.h"

/* One buffer holds a picture of 16x16 floats, and then a score for each digit. */
enum { SIDE = 16, DIGITS = 10, PICTURE_AT = 0, SCORES_AT = 1024, BUFFER_BYTES = 1280 };

static void check(ferrite_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", ferrite_error_message(error));
  ferrite_error_release(error);
  exit(1);
}

static ferrite_session* open_session(const gpu* g, const char* path) {
  const ferrite_vulkan_device device = {.struct_size = sizeof device,
                                        .type = FERRITE_VULKAN_DEVICE,
                                        .get_instance_proc_addr = vkGetInstanceProcAddr,
                                        .instance = g->instance,
                                        .physical_device = g->physical_device,
                                        .device = g->device,
                                        .create_info = &g->device_info,
                                        .queue = g->queue,
                                        .queue_family = g->queue_info.queueFamilyIndex,
                                        .api_version = GPU_API_VERSION};
  const ferrite_entry entries[] = {{"provider", "vulkan"}, {"dim.batch", "1"}};
  const ferrite_session_options options = {.struct_size = sizeof options,
                                           .entries = entries,
                                           .entry_count = 2,
                                           .application_device = &device};
  ferrite_session* session = NULL;
  check(ferrite_session_open(path, &options, &session));
  return session;
}

static ferrite_value* import_floats(ferrite_session* session, VkBuffer buffer, VkDeviceSize offset,
                                    int32_t rank, const int64_t* shape) {
  const ferrite_vulkan_buffer place = {.struct_size = sizeof place,
                                       .type = FERRITE_VULKAN_BUFFER,
                                       .buffer = buffer,
                                       .offset = offset,
                                       .buffer_size = BUFFER_BYTES,
                                       .usage = FERRITE_VULKAN_BUFFER_USAGE};
  ferrite_value* tensor = NULL;
  check(ferrite_session_import_buffer(session, &place, FERRITE_FLOAT32, rank, shape, &tensor));
  return tensor;
}

/* Runs when the timeline has reached `after`, and then raises it by one. */
static void classify(const gpu* g, ferrite_session* session, ferrite_value* picture,
                     ferrite_value* scores, uint64_t after) {
  const ferrite_vulkan_sync sync = {.struct_size = sizeof sync,
                                    .type = FERRITE_VULKAN_SYNC,
                                    .wait_semaphore = g->timeline,
                                    .wait_value = after,
                                    .signal_semaphore = g->timeline,
                                    .signal_value = after + 1};
  const ferrite_run_options options = {.struct_size = sizeof options, .application_sync = &sync};
  check(ferrite_session_run(session, &options, NULL, &picture, 1, NULL, &scores, 1));
}

static uint64_t bytes_through_host(const ferrite_session* session) {
  ferrite_counters counters = {.struct_size = sizeof counters};
  check(ferrite_session_counters(session, &counters));
  return counters.uploaded_bytes + counters.downloaded_bytes;
}

static void stroke(VkCommandBuffer commands, VkBuffer buffer, int row, int column, int length) {
  const uint32_t one = 0x3F800000; /* The bits of 1.0f. */
  vkCmdFillBuffer(commands, buffer, PICTURE_AT + sizeof(float) * (row * SIDE + column),
                  sizeof(float) * length, one);
}

static void draw(const gpu* g, VkBuffer buffer, int digit, uint64_t after) {
  VkCommandBuffer commands = gpu_begin(g);
  vkCmdFillBuffer(commands, buffer, PICTURE_AT, sizeof(float) * SIDE * SIDE, 0);
  gpu_barrier(commands);
  for (int row = 2; row < 14; ++row) {
    if (digit == 1) {
      stroke(commands, buffer, row, 7, 2);
    } else if (row < 4) {
      stroke(commands, buffer, row, 4, 8);
    } else {
      stroke(commands, buffer, row, 12 - row / 2, 2);
    }
  }
  gpu_submit(g, commands, after);
}

/* A renderer would read the scores in a shader. */
static int best_digit(const gpu* g, VkBuffer buffer, gpu_buffer readback, uint64_t after) {
  VkCommandBuffer commands = gpu_begin(g);
  const VkBufferCopy region = {.srcOffset = SCORES_AT, .size = sizeof(float) * DIGITS};
  vkCmdCopyBuffer(commands, buffer, readback.handle, 1, &region);
  gpu_barrier(commands);
  gpu_submit(g, commands, after);
  gpu_wait(g, after + 1);
  const float* scores = readback.mapped;
  int best = 0;
  for (int digit = 1; digit < DIGITS; ++digit) best = scores[digit] > scores[best] ? digit : best;
  return best;
}

int main(int argc, char** argv) {
  gpu g;
  gpu_open(&g);
  const gpu_buffer shared = gpu_create_buffer(&g, BUFFER_BYTES, FERRITE_VULKAN_BUFFER_USAGE,
                                              VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  const gpu_buffer readback =
      gpu_create_buffer(&g, sizeof(float) * DIGITS, VK_BUFFER_USAGE_TRANSFER_DST_BIT,
                        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);

  ferrite_session* session = open_session(&g, argc > 1 ? argv[1] : "digits.onnx");
  const int64_t picture_shape[] = {1, 1, SIDE, SIDE};
  const int64_t scores_shape[] = {1, DIGITS};
  ferrite_value* picture = import_floats(session, shared.handle, PICTURE_AT, 4, picture_shape);
  ferrite_value* scores = import_floats(session, shared.handle, SCORES_AT, 2, scores_shape);
  const uint64_t weight_bytes = bytes_through_host(session);

  const int digits[] = {7, 1};
  for (uint64_t frame = 0; frame < 2; ++frame) {
    const uint64_t start = 3 * frame;
    draw(&g, shared.handle, digits[frame], start);
    classify(&g, session, picture, scores, start + 1);
    printf("Drew a %d, and read a %d.\n", digits[frame],
           best_digit(&g, shared.handle, readback, start + 2));
  }
  printf("The runs moved %llu bytes through the host.\n",
         (unsigned long long)(bytes_through_host(session) - weight_bytes));

  ferrite_value_release(scores);
  ferrite_value_release(picture);
  ferrite_session_release(session);
  gpu_destroy_buffer(&g, readback);
  gpu_destroy_buffer(&g, shared);
  gpu_close(&g);
  return 0;
}
