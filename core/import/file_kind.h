#pragma once

#include <cstddef>
#include <span>
#include <string_view>

// Recognises files that users commonly take for a model.
namespace ferrite::importer {

inline bool StartsWith(std::span<const std::byte> bytes, std::string_view prefix) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .starts_with(prefix);
}

inline bool IsLfsPointer(std::span<const std::byte> bytes) {
  return StartsWith(bytes, "version https://git-lfs");
}

inline bool IsZipArchive(std::span<const std::byte> bytes) {
  return StartsWith(bytes, "PK\x03\x04");
}

inline bool IsWebPage(std::span<const std::byte> bytes) {
  return StartsWith(bytes, "<!") || StartsWith(bytes, "<html");
}

}  // namespace ferrite::importer
