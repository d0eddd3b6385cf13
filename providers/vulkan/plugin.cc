// The Vulkan provider's devices. providers/gpu has the rest of the ABI.

#include "providers/gpu/entry.h"
#include "providers/vulkan/backend.h"
#include "providers/vulkan/instance.h"

namespace ferrite::vulkan {
namespace {

gpu::Offer OfferOf(const Adapter& adapter) {
  const VkPhysicalDeviceProperties& device = adapter.properties();
  return {adapter.Description(), device.vendorID, device.deviceID, device.driverVersion,
          adapter.Configure({}).capabilities};
}

StatusOr<std::vector<gpu::Offer>> ListOffers() {
  FERRITE_ASSIGN(const Instance* instance, Instance::Get());
  std::vector<gpu::Offer> offers;
  for (const std::unique_ptr<Adapter>& adapter : instance->adapters()) {
    offers.push_back(OfferOf(*adapter));
  }
  return offers;
}

StatusOr<std::unique_ptr<gpu::Backend>> Open(size_t index, const gpu::BackendOptions& options) {
  FERRITE_ASSIGN(const Adapter* adapter, FindAdapter(static_cast<uint32_t>(index)));
  FERRITE_ASSIGN(Configuration configuration, Configure(*adapter, options));
  return OpenBackend(*adapter, std::move(configuration));
}

StatusOr<gpu::Offer> DescribeBorrowed(const void* handles) {
  FERRITE_ASSIGN(const auto borrowed, Borrowed::Read(handles));
  gpu::Offer offer = OfferOf(*borrowed->adapter);
  offer.withheld = borrowed->withheld;
  offer.wanted = borrowed->wanted;
  return offer;
}

StatusOr<std::unique_ptr<gpu::Backend>> Borrow(const void* handles,
                                               const gpu::BackendOptions& options) {
  FERRITE_ASSIGN(const auto borrowed, Borrowed::Read(handles));
  return BorrowBackend(borrowed, options);
}

constexpr gpu::Api kApi = {"vulkan", ListOffers, Open, DescribeBorrowed, Borrow};

}  // namespace
}  // namespace ferrite::vulkan

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  return ferrite::gpu::Enter<ferrite::vulkan::kApi>(host);
}
