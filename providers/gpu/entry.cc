#include "providers/gpu/entry.h"

#include <cstdio>

namespace ferrite::gpu {
namespace {

StatusOr<Offer> FindOffer(const Api& api, uint32_t index) {
  FERRITE_ASSIGN(std::vector<Offer> offers, api.list());
  if (index < offers.size()) return std::move(offers[index]);
  return NotFound("there is no ", api.name, " device ", index);
}

std::string FingerprintOf(const Api& api, const Offer& offer) {
  return absl::StrCat(api.name, "-1-", absl::Hex(offer.vendor), "-", absl::Hex(offer.model), "-",
                      absl::Hex(offer.driver_version));
}

}  // namespace

ferrite_provider_error* CountDevices(const Api& api, uint32_t* count) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const std::vector<Offer> offers, api.list());
    *count = static_cast<uint32_t>(offers.size());
    return OkStatus();
  });
}

ferrite_provider_error* DescribeDevice(const Api& api, uint32_t index, ferrite_device_info* info) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Offer offer, FindOffer(api, index));
    std::snprintf(info->name, sizeof(info->name), "%s", offer.name.c_str());
    std::snprintf(info->fingerprint, sizeof(info->fingerprint), "%s",
                  FingerprintOf(api, offer).c_str());
    Describe(offer.capabilities, *info);
    return OkStatus();
  });
}

ferrite_provider_error* OpenDevice(const Api& api, const ferrite_open_info* info,
                                   ferrite_device** device) {
  return sdk::Guard([&]() -> Status {
    FERRITE_ASSIGN(const Offer offer, FindOffer(api, info->device_index));
    FERRITE_ASSIGN(std::unique_ptr<Backend> backend,
                   api.open(info->device_index, ReadOptions(*info)));
    *device = NewDevice(std::move(backend), *info->services, FingerprintOf(api, offer).c_str());
    return OkStatus();
  });
}

}  // namespace ferrite::gpu
