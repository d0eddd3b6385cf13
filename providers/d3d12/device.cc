#include "providers/d3d12/device.h"

#include <limits>
#include <thread>

namespace ferrite::d3d12 {

Device::Device(const Instance& instance, const Adapter& adapter, Configuration configuration)
    : system_(*instance.system),
      adapter_(adapter),
      configuration_(std::move(configuration)),
      shaders_(*instance.compiler, configuration_.shader_cache) {}

StatusOr<std::unique_ptr<Device>> Device::Open(const Adapter& adapter,
                                               Configuration configuration) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  std::unique_ptr<Device> made(new Device(*instance, adapter, std::move(configuration)));
  Device& device = *made;
  const std::string action = absl::StrCat("open ", adapter.about().name);
  FERRITE_TRY(ToStatus(device.system_.CreateDevice(adapter.about(), device.handles_), action));
  const D3D12_COMMAND_QUEUE_DESC queue = {.Type = D3D12_COMMAND_LIST_TYPE_DIRECT};
  FERRITE_TRY(device.Check(
      device->CreateCommandQueue(&queue, IID_ID3D12CommandQueue, Out(device.queue_)), action));
  return made;
}

StatusOr<std::unique_ptr<Device>> Device::Borrow(const Adapter& adapter,
                                                 Configuration configuration, SystemDevice handles,
                                                 Com<ID3D12CommandQueue> queue) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  std::unique_ptr<Device> device(new Device(*instance, adapter, std::move(configuration)));
  device->handles_ = std::move(handles);
  device->queue_ = std::move(queue);
  device->is_borrowed_ = true;
  return device;
}

Status Device::Check(HRESULT result, std::string_view action) {
  if (FAILED(result) && SUCCEEDED(removal_)) {
    const HRESULT reason = handles_.device->GetDeviceRemovedReason();
    if (FAILED(reason)) removal_ = reason;
  }
  return FAILED(removal_) ? Removed(removal_, action) : ToStatus(result, action);
}

Status Device::CheckBudget(int64_t bytes, bool for_host, std::string_view action) const {
  const int64_t spare = system_.SpareBytes(handles_, !for_host || adapter_.shares_memory());
  if (bytes <= spare) return OkStatus();
  return Exhausted("cannot ", action, ": out of device memory, with ", spare,
                   " bytes left of the budget that the system gives this process");
}

StatusOr<ID3D12RootSignature*> Device::RootSignature(size_t views) {
  const std::lock_guard lock(mutex_);
  Com<ID3D12RootSignature>& signature = root_signatures_[views];
  if (signature != nullptr) return signature.get();

  const D3D12_DESCRIPTOR_RANGE range = {.RangeType = D3D12_DESCRIPTOR_RANGE_TYPE_UAV,
                                        .NumDescriptors = static_cast<UINT>(views)};
  D3D12_ROOT_PARAMETER slots[kViewsSlot + 1] = {};
  slots[kParametersSlot].ParameterType = D3D12_ROOT_PARAMETER_TYPE_CBV;
  slots[kZeroSlot].ParameterType = D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS;
  slots[kZeroSlot].Constants = {.ShaderRegister = 1, .Num32BitValues = 1};
  slots[kViewsSlot].ParameterType = D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE;
  slots[kViewsSlot].DescriptorTable = {1, &range};
  constexpr std::string_view kAction = "create a root signature";
  Com<ID3DBlob> blob;
  FERRITE_TRY(Check(system_.Serialise({views > 0 ? kViewsSlot + 1 : kViewsSlot, slots}, Out(blob)),
                    kAction));
  FERRITE_TRY(
      Check(handles_.device->CreateRootSignature(0, blob->GetBufferPointer(), blob->GetBufferSize(),
                                                 IID_ID3D12RootSignature, Out(signature)),
            kAction));
  return signature.get();
}

Status Device::Execute(ID3D12CommandList& list, Timeline& timeline) {
  constexpr std::string_view kAction = "submit commands";
  FERRITE_TRY(Check(S_OK, kAction));
  if (timeline.fence == nullptr) {
    FERRITE_TRY(
        Check(handle().CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_ID3D12Fence, Out(timeline.fence)),
              kAction));
  }
  ID3D12CommandList* const lists[] = {&list};
  const std::lock_guard lock(mutex_);
  queue_->ExecuteCommandLists(1, lists);
  // Without the signal, nothing can tell when the device has finished with anything.
  if (const HRESULT result = queue_->Signal(timeline.fence.get(), ++timeline.executed);
      FAILED(result)) {
    const HRESULT reason = handles_.device->GetDeviceRemovedReason();
    removal_ = FAILED(reason) ? reason : result;
    return Removed(removal_, kAction);
  }
  return OkStatus();
}

HRESULT Device::Block(const Timeline& timeline) const {
  const auto is_running = [&] { return timeline.fence->GetCompletedValue() < timeline.executed; };
  if (!is_running()) return S_OK;
  const HRESULT result = system_.Wait(*timeline.fence, timeline.executed);
  // After a failure too, the caller goes on to free what the list uses.
  while (FAILED(result) && is_running()) std::this_thread::yield();
  return result;
}

Status Device::Wait(const Timeline& timeline) {
  const HRESULT result = Block(timeline);
  // Removal sets every fence to its greatest value, so that the wait seems to succeed.
  const HRESULT reason = handles_.device->GetDeviceRemovedReason();
  if (FAILED(reason) ||
      timeline.fence->GetCompletedValue() == std::numeric_limits<uint64_t>::max()) {
    removal_ = FAILED(reason) ? reason : kDeviceRemoved;
  }
  return Check(result, "wait for the device");
}

}  // namespace ferrite::d3d12
