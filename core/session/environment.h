#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

namespace ferrite {

enum class Severity { kVerbose, kInfo, kWarning, kError };

// May be called from any thread.
using Logger = std::function<void(Severity, const std::string& message)>;

// A provider that was found, with its devices or the reason that it cannot be used.
struct ProviderListing {
  std::string name;
  std::string path;
  StatusOr<std::vector<ferrite_device_info>> devices;
};

// What sessions share: where providers are, and where messages go. Immutable.
class Environment {
 public:
  // `provider_folders` are searched in order, before the library's own. `logger` may be empty.
  static StatusOr<std::shared_ptr<const Environment>> Create(
      const std::vector<std::string>& provider_folders, Logger logger);

  StatusOr<ferrite_provider> LoadProvider(const std::string& name_or_path) const;
  // The CPU provider is listed even when it is missing.
  std::vector<ProviderListing> ListProviders() const;
  void Log(Severity severity, const std::string& message) const;

 private:
  Environment() = default;

  std::vector<std::string> provider_folders_;
  Logger logger_;
};

// The default provider, and the one that takes what others refuse.
inline constexpr char kCpuProvider[] = "cpu";

}  // namespace ferrite
