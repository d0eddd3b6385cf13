#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

// Paths are UTF-8 strings everywhere. Windows would read a plain string in its code page.
namespace ferrite {

inline std::filesystem::path PathFromUtf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string PathToUtf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// Like std::filesystem::canonical, which with MinGW follows no links.
std::filesystem::path ResolveLinks(const std::filesystem::path& path, std::error_code& error);

// The names in a folder, with . and .., or none if it cannot be read. libstdc++'s
// directory_iterator would end the process when it runs out of memory.
std::vector<std::string> NamesIn(const std::filesystem::path& folder);

}  // namespace ferrite
