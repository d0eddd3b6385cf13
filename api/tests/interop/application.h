#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// An application with a device, one queue, one buffer and two timelines, in some graphics API.
class Application {
 public:
  static constexpr size_t kBufferBytes = 4096;

  enum Timeline : uint8_t { kReady, kDone, kNone };
  struct Point {
    Timeline timeline = kNone;
    uint64_t value = 0;
  };

  virtual ~Application() = default;

  virtual const char* provider() const = 0;
  // The structs of the API's header. Each lasts until the same function is next called.
  virtual const void* Device() = 0;
  virtual const void* Buffer(size_t offset) = 0;
  virtual const void* Sync(Point wait, Point signal) = 0;

  // Submits a copy into the buffer that then signals `done`, and does not wait for it.
  virtual void Write(size_t offset, const std::vector<float>& values, Point done) = 0;
  // Submits a copy out of the buffer, and waits for it.
  virtual std::vector<float> Read(size_t offset, size_t count) = 0;
  virtual uint64_t ValueOf(Timeline timeline) = 0;
};

// Each API's tests define this.
std::unique_ptr<Application> NewApplication();
