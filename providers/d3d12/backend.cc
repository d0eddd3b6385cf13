#include "providers/d3d12/backend.h"

#include "providers/d3d12/application.h"
#include "providers/d3d12/command_list.h"
#include "providers/d3d12/memory.h"
#include "providers/d3d12/pipeline.h"

namespace ferrite::d3d12 {
namespace {

struct Backend final : gpu::Backend {
  explicit Backend(std::unique_ptr<Device> opened) : device(std::move(opened)) {}

  const gpu::Capabilities& capabilities() const override {
    return device->configuration().capabilities;
  }
  StatusOr<std::shared_ptr<gpu::Memory>> Allocate(gpu::MemoryKind kind, int64_t bytes) override {
    return Memory::Allocate(*device, kind, bytes);
  }
  StatusOr<std::unique_ptr<gpu::Pipeline>> CreatePipeline(const kernel::Kernel& kernel) override {
    return Pipeline::Create(*device, kernel);
  }
  StatusOr<std::unique_ptr<gpu::CommandList>> CreateCommandList() override {
    return d3d12::CreateCommandList(*device);
  }
  std::string SaveBlob() const override { return device->configuration().bundle->Save(); }
  gpu::Application* application() override { return device->is_borrowed() ? &lender : nullptr; }

  const std::unique_ptr<Device> device;
  Application lender{*device};
};

}  // namespace

StatusOr<Configuration> Configure(const Adapter& adapter, const gpu::BackendOptions& options) {
  Configuration use = adapter.Configure(options);
  const auto open = [&] { return OpenBackend(adapter, use); };
  FERRITE_ASSIGN(const bool keeps_order,
                 adapter.float_order_verdict().Get(gpu::ProbeFloatOrder, open));
  use.shaders.fence_floats = !keeps_order;
  FERRITE_TRY(adapter.probes().Correct(use.capabilities, adapter.device_class(), open));
  adapter.probe_shaders().AddUsed(*use.bundle);
  use.bundle->AddUsed(adapter.probe_shaders());
  return use;
}

std::unique_ptr<gpu::Backend> MakeBackend(std::unique_ptr<Device> device) {
  return std::make_unique<Backend>(std::move(device));
}

StatusOr<std::unique_ptr<gpu::Backend>> OpenBackend(const Adapter& adapter,
                                                    Configuration configuration) {
  FERRITE_ASSIGN(std::unique_ptr<Device> device, Device::Open(adapter, std::move(configuration)));
  return MakeBackend(std::move(device));
}

}  // namespace ferrite::d3d12
