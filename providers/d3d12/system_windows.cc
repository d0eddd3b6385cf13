// Windows' own Direct3D 12, whose adapters are DXGI's.

#include <initguid.h>

#include "providers/d3d12/system.h"
// The header above makes this one define the identifiers of its interfaces.
#include <dxgi1_4.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/base/path.h"
#include "core/base/shared_library.h"

namespace ferrite::d3d12 {
namespace {

// Microsoft's software adapter does not always carry its flag, and under Wine Mesa's never does.
constexpr uint32_t kSoftwareVendors[] = {0x1414, 0x10005};

using CreateFactory = HRESULT(WINAPI*)(REFIID, void**);
using SerialiseSignature = decltype(&D3D12SerializeRootSignature);

class Windows final : public System {
 public:
  Windows(const SharedLibrary& d3d12, const SharedLibrary& dxgi)
      : create_device_(d3d12.Find<PFN_D3D12_CREATE_DEVICE>("D3D12CreateDevice")),
        serialise_(d3d12.Find<SerialiseSignature>("D3D12SerializeRootSignature")),
        create_factory_(dxgi.Find<CreateFactory>("CreateDXGIFactory1")) {}

  bool IsComplete() const { return create_device_ && serialise_ && create_factory_; }

  std::vector<SystemAdapter> ListAdapters() const override {
    std::vector<SystemAdapter> adapters;
    for (const Com<IDXGIAdapter1>& adapter : Enumerate()) adapters.push_back(Describe(*adapter));
    return adapters;
  }

  // A new driver gives the adapter a new identifier, so then the same model will do.
  HRESULT CreateDevice(const SystemAdapter& wanted, SystemDevice& made) const override {
    for (Com<IDXGIAdapter1>& adapter : Enumerate()) {
      const SystemAdapter found = Describe(*adapter);
      const bool is_alike = found.vendor == wanted.vendor && found.model == wanted.model;
      if (found.id == wanted.id || (is_alike && !made.adapter)) made.adapter = std::move(adapter);
    }
    if (made.adapter == nullptr) return kDeviceRemoved;
    return create_device_(made.adapter.get(), D3D_FEATURE_LEVEL_11_0, IID_ID3D12Device,
                          Out(made.device));
  }

  std::optional<SystemAdapter> FindAdapter(SystemDevice& made) const override {
    const auto id = std::bit_cast<uint64_t>(made.device->GetAdapterLuid());
    for (Com<IDXGIAdapter1>& adapter : Enumerate()) {
      SystemAdapter found = Describe(*adapter);
      if (found.id != id) continue;
      made.adapter = std::move(adapter);
      return found;
    }
    return std::nullopt;
  }

  HRESULT Serialise(const D3D12_ROOT_SIGNATURE_DESC& signature, ID3DBlob** made) const override {
    return serialise_(&signature, D3D_ROOT_SIGNATURE_VERSION_1_0, made, nullptr);
  }

  int64_t SpareBytes(const SystemDevice& device, bool local) const override {
    const auto group =
        local ? DXGI_MEMORY_SEGMENT_GROUP_LOCAL : DXGI_MEMORY_SEGMENT_GROUP_NON_LOCAL;
    Com<IDXGIAdapter3> adapter;
    DXGI_QUERY_VIDEO_MEMORY_INFO memory = {};
    device.adapter->QueryInterface(IID_IDXGIAdapter3, Out(adapter));
    if (adapter == nullptr || FAILED(adapter->QueryVideoMemoryInfo(0, group, &memory)) ||
        memory.Budget == 0) {
      return std::numeric_limits<int64_t>::max();
    }
    return static_cast<int64_t>(memory.Budget - std::min(memory.Budget, memory.CurrentUsage));
  }

  HRESULT Wait(ID3D12Fence& fence, uint64_t value) const override {
    const HANDLE event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
    if (event == nullptr) return E_OUTOFMEMORY;
    const HRESULT result = fence.SetEventOnCompletion(value, event);
    if (SUCCEEDED(result)) WaitForSingleObject(event, INFINITE);
    CloseHandle(event);
    return result;
  }

  HRESULT WaitOrStop(ID3D12Fence& fence, uint64_t value,
                     absl::FunctionRef<bool()> stop) const override {
    constexpr DWORD kSliceMilliseconds = 2;
    // A fence may set its event long after a wait was given up, so this one is never closed. A
    // waiter whose signal another takes loses one slice.
    static const HANDLE event = CreateEventW(nullptr, FALSE, FALSE, nullptr);
    if (event == nullptr) return E_OUTOFMEMORY;
    const HRESULT result = fence.SetEventOnCompletion(value, event);
    while (SUCCEEDED(result) && fence.GetCompletedValue() < value && !stop()) {
      WaitForSingleObject(event, kSliceMilliseconds);
    }
    return result;
  }

 private:
  // A factory knows only the adapters of the moment when it was made.
  std::vector<Com<IDXGIAdapter1>> Enumerate() const {
    Com<IDXGIFactory1> factory;
    create_factory_(IID_IDXGIFactory1, Out(factory));
    std::vector<Com<IDXGIAdapter1>> adapters;
    for (UINT index = 0; factory != nullptr; ++index) {
      Com<IDXGIAdapter1> adapter;
      if (FAILED(factory->EnumAdapters1(index, Out(adapter)))) break;
      adapters.push_back(std::move(adapter));
    }
    return adapters;
  }

  static SystemAdapter Describe(IDXGIAdapter1& adapter) {
    DXGI_ADAPTER_DESC1 about = {};
    adapter.GetDesc1(&about);
    LARGE_INTEGER driver = {};
    adapter.CheckInterfaceSupport(IID_IDXGIDevice, &driver);
    return {.name = PathToUtf8(about.Description),
            .vendor = about.VendorId,
            .model = about.DeviceId,
            .driver_version = static_cast<uint64_t>(driver.QuadPart),
            .is_software = (about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE) != 0 ||
                           std::ranges::count(kSoftwareVendors, about.VendorId) != 0,
            .id = std::bit_cast<uint64_t>(about.AdapterLuid)};
  }

  PFN_D3D12_CREATE_DEVICE create_device_;
  SerialiseSignature serialise_;
  CreateFactory create_factory_;
};

}  // namespace

StatusOr<std::unique_ptr<System>> System::Connect() {
  const auto missing = [](std::string_view cause) {
    return absl::UnavailableError(absl::StrCat("Direct3D 12 is not installed: ", cause));
  };
  StatusOr<SharedLibrary> d3d12 = SharedLibrary::OpenSystem("d3d12.dll");
  if (!d3d12.ok()) return missing(d3d12.status().message());
  StatusOr<SharedLibrary> dxgi = SharedLibrary::OpenSystem("dxgi.dll");
  if (!dxgi.ok()) return missing(dxgi.status().message());
  auto system = std::make_unique<Windows>(*d3d12, *dxgi);
  if (!system->IsComplete()) return missing("d3d12.dll or dxgi.dll lacks a function");
  return system;
}

}  // namespace ferrite::d3d12
