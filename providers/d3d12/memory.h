#pragma once

#include <memory>

#include "providers/d3d12/device.h"
#include "providers/d3d12/resource.h"

namespace ferrite::d3d12 {

D3D12_RESOURCE_STATES ToNative(State state);

// A committed buffer, or one of the application's.
class Memory final : public Resource {
 public:
  static StatusOr<std::shared_ptr<Memory>> Allocate(Device& device, gpu::MemoryKind kind,
                                                    int64_t bytes);
  // The application's buffer, which this holds a reference to and does not map.
  static std::shared_ptr<Memory> Wrap(Device& device, ID3D12Resource& buffer);

  ID3D12Resource* handle() const { return handle_.get(); }
  int64_t size() const override { return size_; }
  std::byte* mapped() const override { return static_cast<std::byte*>(mapped_); }
  Status Flush(int64_t offset, int64_t bytes) override;
  Status Invalidate(int64_t offset, int64_t bytes) override;

 private:
  Memory(Device& device, State home, int64_t size) : Resource(home), device_(device), size_(size) {}

  Status Remap(const D3D12_RANGE& read, const D3D12_RANGE& written);

  Device& device_;
  int64_t size_;
  Com<ID3D12Resource> handle_;
  void* mapped_ = nullptr;
};

inline ID3D12Resource* HandleOf(const gpu::Memory* memory) {
  return static_cast<const Memory*>(memory)->handle();
}

}  // namespace ferrite::d3d12
