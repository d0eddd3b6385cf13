#include "providers/d3d12/command_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "providers/d3d12/checker.h"
#include "providers/d3d12/memory.h"
#include "providers/d3d12/pipeline.h"

namespace ferrite::d3d12 {
namespace {

constexpr std::string_view kAction = "record commands";
constexpr size_t kSmallestHeap = 256;
constexpr size_t kFewestTimestamps = 32;

// A shader-visible heap of raw views.
class ViewHeap {
 public:
  explicit ViewHeap(Device& device)
      : device_(device),
        stride_(device->GetDescriptorHandleIncrementSize(D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV)) {}

  ID3D12DescriptorHeap* handle() const { return heap_.get(); }
  size_t size() const { return size_; }
  D3D12_GPU_DESCRIPTOR_HANDLE Table(size_t first) const {
    return {heap_->GetGPUDescriptorHandleForHeapStart().ptr + first * stride_};
  }

  Status Fill(std::span<const gpu::Slice> views) {
    if (views.size() > size_)
      FERRITE_TRY(Grow(std::bit_ceil(std::max(views.size(), kSmallestHeap))));
    D3D12_UNORDERED_ACCESS_VIEW_DESC view = {.Format = DXGI_FORMAT_R32_TYPELESS,
                                             .ViewDimension = D3D12_UAV_DIMENSION_BUFFER};
    for (size_t k = 0; k < views.size(); ++k) {
      view.Buffer = {.FirstElement = static_cast<UINT64>(views[k].offset / 4),
                     .NumElements = static_cast<UINT>(views[k].bytes / 4),
                     .Flags = D3D12_BUFFER_UAV_FLAG_RAW};
      device_->CreateUnorderedAccessView(
          HandleOf(views[k].memory), nullptr, &view,
          {heap_->GetCPUDescriptorHandleForHeapStart().ptr + k * stride_});
    }
    return OkStatus();
  }

 private:
  Status Grow(size_t size) {
    size_ = 0;
    const D3D12_DESCRIPTOR_HEAP_DESC heap = {D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV,
                                             static_cast<UINT>(size),
                                             D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE};
    FERRITE_TRY(device_.Check(
        device_->CreateDescriptorHeap(&heap, IID_ID3D12DescriptorHeap, Out(heap_)), kAction));
    size_ = size;
    return OkStatus();
  }

  Device& device_;
  size_t stride_;
  Com<ID3D12DescriptorHeap> heap_;
  size_t size_ = 0;
};

// Makes the calls of a script on an open list.
class Player {
 public:
  Player(ID3D12GraphicsCommandList& list, const ViewHeap& views, ID3D12QueryHeap* queries)
      : list_(list), views_(views), queries_(queries) {}

  void Play(const Script& script) {
    for (const Call& call : script.calls) std::visit([&](const auto& each) { Play(each); }, call);
    FlushBarriers();
  }

 private:
  void Play(const Transition& transition) {
    ID3D12Resource* resource = HandleOf(transition.resource);
    // The barriers of one call have no order among themselves.
    const auto moves_it = [&](const D3D12_RESOURCE_BARRIER& other) {
      return other.Type == D3D12_RESOURCE_BARRIER_TYPE_TRANSITION &&
             other.Transition.pResource == resource;
    };
    if (std::ranges::any_of(barriers_, moves_it)) FlushBarriers();
    D3D12_RESOURCE_BARRIER& barrier = barriers_.emplace_back();
    barrier.Type = D3D12_RESOURCE_BARRIER_TYPE_TRANSITION;
    barrier.Transition = {resource, D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES,
                          ToNative(transition.before), ToNative(transition.after)};
  }

  void Play(const ViewBarrier&) { barriers_.push_back({.Type = D3D12_RESOURCE_BARRIER_TYPE_UAV}); }

  void Play(const SetHeap&) {
    ID3D12DescriptorHeap* heap = views_.handle();
    list_.SetDescriptorHeaps(1, &heap);
  }

