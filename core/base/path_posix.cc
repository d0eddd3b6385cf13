#include <dirent.h>

#include <memory>

#include "core/base/path.h"

namespace ferrite {

std::filesystem::path ResolveLinks(const std::filesystem::path& path, std::error_code& error) {
  return std::filesystem::canonical(path, error);
}

std::vector<std::string> NamesIn(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr)
    names.emplace_back(entry->d_name);
  return names;
}

}  // namespace ferrite
