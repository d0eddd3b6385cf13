#pragma once

#include "providers/d3d12/device.h"
#include "providers/gpu/application.h"

namespace ferrite::d3d12 {

// The application's queue and its device, checked.
struct Borrowed {
  // `handles` should be a ferrite_d3d12_device.
  static StatusOr<Borrowed> Read(const void* handles);

  const Adapter* adapter = nullptr;
  SystemDevice device;
  Com<ID3D12CommandQueue> queue;
};

// The buffers and fences of a borrowed device.
class Application final : public gpu::Application {
 public:
  explicit Application(Device& device) : device_(device) {}

  StatusOr<gpu::ImportedBuffer> Import(const void* buffer) override;
  StatusOr<gpu::Ordering> ReadOrdering(const void* sync) override;
  StatusOr<uint64_t> CurrentValue(void* timeline) override;
  Status Await(const gpu::TimelinePoint& point, absl::FunctionRef<bool()> stop) override;
  Status Signal(const gpu::TimelinePoint& point) override;

 private:
  Device& device_;
};

}  // namespace ferrite::d3d12
