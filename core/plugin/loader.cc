#include "core/plugin/loader.h"

#include <map>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "core/base/path.h"
#include "core/base/shared_library.h"
#include "core/plugin/host.h"

namespace ferrite::plugin {
namespace {

constexpr std::string_view kPrefix = "ferrite_provider_";

StatusOr<ferrite_provider> LoadFile(const std::string& path) {
  FERRITE_ASSIGN(const SharedLibrary library, SharedLibrary::Open(path));
  const auto entry = library.Find<ferrite_provider_entry_function>("ferrite_provider_entry");
  if (entry == nullptr) return Invalid("it does not export ferrite_provider_entry");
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
  if (name.ends_with(SharedLibrary::suffix())) {
    return NotFound("no provider is named '", name, "'; to load that file, write './", name, "'");
  }
  return NotFound("the provider '", name, "' is missing: there is no plugin ", kPrefix, name,
                  SharedLibrary::suffix(), " in ", absl::StrJoin(folders, " or "),
                  others.empty() ? "" : "; the providers there are: ", absl::StrJoin(others, ", "));
}

}  // namespace

StatusOr<std::string> LibraryFolder() { return SharedLibrary::PinOwnAndLocate(); }

std::vector<ProviderFile> FindProviders(std::span<const std::string> folders) {
  std::map<std::string, std::string> paths;
  for (const std::string& folder : folders) {
    for (const std::string& file : NamesIn(PathFromUtf8(folder))) {
      std::string_view name = file;
      if (absl::ConsumePrefix(&name, kPrefix) &&
          absl::ConsumeSuffix(&name, SharedLibrary::suffix())) {
        paths.emplace(name, PathToUtf8(PathFromUtf8(folder) / PathFromUtf8(file)));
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
  if (!PathFromUtf8(name_or_path).has_parent_path()) {
    FERRITE_ASSIGN(path, FindByName(name_or_path, folders));
  }
  StatusOr<ferrite_provider> table = LoadFile(path);
  FERRITE_TRY(Within(absl::StrCat("cannot load the provider '", path, "'"), table.status()));
  return table;
}

}  // namespace ferrite::plugin
