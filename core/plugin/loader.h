#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/abi/ferrite_provider.h"
#include "core/base/status.h"

// Finds and loads provider libraries. One that has been loaded stays until the process ends.
namespace ferrite::plugin {

struct ProviderFile {
  std::string name;
  std::string path;
};

// The absolute path of the folder that holds Ferrite's own library, or the program that links it.
StatusOr<std::string> LibraryFolder();

// Every provider in `folders`, by name. Of two with one name, that in the earlier folder counts.
std::vector<ProviderFile> FindProviders(std::span<const std::string> folders);

// A path has a slash in it. A name is looked for in `folders` and nowhere else. The result has
// been through AdoptTable.
StatusOr<ferrite_provider> LoadProvider(const std::string& name_or_path,
                                        std::span<const std::string> folders);

}  // namespace ferrite::plugin
