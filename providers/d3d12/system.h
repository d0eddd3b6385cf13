#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "providers/d3d12/api.h"

// All that differs between Windows and vkd3d.
namespace ferrite::d3d12 {

struct SystemAdapter {
  std::string name;
  uint32_t vendor = 0;
  uint32_t model = 0;
  uint64_t driver_version = 0;
  bool is_software = false;
  uint64_t id = 0;  // Means something only to the System.
};

struct SystemDevice {
  Com<IUnknown> adapter;  // Null where there is no DXGI.
  Com<ID3D12Device> device;
};

// Thread-safe.
class System {
 public:
  // A failure is Unavailable.
  static StatusOr<std::unique_ptr<System>> Connect();
  virtual ~System() = default;

  virtual std::vector<SystemAdapter> ListAdapters() const = 0;
  // At feature level 11.0.
  virtual HRESULT CreateDevice(const SystemAdapter& adapter, SystemDevice& made) const = 0;
  // Describes the adapter of a device that the application made, and fills in its `adapter`.
  virtual std::optional<SystemAdapter> FindAdapter(SystemDevice& device) const = 0;
  virtual HRESULT Serialise(const D3D12_ROOT_SIGNATURE_DESC& signature, ID3DBlob** made) const = 0;
  // What is left of the process's budget for the device's own memory, or for the host's.
  virtual int64_t SpareBytes(const SystemDevice& device, bool local) const = 0;
  // Blocks until the fence has reached `value`.
  virtual HRESULT Wait(ID3D12Fence& fence, uint64_t value) const = 0;
  // The same, but it polls `stop`, and returns when that is true.
  virtual HRESULT WaitOrStop(ID3D12Fence& fence, uint64_t value,
                             absl::FunctionRef<bool()> stop) const = 0;
};

}  // namespace ferrite::d3d12
