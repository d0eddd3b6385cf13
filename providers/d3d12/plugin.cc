// The Direct3D 12 provider's devices. providers/gpu has the rest of the ABI.

#include "providers/d3d12/application.h"
#include "providers/d3d12/backend.h"
#include "providers/gpu/entry.h"

namespace ferrite::d3d12 {
namespace {

gpu::Offer OfferOf(const Adapter& adapter) {
  const SystemAdapter& about = adapter.about();
  return {.name = about.name,
          .vendor = about.vendor,
          .model = about.model,
          .driver_version = about.driver_version,
          .capabilities = adapter.Configure({}).capabilities};
}

StatusOr<std::vector<gpu::Offer>> ListOffers() {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  std::vector<gpu::Offer> offers;
  for (const std::unique_ptr<Adapter>& adapter : instance->adapters) {
    offers.push_back(OfferOf(*adapter));
  }
  return offers;
}

StatusOr<std::unique_ptr<gpu::Backend>> Open(size_t index, const gpu::BackendOptions& options) {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  const Adapter& adapter = *instance->adapters[index];
  FERRITE_ASSIGN(Configuration configuration, Configure(adapter, options));
  return OpenBackend(adapter, std::move(configuration));
}

StatusOr<gpu::Offer> DescribeBorrowed(const void* handles) {
  FERRITE_ASSIGN(const Borrowed borrowed, Borrowed::Read(handles));
  return OfferOf(*borrowed.adapter);
}

StatusOr<std::unique_ptr<gpu::Backend>> Borrow(const void* handles,
                                               const gpu::BackendOptions& options) {
  FERRITE_ASSIGN(Borrowed borrowed, Borrowed::Read(handles));
  FERRITE_ASSIGN(Configuration configuration, Configure(*borrowed.adapter, options));
  FERRITE_ASSIGN(std::unique_ptr<Device> device,
                 Device::Borrow(*borrowed.adapter, std::move(configuration),
                                std::move(borrowed.device), std::move(borrowed.queue)));
  return MakeBackend(std::move(device));
}

constexpr gpu::Api kApi = {"d3d12", ListOffers, Open, DescribeBorrowed, Borrow};

}  // namespace
}  // namespace ferrite::d3d12

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::gpu::Enter<ferrite::d3d12::kApi>(host);
}
