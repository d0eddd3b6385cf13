#pragma once

#include <atomic>
#include <cstdint>

namespace ferrite::gpu {

// What a device has done since it was opened. See ferrite_device_counters.
struct Counters {
  std::atomic<uint64_t> pipelines = 0;
  std::atomic<uint64_t> allocations = 0;
  std::atomic<uint64_t> recordings = 0;
  std::atomic<uint64_t> submissions = 0;
  std::atomic<uint64_t> waits = 0;
};

}  // namespace ferrite::gpu
