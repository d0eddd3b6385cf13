#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "providers/d3d12/compiler/cache.h"
#include "providers/d3d12/instance.h"

namespace ferrite::d3d12 {

// The slots of every root signature.
inline constexpr UINT kParametersSlot = 0;
inline constexpr UINT kZeroSlot = 1;
inline constexpr UINT kViewsSlot = 2;

// Counts the executions of one command list. Lists share none, because vkd3d may deliver two
// pending signals out of order, and so set a fence back.
struct Timeline {
  Com<ID3D12Fence> fence;  // Made by the first execution.
  uint64_t executed = 0;
};

// A session's device and queue. Thread-safe.
class Device {
 public:
  static StatusOr<std::unique_ptr<Device>> Open(const Adapter& adapter,
                                                Configuration configuration);
  // On the application's device and queue.
  static StatusOr<std::unique_ptr<Device>> Borrow(const Adapter& adapter,
                                                  Configuration configuration, SystemDevice handles,
                                                  Com<ID3D12CommandQueue> queue);

  ID3D12Device* operator->() const { return handles_.device.get(); }
  ID3D12CommandQueue& queue() const { return *queue_; }
  bool is_borrowed() const { return is_borrowed_; }
  const System& system() const { return system_; }
  ID3D12Device& handle() const { return *handles_.device; }
  const Configuration& configuration() const { return configuration_; }
  const hlsl::ShaderCache& shaders() const { return shaders_; }

  // Once the device has been removed, every call here fails and says so.
  Status Check(HRESULT result, std::string_view action);
  // Fails unless the process's budget has room.
  Status CheckBudget(int64_t bytes, bool for_host, std::string_view action) const;
  // Its table has exactly this many views, and is left out if that is none.
  StatusOr<ID3D12RootSignature*> RootSignature(size_t views);

  // The timeline's earlier executions must have been waited for.
  Status Execute(ID3D12CommandList& list, Timeline& timeline);
  Status Wait(const Timeline& timeline);
  // The same for a destructor: it allocates nothing, and does not look for removal.
  HRESULT Block(const Timeline& timeline) const;

 private:
  Device(const Instance& instance, const Adapter& adapter, Configuration configuration);

  const System& system_;
  const Adapter& adapter_;
  const Configuration configuration_;
  const hlsl::ShaderCache shaders_;
  SystemDevice handles_;
  Com<ID3D12CommandQueue> queue_;
  bool is_borrowed_ = false;
  std::atomic<HRESULT> removal_ = S_OK;

  std::mutex mutex_;
  std::map<size_t, Com<ID3D12RootSignature>> root_signatures_;
};

}  // namespace ferrite::d3d12
