#include <dlfcn.h>
#include <link.h>

#include <climits>

#include "core/base/path.h"
#include "core/base/shared_library.h"

namespace ferrite {

StatusOr<SharedLibrary> SharedLibrary::Open(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return absl::UnavailableError(dlerror());
  return SharedLibrary(handle);
}

StatusOr<SharedLibrary> SharedLibrary::OpenSystem(const std::string& name) { return Open(name); }

// The linker has done the pinning, with -z nodelete.
StatusOr<std::string> SharedLibrary::PinOwnAndLocate() {
  Dl_info symbol;
  link_map* self = nullptr;
  dladdr1(suffix(), &symbol, reinterpret_cast<void**>(&self), RTLD_DL_LINKMAP);
  if (self != nullptr && self->l_name[0] != '\0') {
    // Unlike the library's name, its origin does not depend on the working directory.
    char origin[PATH_MAX];
    if (dlinfo(self, RTLD_DI_ORIGIN, origin) != 0) return Internal(dlerror());
    return std::filesystem::path(origin).lexically_normal().string();
  }
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return Internal("cannot find the program's own folder: ", error.message());
  return program.parent_path().string();
}

const char* SharedLibrary::suffix() { return ".so"; }

void* SharedLibrary::FindAddress(const char* name) const { return dlsym(handle_, name); }

}  // namespace ferrite
