#include <windows.h>

#include "core/base/error_windows.h"
#include "core/base/path.h"
#include "core/base/shared_library.h"

namespace ferrite {
namespace {

constexpr DWORD kLongestPath = 32768;

HMODULE PinModuleAt(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     static_cast<LPCWSTR>(address), &module);
  return module;
}

StatusOr<HMODULE> LoadAndPin(const std::filesystem::path& file, DWORD search) {
  // Otherwise a damaged file opens a dialog.
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  const HMODULE module = LoadLibraryExW(file.c_str(), nullptr, search);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (module != nullptr) return PinModuleAt(module);
  return absl::UnavailableError(absl::StrCat(PathToUtf8(file), ": ", WindowsErrorText(error)));
}

}  // namespace

StatusOr<SharedLibrary> SharedLibrary::Open(const std::string& path) {
  std::error_code error;
  std::filesystem::path file = std::filesystem::absolute(PathFromUtf8(path), error);
  if (error) return absl::UnavailableError(absl::StrCat(path, ": ", error.message()));
  constexpr DWORD kSearch = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  FERRITE_ASSIGN(const HMODULE module, LoadAndPin(file.make_preferred(), kSearch));
  return SharedLibrary(module);
}

StatusOr<SharedLibrary> SharedLibrary::OpenSystem(const std::string& name) {
  FERRITE_ASSIGN(const HMODULE module,
                 LoadAndPin(PathFromUtf8(name), LOAD_LIBRARY_SEARCH_SYSTEM32));
  return SharedLibrary(module);
}

StatusOr<std::string> SharedLibrary::PinOwnAndLocate() {
  std::wstring file(kLongestPath, L'\0');
  file.resize(GetModuleFileNameW(PinModuleAt(suffix()), file.data(), kLongestPath));
  if (file.empty()) {
    return Internal("cannot find Ferrite's own folder: ", WindowsErrorText(GetLastError()));
  }
  return PathToUtf8(std::filesystem::path(file).parent_path());
}

const char* SharedLibrary::suffix() { return ".dll"; }

void* SharedLibrary::FindAddress(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

}  // namespace ferrite
