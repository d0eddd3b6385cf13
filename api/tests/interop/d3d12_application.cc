// This file also defines the identifiers of the interfaces.
#define INITGUID

#include "api/tests/interop/d3d12_application.h"

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string>
#include <thread>

#ifndef _WIN32
#define VK_NO_PROTOTYPES
#include <vkd3d_utils.h>
#endif

namespace {

void Require(HRESULT result) {
  if (FAILED(result)) throw std::runtime_error("Direct3D 12 gave " + std::to_string(result));
}

}  // namespace

template <typename Object, typename Make>
Object* D3d12Application::Keep(const Make& make) {
  Object* object = nullptr;
  Require(make(reinterpret_cast<void**>(&object)));
  kept_.push_back(object);
  return object;
}

D3d12Application::D3d12Application(D3D12_COMMAND_LIST_TYPE queue_type) {
  device_ = Keep<ID3D12Device>([](void** made) {
    return D3D12CreateDevice(nullptr, D3D_FEATURE_LEVEL_11_0, IID_ID3D12Device, made);
  });
  const D3D12_COMMAND_QUEUE_DESC queue = {.Type = queue_type};
  device.queue = Keep<ID3D12CommandQueue>([&](void** made) {
    return device_->CreateCommandQueue(&queue, IID_ID3D12CommandQueue, made);
  });
  for (ID3D12Fence** fence : {&timelines_[kReady], &timelines_[kDone], &progress_}) {
    *fence = Keep<ID3D12Fence>([&](void** made) {
      return device_->CreateFence(0, D3D12_FENCE_FLAG_NONE, IID_ID3D12Fence, made);
    });
  }
  buffer.resource = CreateBuffer(D3D12_HEAP_TYPE_DEFAULT, D3D12_RESOURCE_STATE_COMMON,
                                 D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS);
}

D3d12Application::~D3d12Application() {
  Finish();
  for (; !kept_.empty(); kept_.pop_back()) kept_.back()->Release();
}

ID3D12Resource* D3d12Application::CreateBuffer(D3D12_HEAP_TYPE heap, D3D12_RESOURCE_STATES state,
                                               D3D12_RESOURCE_FLAGS flags) {
  const D3D12_HEAP_PROPERTIES properties = {heap};
  const D3D12_RESOURCE_DESC about = {
      D3D12_RESOURCE_DIMENSION_BUFFER, 0,    kBufferBytes, 1, 1, 1, DXGI_FORMAT_UNKNOWN, {1},
      D3D12_TEXTURE_LAYOUT_ROW_MAJOR,  flags};
  return Keep<ID3D12Resource>([&](void** made) {
    return device_->CreateCommittedResource(&properties, D3D12_HEAP_FLAG_NONE, &about, state,
                                            nullptr, IID_ID3D12Resource, made);
  });
}

const void* D3d12Application::Buffer(size_t offset) {
  buffer.offset = offset;
  return &buffer;
}

const void* D3d12Application::Sync(Point wait, Point signal) {
  sync = {sizeof(sync), FERRITE_D3D12_SYNC,          timelines_[wait.timeline],
          wait.value,   timelines_[signal.timeline], signal.value};
  return &sync;
}

void D3d12Application::SubmitCopy(ID3D12Resource* to, size_t to_offset, ID3D12Resource* from,
                                  size_t from_offset, size_t bytes, D3D12_RESOURCE_STATES state) {
  const D3D12_COMMAND_LIST_TYPE type = device.queue->GetDesc().Type;
  auto* allocator = Keep<ID3D12CommandAllocator>([&](void** made) {
    return device_->CreateCommandAllocator(type, IID_ID3D12CommandAllocator, made);
  });
  auto* list = Keep<ID3D12GraphicsCommandList>([&](void** made) {
    return device_->CreateCommandList(0, type, allocator, nullptr, IID_ID3D12GraphicsCommandList,
                                      made);
  });
  D3D12_RESOURCE_BARRIER barrier = {D3D12_RESOURCE_BARRIER_TYPE_TRANSITION};
  barrier.Transition = {buffer.resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES,
                        D3D12_RESOURCE_STATE_COMMON, state};
  list->ResourceBarrier(1, &barrier);
  list->CopyBufferRegion(to, to_offset, from, from_offset, bytes);
  std::swap(barrier.Transition.StateBefore, barrier.Transition.StateAfter);
  list->ResourceBarrier(1, &barrier);
  Require(list->Close());
  ID3D12CommandList* const lists[] = {list};
  device.queue->ExecuteCommandLists(1, lists);
}

void D3d12Application::Finish() {
  if (FAILED(device.queue->Signal(progress_, ++finishes_))) return;
  while (progress_->GetCompletedValue() < finishes_) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void D3d12Application::Write(size_t offset, const std::vector<float>& values, Point done) {
  ID3D12Resource* staging = CreateBuffer(D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ);
  const size_t bytes = values.size() * sizeof(float);
  void* mapped = nullptr;
  Require(staging->Map(0, nullptr, &mapped));
  std::memcpy(mapped, values.data(), bytes);
  staging->Unmap(0, nullptr);
  SubmitCopy(buffer.resource, offset, staging, 0, bytes, D3D12_RESOURCE_STATE_COPY_DEST);
  if (done.timeline != kNone) Require(device.queue->Signal(timelines_[done.timeline], done.value));
}

std::vector<float> D3d12Application::Read(size_t offset, size_t count) {
  ID3D12Resource* staging = CreateBuffer(D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST);
  const size_t bytes = count * sizeof(float);
  SubmitCopy(staging, 0, buffer.resource, offset, bytes, D3D12_RESOURCE_STATE_COPY_SOURCE);
  Finish();
  void* mapped = nullptr;
  Require(staging->Map(0, nullptr, &mapped));
  std::vector<float> values(count);
  std::memcpy(values.data(), mapped, bytes);
  staging->Unmap(0, nullptr);
  return values;
}

uint64_t D3d12Application::ValueOf(Timeline timeline) {
  return timelines_[timeline]->GetCompletedValue();
}