  void Play(const Dispatch& dispatch) {
    FlushBarriers();
    const auto& pipeline = static_cast<const Pipeline&>(*dispatch.pipeline);
    if (last_ == nullptr || last_->root_signature() != pipeline.root_signature()) {
      list_.SetComputeRootSignature(pipeline.root_signature());
      list_.SetComputeRoot32BitConstant(kZeroSlot, 0, 0);
    }
    if (std::exchange(last_, &pipeline) != &pipeline) list_.SetPipelineState(pipeline.state());
    list_.SetComputeRootConstantBufferView(
        kParametersSlot,
        HandleOf(dispatch.parameters.memory)->GetGPUVirtualAddress() + dispatch.parameters.offset);
    if (!pipeline.signature().written.empty()) {
      list_.SetComputeRootDescriptorTable(kViewsSlot, views_.Table(dispatch.first_view));
    }
    const auto [z, y, x] = dispatch.groups;
    list_.Dispatch(static_cast<UINT>(x), static_cast<UINT>(y), static_cast<UINT>(z));
  }

  void Play(const gpu::Copy& copy) {
    FlushBarriers();
    list_.CopyBufferRegion(HandleOf(copy.to.memory), copy.to.offset, HandleOf(copy.from.memory),
                           copy.from.offset, copy.to.bytes);
  }

  void Play(const gpu::Timestamp&) {
    FlushBarriers();
    list_.EndQuery(queries_, D3D12_QUERY_TYPE_TIMESTAMP, timestamps_++);
  }

  void FlushBarriers() {
    if (barriers_.empty()) return;
    list_.ResourceBarrier(static_cast<UINT>(barriers_.size()), barriers_.data());
    barriers_.clear();
  }

  ID3D12GraphicsCommandList& list_;
  const ViewHeap& views_;
  ID3D12QueryHeap* queries_;
  std::vector<D3D12_RESOURCE_BARRIER> barriers_;
  const Pipeline* last_ = nullptr;
  UINT timestamps_ = 0;
};

class CommandList final : public gpu::CommandList {
 public:
  explicit CommandList(Device& device) : device_(device), views_(device) {}
  ~CommandList() override {
    if (life_.is_running()) device_.Block(timeline_);
  }

  Status Record(const gpu::Commands& commands) override {
    FERRITE_TRY(life_.Reset());
    FERRITE_ASSIGN(const Spares spares, ReserveSpares(SparesFor(commands)));
    const Script script = Translate(commands, spares);
    FERRITE_TRY(views_.Fill(script.views));
    if (device_.configuration().check) FERRITE_TRY(CheckScript(script, views_.size()));
    FERRITE_TRY(ReserveTimestamps(std::ranges::count_if(script.calls, [](const Call& call) {
      return std::holds_alternative<gpu::Timestamp>(call);
    })));

    // A list that stays open, or fails to close, can never be opened again.
    absl::Cleanup drop_list = [&] { list_.reset(); };
    FERRITE_TRY(OpenList());
    Player(*list_, views_, queries_.get()).Play(script);
    if (timestamps_ > 0) {
      list_->ResolveQueryData(queries_.get(), D3D12_QUERY_TYPE_TIMESTAMP, 0,
                              static_cast<UINT>(timestamps_), ticks_->handle(), 0);
    }
    if (const HRESULT result = list_->Close(); FAILED(result))
      return device_.Check(result, kAction);
    std::move(drop_list).Cancel();
    life_.Closed();
    return OkStatus();
  }

  Status Submit() override {
    FERRITE_TRY(life_.Execute());
    absl::Cleanup finish = [&] { life_.Finished(); };
    FERRITE_TRY(device_.Execute(*list_, timeline_));
    std::move(finish).Cancel();
    return OkStatus();
  }

  Status Wait() override {
    if (!life_.is_running()) return OkStatus();
    life_.Finished();
    return device_.Wait(timeline_);
  }

