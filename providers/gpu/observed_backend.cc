#include "providers/gpu/observed_backend.h"

#include <algorithm>

#include "providers/gpu/checker.h"

namespace ferrite::gpu {
namespace {

class ObservedList final : public CommandList {
 public:
  ObservedList(std::unique_ptr<CommandList> list, Counters& counters, const Capabilities* limits)
      : list_(std::move(list)), counters_(counters), limits_(limits) {}

  Status Record(const Commands& commands) override {
    if (limits_ != nullptr) FERRITE_TRY(CheckCommands(*limits_, commands));
    return list_->Record(commands);
  }
  Status Submit() override {
    ++counters_.submissions;
    return list_->Submit();
  }
  Status Wait() override { return list_->Wait(); }
  StatusOr<std::vector<uint64_t>> Intervals() override { return list_->Intervals(); }

 private:
  std::unique_ptr<CommandList> list_;
  Counters& counters_;
  const Capabilities* limits_;  // Null when not checking.
};

class ObservedBackend final : public Backend {
 public:
  ObservedBackend(std::unique_ptr<Backend> backend, Counters& counters, bool check,
                  int64_t binding_bytes)
      : backend_(std::move(backend)),
        limits_(backend_->capabilities()),
        counters_(counters),
        check_(check) {
    if (binding_bytes <= 0) return;
    limits_.max_binding_bytes = std::min(limits_.max_binding_bytes, binding_bytes);
    limits_.max_allocation_bytes = std::min(limits_.max_allocation_bytes, 4 * binding_bytes);
  }

  const Capabilities& capabilities() const override { return limits_; }

  StatusOr<std::shared_ptr<Memory>> Allocate(MemoryKind kind, int64_t bytes) override {
    ++counters_.allocations;
    FERRITE_ASSIGN(std::shared_ptr<Memory> memory, backend_->Allocate(kind, bytes));
    if (check_ && kind == MemoryKind::kTensors && memory->mapped() != nullptr) {
      std::fill_n(memory->mapped(), bytes, std::byte{0xFF});
      FERRITE_TRY(memory->Flush(0, bytes));
    }
    return memory;
  }

  StatusOr<std::unique_ptr<Pipeline>> CreatePipeline(const kernel::Kernel& kernel) override {
    ++counters_.pipelines;
    return backend_->CreatePipeline(kernel);
  }

  std::string SaveBlob() const override { return backend_->SaveBlob(); }
  Application* application() override { return backend_->application(); }

  StatusOr<std::unique_ptr<CommandList>> CreateCommandList() override {
    ++counters_.allocations;
    FERRITE_ASSIGN(std::unique_ptr<CommandList> list, backend_->CreateCommandList());
    return std::make_unique<ObservedList>(std::move(list), counters_,
                                          check_ ? &capabilities() : nullptr);
  }

 private:
  std::unique_ptr<Backend> backend_;
  Capabilities limits_;
  Counters& counters_;
  bool check_;
};

}  // namespace

std::unique_ptr<Backend> Observe(std::unique_ptr<Backend> backend, Counters& counters, bool check,
                                 int64_t binding_bytes) {
  return std::make_unique<ObservedBackend>(std::move(backend), counters, check, binding_bytes);
}

}  // namespace ferrite::gpu
