#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/abi/ferrite_provider.h"
#include "providers/gpu/backend.h"

// The side of the provider ABI that is the same for every graphics API.
namespace ferrite::gpu {

// What a session asks of the backend.
struct BackendOptions {
  enum class Matrices : uint8_t { kWhereNative, kWhereOffered, kNever };

  // Use only what every device has: `mask_features=all`.
  bool minimal = false;
  Matrices matrices = Matrices::kWhereNative;
  // Chooses kernels as for this class, whatever the device is.
  std::optional<DeviceClass> device_class;
  // These two are for a backend that compiles shaders from text.
  bool optimise_shaders = true;
  std::optional<std::string> shader_cache;  // A folder, or empty for none. By default the user's.
  std::string_view blob;  // From an earlier Backend::SaveBlob. Valid only while opening.
};

BackendOptions ReadOptions(const ferrite_open_info& info);

// Whether the environment variable is 1.
bool IsSwitchedOn(const char* variable);

// Fills in all but the name and the fingerprint.
void Describe(const Capabilities& device, ferrite_device_info& info);

// FERRITE_GPU_CHECK=1 turns the command checker on. `fingerprint` is that of the device's info.
ferrite_device* NewDevice(std::unique_ptr<Backend> backend, const ferrite_services& services,
                          const char* fingerprint);

// Adds every function to a table that has only a name, and those that count, describe and open
// devices.
ferrite_provider CompleteTable(ferrite_provider table);

}  // namespace ferrite::gpu
