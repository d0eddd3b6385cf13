#pragma once

#define WIDL_EXPLICIT_AGGREGATE_RETURNS
#ifdef _WIN32
#include <d3d12.h>
#else
#define NOMINMAX
#include <vkd3d_windows.h>
// The header above must come first.
#include <vkd3d_d3d12.h>
#undef interface
#endif

#include "api/ferrite_d3d12.h"
#include "api/tests/interop/application.h"

// On Windows or on vkd3d. A failure throws.
class D3d12Application final : public Application {
 public:
  explicit D3d12Application(D3D12_COMMAND_LIST_TYPE queue_type);
  ~D3d12Application() override;

  const char* provider() const override { return "d3d12"; }
  const void* Device() override { return &device; }
  const void* Buffer(size_t offset) override;
  const void* Sync(Point wait, Point signal) override;
  void Write(size_t offset, const std::vector<float>& values, Point done) override;
  std::vector<float> Read(size_t offset, size_t count) override;
  uint64_t ValueOf(Timeline timeline) override;

  // The application keeps it.
  ID3D12Resource* CreateBuffer(D3D12_HEAP_TYPE heap, D3D12_RESOURCE_STATES state,
                               D3D12_RESOURCE_FLAGS flags = D3D12_RESOURCE_FLAG_NONE);

  ferrite_d3d12_device device = {sizeof(device), FERRITE_D3D12_DEVICE};
  ferrite_d3d12_buffer buffer = {sizeof(buffer), FERRITE_D3D12_BUFFER};
  ferrite_d3d12_sync sync = {sizeof(sync), FERRITE_D3D12_SYNC};

 private:
  // Calls `make` with a place for a new object, which the application keeps.
  template <typename Object, typename Make>
  Object* Keep(const Make& make);
  // The shared buffer is in `state` for the copy, and COMMON around it.
  void SubmitCopy(ID3D12Resource* to, size_t to_offset, ID3D12Resource* from, size_t from_offset,
                  size_t bytes, D3D12_RESOURCE_STATES state);
  void Finish();

  std::vector<IUnknown*> kept_;
  ID3D12Device* device_ = nullptr;
  ID3D12Fence* timelines_[kNone + 1] = {};
  ID3D12Fence* progress_ = nullptr;
  uint64_t finishes_ = 0;
};
