#include "providers/d3d12/compiler/cache.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "absl/strings/strip.h"
#include "core/base/checksum.h"
#include "core/base/path.h"
#include "core/base/write_whole.h"

namespace ferrite::hlsl {
namespace {

namespace fs = std::filesystem;

// A file is its whole key, which is HLSL, then a zero, the digest of the bytecode, and the
// bytecode.
constexpr int kVersion = 2;
constexpr size_t kDigestSize = 32;

std::string Digest(std::string_view bytes) {
  return ferrite::Digest(std::as_bytes(std::span(bytes)));
}

std::optional<std::string> Read(const fs::path& path, std::string_view key) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  std::string_view rest = content.view();
  if (!absl::ConsumePrefix(&rest, key) || rest.size() <= kDigestSize) return std::nullopt;
  const std::string_view bytecode = rest.substr(kDigestSize);
  if (!rest.starts_with(Digest(bytecode))) return std::nullopt;
  return std::string(bytecode);
}

std::optional<fs::path> FolderIn(const char* variable) {
#ifdef _WIN32
  const wchar_t* value = _wgetenv(PathFromUtf8(variable).c_str());
#else
  const char* value = std::getenv(variable);
#endif
  if (value == nullptr || *value == 0) return std::nullopt;
  return value;
}

}  // namespace

StatusOr<std::string> ShaderCache::Compile(std::string_view source, bool optimise) const {
  if (folder_.empty()) return compiler_.Compile(source, optimise);
  std::string key = absl::StrCat("// version ", kVersion, ", compiler ", compiler_.Identity(),
                                 optimise ? ", optimised\n" : "\n", source);
  key.push_back('\0');
  const fs::path path = PathFromUtf8(folder_) / (Digest(key) + ".shader");
  if (std::optional<std::string> kept = Read(path, key)) return *std::move(kept);
  FERRITE_ASSIGN(std::string bytecode, compiler_.Compile(source, optimise));
  WriteWhole(path, [&](std::ostream& file) {
    file << key << Digest(bytecode) << bytecode;
  }).IgnoreError();
  return bytecode;
}

std::string DefaultCacheFolder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"FERRITE_CACHE", "shaders"},
                                                             {"LOCALAPPDATA", "ferrite/shaders"},
                                                             {"XDG_CACHE_HOME", "ferrite/shaders"},
                                                             {"HOME", ".cache/ferrite/shaders"}};
  for (const auto& [variable, inside] : kPlaces) {
    if (const std::optional<fs::path> folder = FolderIn(variable)) {
      return PathToUtf8(*folder / inside);
    }
  }
  return "";
}

}  // namespace ferrite::hlsl
