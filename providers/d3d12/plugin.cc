// The Direct3D 12 provider's devices. providers/gpu has the rest of the ABI.

#include "providers/d3d12/backend.h"
#include "providers/gpu/entry.h"

namespace ferrite::d3d12 {
namespace {

StatusOr<std::vector<gpu::Offer>> ListOffers() {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  std::vector<gpu::Offer> offers;
  for (const std::unique_ptr<Adapter>& adapter : instance->adapters) {
    const SystemAdapter& about = adapter->about();
    offers.push_back({.name = about.name,
                      .vendor = about.vendor,
                      .model = about.model,
                      .driver_version = about.driver_version,
                      .capabilities = adapter->Configure({}).capabilities});
  }
  return offers;
}

StatusOr<std::unique_ptr<gpu::Backend>> Open(size_t index, const gpu::BackendOptions& options) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  const Adapter& adapter = *instance->adapters[index];
  FERRITE_ASSIGN(Configuration configuration, Configure(adapter, options));
  return OpenBackend(adapter, std::move(configuration));
}

constexpr gpu::Api kApi = {"d3d12", ListOffers, Open};

}  // namespace
}  // namespace ferrite::d3d12

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::gpu::Enter<ferrite::d3d12::kApi>(host);
}
