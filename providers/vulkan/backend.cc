#include "providers/vulkan/backend.h"

#include "providers/gpu/probe.h"
#include "providers/vulkan/application.h"
#include "providers/vulkan/command_list.h"
#include "providers/vulkan/memory.h"
#include "providers/vulkan/pipeline.h"

namespace ferrite::vulkan {
namespace {

class Backend final : public gpu::Backend {
 public:
  explicit Backend(std::unique_ptr<Device> device) : device_(std::move(device)) {
    if (device_->borrowed() != nullptr) application_.emplace(*device_);
  }

  const gpu::Capabilities& capabilities() const override {
    return device_->configuration().capabilities;
  }
  StatusOr<std::shared_ptr<gpu::Memory>> Allocate(gpu::MemoryKind kind, int64_t bytes) override {
    return Memory::Allocate(*device_, live_allocations_, kind, bytes);
  }
  StatusOr<std::unique_ptr<gpu::Pipeline>> CreatePipeline(const kernel::Kernel& kernel) override {
    return Pipeline::Create(*device_, kernel);
  }
  StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList() override {
    return vulkan::CreateCommandList(*device_);
  }
  gpu::Application* application() override { return application_ ? &*application_ : nullptr; }

 private:
  std::unique_ptr<Device> device_;
  std::atomic<uint32_t> live_allocations_ = 0;
  std::optional<Application> application_;
};

}  // namespace

StatusOr<const Adapter*> FindAdapter(uint32_t index) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  if (index < instance->adapters().size()) return instance->adapters()[index].get();
  return NotFound("there is no Vulkan device ", index);
}

StatusOr<Configuration> Configure(const Adapter& adapter, const gpu::BackendOptions& options) {
  Configuration configuration = adapter.Configure(options);
  const auto open = [&] { return OpenBackend(adapter, configuration); };
  FERRITE_TRY(adapter.probes().Correct(configuration.capabilities, adapter.device_class(), open));
  return configuration;
}

StatusOr<std::unique_ptr<gpu::Backend>> OpenBackend(const Adapter& adapter,
                                                    Configuration configuration) {
  FERRITE_ASSIGN(Instance * instance, Instance::Get());
  FERRITE_ASSIGN(std::unique_ptr<Device> device,
                 Device::Open(*instance, adapter, std::move(configuration)));
  return std::make_unique<Backend>(std::move(device));
}

StatusOr<std::unique_ptr<gpu::Backend>> BorrowBackend(
    const std::shared_ptr<const Borrowed>& borrowed, const gpu::BackendOptions& options) {
  const Adapter& adapter = *borrowed->adapter;
  Configuration configuration = adapter.Configure(options);
  const auto open = [&]() -> StatusOr<std::unique_ptr<gpu::Backend>> {
    return std::make_unique<Backend>(Device::Borrow(borrowed, configuration));
  };
  FERRITE_TRY(adapter.probes().Correct(configuration.capabilities, adapter.device_class(), open));
  return open();
}

}  // namespace ferrite::vulkan
