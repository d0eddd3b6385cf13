#include "providers/d3d12/application.h"

#include <algorithm>

#include "api/ferrite_d3d12.h"
#include "providers/d3d12/memory.h"

namespace ferrite::d3d12 {
namespace {

ID3D12Fence& FenceOf(void* timeline) { return *static_cast<ID3D12Fence*>(timeline); }

// Only the pointers to IUnknown tell whether two interfaces are of one object.
bool IsChildOf(ID3D12Device& device, ID3D12DeviceChild& child) {
  Com<IUnknown> ours;
  Com<IUnknown> theirs;
  device.QueryInterface(IID_IUnknown, Out(ours));
  child.GetDevice(IID_IUnknown, Out(theirs));
  return ours == theirs;
}

}  // namespace

StatusOr<Borrowed> Borrowed::Read(const void* handles) {
  FERRITE_ASSIGN(const auto given,
                 gpu::ReadDescription<ferrite_d3d12_device>(handles, FERRITE_D3D12_DEVICE));
  if (given.queue == nullptr) return Invalid("ferrite_d3d12_device: 'queue' is null");
  const D3D12_COMMAND_LIST_TYPE type = given.queue->GetDesc().Type;
  if (type != D3D12_COMMAND_LIST_TYPE_DIRECT && type != D3D12_COMMAND_LIST_TYPE_COMPUTE) {
    return Invalid("ferrite_d3d12_device: the type of 'queue' must be DIRECT or COMPUTE");
  }
  Borrowed borrowed;
  given.queue->AddRef();
  borrowed.queue.reset(given.queue);
  FERRITE_TRY(ToStatus(given.queue->GetDevice(IID_ID3D12Device, Out(borrowed.device.device)),
                       "find the device of the application's queue"));

  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  const std::optional<SystemAdapter> about = instance->system->FindAdapter(borrowed.device);
  // Two adapters of one model, with one driver, offer the same.
  const auto found = std::ranges::find_if(instance->adapters, [&](const auto& known) {
    return about && known->about().vendor == about->vendor && known->about().model == about->model;
  });
  if (found == instance->adapters.end()) {
    return NotFound("the application's device is on none of the adapters that the provider lists");
  }
  borrowed.adapter = found->get();
  return borrowed;
}

StatusOr<gpu::ImportedBuffer> Application::Import(const void* buffer) {
  FERRITE_ASSIGN(const auto given,
                 gpu::ReadDescription<ferrite_d3d12_buffer>(buffer, FERRITE_D3D12_BUFFER));
  if (given.resource == nullptr) return Invalid("ferrite_d3d12_buffer: 'resource' is null");
  const D3D12_RESOURCE_DESC about = given.resource->GetDesc();
  if (about.Dimension != D3D12_RESOURCE_DIMENSION_BUFFER ||
      (about.Flags & D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS) == 0) {
    return Invalid(
        "ferrite_d3d12_buffer: 'resource' must be a buffer that was created with "
        "D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS");
  }
  if (!IsChildOf(device_.handle(), *given.resource)) {
    return Invalid("ferrite_d3d12_buffer: 'resource' belongs to another device than the session's");
  }
  return gpu::ImportedBuffer{given.resource, Memory::Wrap(device_, *given.resource), given.offset};
}

StatusOr<gpu::Ordering> Application::ReadOrdering(const void* sync) {
  FERRITE_ASSIGN(const auto given,
                 gpu::ReadDescription<ferrite_d3d12_sync>(sync, FERRITE_D3D12_SYNC));
  return gpu::Ordering{{given.wait_fence, given.wait_value},
                       {given.signal_fence, given.signal_value}};
}

StatusOr<uint64_t> Application::CurrentValue(void* timeline) {
  const uint64_t value = FenceOf(timeline).GetCompletedValue();
  // Removal sets every fence to this, which also ends the application's waits.
  if (value == UINT64_MAX) {
    FERRITE_TRY(device_.Check(device_->GetDeviceRemovedReason(), "read the application's fence"));
  }
  return value;
}

Status Application::Await(const gpu::TimelinePoint& point, absl::FunctionRef<bool()> stop) {
  return device_.Check(device_.system().WaitOrStop(FenceOf(point.timeline), point.value, stop),
                       "wait for the application's fence");
}

Status Application::Signal(const gpu::TimelinePoint& point) {
  return device_.Check(FenceOf(point.timeline).Signal(point.value),
                       "signal the application's fence");
}

}  // namespace ferrite::d3d12
