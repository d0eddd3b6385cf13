#pragma once

#include <atomic>
#include <exception>
#include <new>
#include <string>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

// Carries failures across the ABI.
namespace ferrite::sdk {

// Set by the plugin's entry point. It is global because not every function of the ABI has a handle.
inline std::atomic<const ferrite_host*> connected_host = nullptr;

// Remembers the host, unless this plugin cannot serve it.
inline bool Connect(const ferrite_host* host) {
  if (host == nullptr || host->abi_major != FERRITE_PROVIDER_ABI_MAJOR) return false;
  connected_host = host;
  return true;
}

inline int32_t ErrorCode(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return FERRITE_PROVIDER_INVALID;
    case absl::StatusCode::kUnimplemented:
      return FERRITE_PROVIDER_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return FERRITE_PROVIDER_OUT_OF_MEMORY;
    case absl::StatusCode::kUnavailable:
      return FERRITE_PROVIDER_UNAVAILABLE;
    case absl::StatusCode::kCancelled:
      return FERRITE_PROVIDER_CANCELLED;
    default:
      return FERRITE_PROVIDER_INTERNAL;
  }
}

inline ferrite_provider_error* ToError(const Status& status) {
  if (status.ok()) return nullptr;
  return connected_host.load()->make_error(ErrorCode(status.code()),
                                           std::string(status.message()).c_str());
}

// Runs `body`, which returns a Status, and lets no exception out.
template <typename Body>
ferrite_provider_error* Guard(const Body& body) noexcept {
  try {
    return ToError(body());
  } catch (const std::bad_alloc&) {
    return connected_host.load()->make_error(FERRITE_PROVIDER_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return connected_host.load()->make_error(FERRITE_PROVIDER_INTERNAL, error.what());
  }
}

}  // namespace ferrite::sdk
