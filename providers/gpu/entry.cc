#include "providers/gpu/entry.h"

#include <cstdio>

#include "absl/strings/str_join.h"
#include "core/base/checksum.h"

namespace ferrite::gpu {
namespace {

StatusOr<Offer> FindOffer(const Api& api, uint32_t index) {
  FERRITE_ASSIGN(std::vector<Offer> offers, api.list());
  if (index < offers.size()) return std::move(offers[index]);
  return NotFound("there is no ", api.name, " device ", index);
}

std::string FingerprintOf(const Api& api, const Offer& offer) {
  std::string text = absl::StrCat(api.name, "-1-", absl::Hex(offer.vendor), "-",
                                  absl::Hex(offer.model), "-", absl::Hex(offer.driver_version));
  if (offer.withheld.empty()) return text;
  const std::string names = absl::StrJoin(offer.withheld, ",");
  return absl::StrCat(text, "-", absl::Hex(Checksum(std::as_bytes(std::span(names)))));
}

Status DescribeOffer(const Api& api, const StatusOr<Offer>& offer, ferrite_device_info& info) {
  FERRITE_TRY(offer.status());
  std::snprintf(info.name, sizeof(info.name), "%s", offer->name.c_str());
  std::snprintf(info.fingerprint, sizeof(info.fingerprint), "%s",
                FingerprintOf(api, *offer).c_str());
  Describe(offer->capabilities, info);
  return OkStatus();
}

void LogWanted(const Offer& offer, const ferrite_services& services) {
  constexpr int32_t kInfo = 1;
  if (offer.wanted.empty()) return;
  const std::string message =
      absl::StrCat("Ferrite would also use these, if the application enabled them on its device: ",
                   absl::StrJoin(offer.wanted, ", "));
  services.log(services.self, kInfo, message.c_str());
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
  return sdk::Guard([&] { return DescribeOffer(api, FindOffer(api, index), *info); });
}

ferrite_provider_error* DescribeBorrowed(const Api& api, const void* handles,
                                         ferrite_device_info* info) {
  return sdk::Guard([&] { return DescribeOffer(api, api.describe_borrowed(handles), *info); });
}

ferrite_provider_error* OpenDevice(const Api& api, const ferrite_open_info* info,
                                   ferrite_device** device) {
  return sdk::Guard([&]() -> Status {
    const void* handles = info->application_handles;
    FERRITE_ASSIGN(const Offer offer, handles != nullptr ? api.describe_borrowed(handles)
                                                         : FindOffer(api, info->device_index));
    const BackendOptions options = ReadOptions(*info);
    FERRITE_ASSIGN(std::unique_ptr<Backend> backend, handles != nullptr
                                                         ? api.borrow(handles, options)
                                                         : api.open(info->device_index, options));
    LogWanted(offer, *info->services);
    *device = NewDevice(std::move(backend), *info->services, FingerprintOf(api, offer).c_str());
    return OkStatus();
  });
}

}  // namespace ferrite::gpu
