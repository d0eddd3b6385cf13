#include "providers/d3d12/memory.h"

namespace ferrite::d3d12 {
namespace {

using gpu::MemoryKind;

constexpr D3D12_RANGE kNothing = {0, 0};

struct Placement {
  D3D12_HEAP_PROPERTIES heap;
  State home;
};

Placement Place(const Configuration& use, MemoryKind kind) {
  if (kind == MemoryKind::kReadback) return {{D3D12_HEAP_TYPE_READBACK}, State::kCopyTarget};
  if (kind == MemoryKind::kUpload || (kind == MemoryKind::kParameters && use.maps_parameters)) {
    return {{D3D12_HEAP_TYPE_UPLOAD}, State::kUpload};
  }
  if (kind == MemoryKind::kTensors && use.maps_tensors) {
    return {{D3D12_HEAP_TYPE_CUSTOM, D3D12_CPU_PAGE_PROPERTY_WRITE_BACK, D3D12_MEMORY_POOL_L0},
            State::kCommon};
  }
  return {{D3D12_HEAP_TYPE_DEFAULT}, State::kCommon};
}

D3D12_RANGE RangeOf(int64_t offset, int64_t bytes) {
  return {static_cast<SIZE_T>(offset), static_cast<SIZE_T>(offset + bytes)};
}

}  // namespace

D3D12_RESOURCE_STATES ToNative(State state) {
  switch (state) {
    case State::kUnordered:
      return D3D12_RESOURCE_STATE_UNORDERED_ACCESS;
    case State::kConstants:
      return D3D12_RESOURCE_STATE_VERTEX_AND_CONSTANT_BUFFER;
    case State::kCopySource:
      return D3D12_RESOURCE_STATE_COPY_SOURCE;
    case State::kCopyTarget:
      return D3D12_RESOURCE_STATE_COPY_DEST;
    case State::kUpload:
      return D3D12_RESOURCE_STATE_GENERIC_READ;
    case State::kCommon:
      break;
  }
  return D3D12_RESOURCE_STATE_COMMON;
}

StatusOr<std::shared_ptr<Memory>> Memory::Allocate(Device& device, MemoryKind kind, int64_t bytes) {
  const std::string action = absl::StrCat("allocate ", bytes, " bytes");
  const Placement place = Place(device.configuration(), kind);
  const bool is_mapped = place.heap.Type != D3D12_HEAP_TYPE_DEFAULT;
  FERRITE_TRY(device.CheckBudget(bytes, is_mapped, action));
  const D3D12_RESOURCE_DESC buffer = {.Dimension = D3D12_RESOURCE_DIMENSION_BUFFER,
                                      .Width = static_cast<UINT64>(bytes),
                                      .Height = 1,
                                      .DepthOrArraySize = 1,
                                      .MipLevels = 1,
                                      .SampleDesc = {.Count = 1},
                                      .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
                                      .Flags = kind == MemoryKind::kTensors
                                                   ? D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS
                                                   : D3D12_RESOURCE_FLAG_NONE};
  std::shared_ptr<Memory> memory(new Memory(device, place.home, bytes));
  FERRITE_TRY(device.Check(device->CreateCommittedResource(
                               &place.heap, D3D12_HEAP_FLAG_NONE, &buffer, ToNative(place.home),
                               nullptr, IID_ID3D12Resource, Out(memory->handle_)),
                           action));
  if (is_mapped) {
    FERRITE_TRY(device.Check(memory->handle_->Map(0, &kNothing, &memory->mapped_), action));
  }
  return memory;
}

std::shared_ptr<Memory> Memory::Wrap(Device& device, ID3D12Resource& buffer) {
  std::shared_ptr<Memory> memory(
      new Memory(device, State::kCommon, static_cast<int64_t>(buffer.GetDesc().Width)));
  buffer.AddRef();
  memory->handle_.reset(&buffer);
  return memory;
}

Status Memory::Flush(int64_t offset, int64_t bytes) {
  return Remap(kNothing, RangeOf(offset, bytes));
}

Status Memory::Invalidate(int64_t offset, int64_t bytes) {
  return Remap(RangeOf(offset, bytes), kNothing);
}

// Mappings nest, and their ranges are how Direct3D hears of the host's accesses.
Status Memory::Remap(const D3D12_RANGE& read, const D3D12_RANGE& written) {
  void* same = nullptr;
  FERRITE_TRY(device_.Check(handle_->Map(0, &read, &same), "reach the device's memory"));
  handle_->Unmap(0, &written);
  return OkStatus();
}

}  // namespace ferrite::d3d12
