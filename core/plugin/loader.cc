#include "core/plugin/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "ferrite_provider_";
constexpr std::string_view kSuffix = ".so";

StatusOr<ferrite_provider> LoadFile(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::UnavailableError(dlerror());
  const auto entry =
      reinterpret_cast<ferrite_provider_entry_function>(dlsym(library, "ferrite_provider_entry"));
  if (entry == nullptr) {
    dlclose(library);
    return Invalid("it does not export ferrite_provider_entry");
  }
  const ferrite_provider* table = entry(&Host());
  if (table == nullptr) return Unsupported("it refused this version of Ferrite");
  return AdoptTable(*table);
}

StatusOr<std::string> FindByName(const std::string& name, std::span<const std::string> folders) {
  std::vector<std::string> others;
  for (const ProviderFile& file : FindProviders(folders)) {
    if (file.name == name) return file.path;
    others.push_back(file.name);
  }
  if (name.ends_with(kSuffix)) {
    return NotFound("no provider is named '", name, "'; to load that file, write './", name, "'");
  }
  return NotFound("the provider '", name, "' is missing: there is no plugin ", kPrefix, name,
                  kSuffix, " in ", absl::StrJoin(folders, " or "),
                  others.empty() ? "" : "; the providers there are: ", absl::StrJoin(others, ", "));
}

}  // namespace

StatusOr<std::string> LibraryFolder() {
  Dl_info symbol;
  link_map* self = nullptr;
  dladdr1(&Host(), &symbol, reinterpret_cast<void**>(&self), RTLD_DL_LINKMAP);
  if (self != nullptr && self->l_name[0] != '\0') {
    // Unlike the library's name, its origin does not depend on the working directory.
    char origin[PATH_MAX];
    if (dlinfo(self, RTLD_DI_ORIGIN, origin) != 0) return Internal(dlerror());
    return fs::path(origin).lexically_normal().string();
  }
  std::error_code error;
  const fs::path program = fs::read_symlink("/proc/self/exe", error);
  if (error) return Internal("cannot find the program's own folder: ", error.message());
  return program.parent_path().string();
}

std::vector<ProviderFile> FindProviders(std::span<const std::string> folders) {
  std::map<std::string, std::string> paths;
  for (const std::string& folder : folders) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      const std::string file = entry->path().filename().string();
      std::string_view name = file;
      if (absl::ConsumePrefix(&name, kPrefix) && absl::ConsumeSuffix(&name, kSuffix)) {
        paths.emplace(name, entry->path().string());
      }
    }
  }
  std::vector<ProviderFile> files;
  for (const auto& [name, path] : paths) files.push_back({name, path});
  return files;
}

StatusOr<ferrite_provider> LoadProvider(const std::string& name_or_path,
                                        std::span<const std::string> folders) {
  std::string path = name_or_path;
  if (!absl::StrContains(name_or_path, '/')) {
    FERRITE_ASSIGN(path, FindByName(name_or_path, folders));
  }
  StatusOr<ferrite_provider> table = LoadFile(path);
  FERRITE_TRY(Within(absl::StrCat("cannot load the provider '", path, "'"), table.status()));
  return table;
}

}  // namespace ferrite::plugin
