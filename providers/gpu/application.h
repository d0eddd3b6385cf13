#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "providers/gpu/backend.h"

// What the GPU runtime asks of a graphics API when the device is the application's.
namespace ferrite::gpu {

struct ImportedBuffer {
  const void* handle = nullptr;    // The API's own.
  std::shared_ptr<Memory> memory;  // All of the buffer, as tensors' memory that is not mapped.
  uint64_t offset = 0;
};

// A value of a timeline semaphore or of a fence.
struct TimelinePoint {
  void* timeline = nullptr;  // Null for none.
  uint64_t value = 0;
};

struct Ordering {
  TimelinePoint wait;
  TimelinePoint signal;
};

// Thread-safe. The host does the waiting and signalling, so the application's queue never stalls.
class Application {
 public:
  virtual ~Application() = default;

  // These two take the structs of the API's public header.
  virtual StatusOr<ImportedBuffer> Import(const void* buffer) = 0;
  virtual StatusOr<Ordering> ReadOrdering(const void* sync) = 0;

  virtual StatusOr<uint64_t> CurrentValue(void* timeline) = 0;
  // Returns once the point is reached, or `stop`, which it polls, is true.
  virtual Status Await(const TimelinePoint& point, absl::FunctionRef<bool()> stop) = 0;
  virtual Status Signal(const TimelinePoint& point) = 0;
};

// Checks the start that all such structs share. `size` is that of this version's.
Status CheckDescription(const void* description, std::string_view type, size_t size);

// Reads a struct of the application's, which must be of the type named.
template <typename Struct>
StatusOr<Struct> ReadDescription(const void* description, std::string_view type) {
  FERRITE_TRY(CheckDescription(description, type, sizeof(Struct)));
  return *static_cast<const Struct*>(description);
}

}  // namespace ferrite::gpu
