#include "core/session/environment.h"

#include <algorithm>
#include <utility>

#include "core/base/path.h"
#include "core/plugin/description.h"
#include "core/plugin/loader.h"

namespace ferrite {

StatusOr<std::shared_ptr<const Environment>> Environment::Create(
    const std::vector<std::string>& provider_folders, Logger logger) {
  std::shared_ptr<Environment> environment(new Environment());
  for (const std::string& folder : provider_folders) {
    std::error_code error;
    const std::filesystem::path absolute = ResolveLinks(PathFromUtf8(folder), error);
    if (error) return NotFound("provider folder '", folder, "': ", error.message());
    environment->provider_folders_.push_back(PathToUtf8(absolute));
  }
  FERRITE_ASSIGN(std::string own_folder, plugin::LibraryFolder());
  environment->provider_folders_.push_back(std::move(own_folder));
  environment->logger_ = std::move(logger);
  return environment;
}

StatusOr<ferrite_provider> Environment::LoadProvider(const std::string& name_or_path) const {
  return plugin::LoadProvider(name_or_path, provider_folders_);
}

std::vector<ProviderListing> Environment::ListProviders() const {
  std::vector<plugin::ProviderFile> files = plugin::FindProviders(provider_folders_);
  if (std::ranges::count(files, kCpuProvider, &plugin::ProviderFile::name) == 0) {
    files.insert(files.begin(), {kCpuProvider, ""});
  }
  std::vector<ProviderListing> listings;
  for (const plugin::ProviderFile& file : files) {
    const StatusOr<ferrite_provider> table = LoadProvider(file.name);
    listings.push_back(
        {file.name, file.path, table.ok() ? plugin::DescribeDevices(*table) : table.status()});
  }
  return listings;
}

void Environment::Log(Severity severity, const std::string& message) const {
  if (logger_) logger_(severity, message);
}

}  // namespace ferrite
