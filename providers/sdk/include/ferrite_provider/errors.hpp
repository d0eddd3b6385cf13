// Carries failures across the ABI, which no exception may cross.
#pragma once

#include <ferrite_provider.h>

#include <atomic>
#include <new>
#include <stdexcept>
#include <string>

namespace ferrite::provider {

// Throw one inside Guard. `code` is FERRITE_PROVIDER_UNSUPPORTED or one of its like.
struct Error : std::runtime_error {
  Error(int32_t error_code, const std::string& message)
      : std::runtime_error(message), code(error_code) {}

  int32_t code;
};

namespace detail {

// It is global because not every function of the ABI has a handle.
inline std::atomic<const ferrite_host*> host = nullptr;

}  // namespace detail

// The whole of ferrite_provider_entry: gives `table`, or null to a host that it cannot serve.
inline const ferrite_provider* Connect(const ferrite_host* host, const ferrite_provider& table) {
  if (host->abi_major != FERRITE_PROVIDER_ABI_MAJOR) return nullptr;
  detail::host = host;
  return &table;
}

// Runs `body`, and turns whatever it throws into the host's error.
template <typename Body>
ferrite_provider_error* Guard(const Body& body) noexcept {
  const auto make_error = detail::host.load()->make_error;
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return make_error(error.code, error.what());
  } catch (const std::bad_alloc&) {
    return make_error(FERRITE_PROVIDER_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return make_error(FERRITE_PROVIDER_INTERNAL, error.what());
  } catch (...) {
    return make_error(FERRITE_PROVIDER_INTERNAL, "an exception of an unknown type");
  }
}

}  // namespace ferrite::provider
