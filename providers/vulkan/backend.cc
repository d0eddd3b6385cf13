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

// Corrects `configuration`, with which `open` makes a backend.
Status Probe(const Adapter& adapter, Configuration& configuration,
             const gpu::Verdict::Opener& open) {
  if (bool& float64 = configuration.capabilities.features.float64) {
    FERRITE_ASSIGN(float64, adapter.float64_verdict().Get(gpu::ProbeFloat64, open));
  }
  if (adapter.device_class() == gpu::DeviceClass::kSoftware) {
    FERRITE_ASSIGN(const bool finishes, adapter.loop_verdict().Get(gpu::ProbeLongLoops, open));
    configuration.capabilities.cuts_long_loops = !finishes;
  }
  return OkStatus();
}

}  // namespace

StatusOr<const Adapter*> FindAdapter(uint32_t index) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  if (index < instance->adapters().size()) return instance->adapters()[index].get();
  return NotFound("there is no Vulkan device ", index);
}

StatusOr<Configuration> Configure(const Adapter& adapter, const gpu::BackendOptions& options) {
  Configuration configuration = adapter.Configure(options);
  FERRITE_TRY(Probe(adapter, configuration, [&] { return OpenBackend(adapter, configuration); }));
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
  Configuration configuration = borrowed->adapter->Configure(options);
  const auto open = [&]() -> StatusOr<std::unique_ptr<gpu::Backend>> {
    return std::make_unique<Backend>(Device::Borrow(borrowed, configuration));
  };
  FERRITE_TRY(Probe(*borrowed->adapter, configuration, open));
  return open();
}

}  // namespace ferrite::vulkan
