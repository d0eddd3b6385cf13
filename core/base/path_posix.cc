#include "core/base/path.h"

namespace ferrite {

std::filesystem::path ResolveLinks(const std::filesystem::path& path, std::error_code& error) {
  return std::filesystem::canonical(path, error);
}

}  // namespace ferrite