  StatusOr<std::vector<uint64_t>> Intervals() override {
    std::vector<uint64_t> intervals;
    if (timestamps_ == 0) return intervals;
    UINT64 frequency = 0;
    FERRITE_TRY(device_.Check(device_.queue().GetTimestampFrequency(&frequency), "read timings"));
    FERRITE_TRY(ticks_->Invalidate(0, ticks_->size()));
    std::vector<uint64_t> ticks(timestamps_);
    std::memcpy(ticks.data(), ticks_->mapped(), ticks.size() * sizeof(uint64_t));
    for (size_t k = 1; k < ticks.size(); ++k) {
      const auto elapsed = static_cast<double>(ticks[k] - std::min(ticks[k], ticks[k - 1]));
      intervals.push_back(static_cast<uint64_t>(elapsed * 1e9 / static_cast<double>(frequency)));
    }
    return intervals;
  }

 private:
  // Gives all of `memory`, after making it hold at least `bytes`.
  StatusOr<gpu::Slice> Reserve(std::shared_ptr<Memory>& memory, gpu::MemoryKind kind,
                               int64_t bytes) {
    if (bytes == 0) return gpu::Slice();
    if (memory == nullptr || memory->size() < bytes) {
      const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
      FERRITE_ASSIGN(memory, Memory::Allocate(device_, kind, std::max(size, gpu::kAlignment)));
      if (kind == gpu::MemoryKind::kUpload) {
        std::memset(memory->mapped(), 0, memory->size());
        FERRITE_TRY(memory->Flush(0, memory->size()));
      }
    }
    return gpu::Slice{memory.get(), 0, memory->size()};
  }

  StatusOr<Spares> ReserveSpares(const SpareSizes& sizes) {
    Spares spares;
    FERRITE_ASSIGN(spares.zeros, Reserve(zeros_, gpu::MemoryKind::kUpload, sizes.zeros));
    FERRITE_ASSIGN(spares.bounce, Reserve(bounce_, gpu::MemoryKind::kTensors, sizes.bounce));
    return spares;
  }

  Status ReserveTimestamps(size_t count) {
    timestamps_ = count;
    if (count <= query_capacity_) return OkStatus();
    query_capacity_ = 0;
    const size_t capacity = std::bit_ceil(std::max(count, kFewestTimestamps));
    const D3D12_QUERY_HEAP_DESC heap = {D3D12_QUERY_HEAP_TYPE_TIMESTAMP,
                                        static_cast<UINT>(capacity)};
    FERRITE_TRY(device_.Check(device_->CreateQueryHeap(&heap, IID_ID3D12QueryHeap, Out(queries_)),
                              kAction));
    const auto bytes = static_cast<int64_t>(capacity * sizeof(uint64_t));
    FERRITE_TRY(Reserve(ticks_, gpu::MemoryKind::kReadback, bytes).status());
    query_capacity_ = capacity;
    return OkStatus();
  }

  Status OpenList() {
    const D3D12_COMMAND_LIST_TYPE type = device_.queue().GetDesc().Type;
    if (list_ != nullptr) {
      FERRITE_TRY(device_.Check(allocator_->Reset(), kAction));
      return device_.Check(list_->Reset(allocator_.get(), nullptr), kAction);
    }
    FERRITE_TRY(device_.Check(
        device_->CreateCommandAllocator(type, IID_ID3D12CommandAllocator, Out(allocator_)),
        kAction));
    return device_.Check(device_->CreateCommandList(0, type, allocator_.get(), nullptr,
                                                    IID_ID3D12GraphicsCommandList, Out(list_)),
                         kAction);
  }

  Device& device_;
  ViewHeap views_;
  std::shared_ptr<Memory> zeros_;
  std::shared_ptr<Memory> bounce_;
  std::shared_ptr<Memory> ticks_;
  Com<ID3D12QueryHeap> queries_;
  size_t query_capacity_ = 0;
  size_t timestamps_ = 0;
  Com<ID3D12CommandAllocator> allocator_;
  Com<ID3D12GraphicsCommandList> list_;
  ListChecker life_;
  Timeline timeline_;
};

}  // namespace

StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList(Device& device) {
  return std::make_unique<CommandList>(device);
}

}  // namespace ferrite::d3d12
