#pragma once

#include <string>

#include "core/base/status.h"

namespace ferrite {

// A .so or a .dll. It stays loaded until the process ends, because threads may outlive its users.
// Neither it nor its dependencies are ever looked for in the working directory.
class SharedLibrary {
 public:
  // `path` is UTF-8, and has a folder in it.
  static StatusOr<SharedLibrary> Open(const std::string& path);
  // One of the system's, by its file name. On Windows it must be in System32.
  static StatusOr<SharedLibrary> OpenSystem(const std::string& name);

  // Pins the library or program that holds this code, and returns its absolute folder.
  static StatusOr<std::string> PinOwnAndLocate();

  // Null if there is no such function.
  template <typename FunctionPointer>
  FunctionPointer Find(const char* name) const {
    return reinterpret_cast<FunctionPointer>(FindAddress(name));
  }

  static const char* suffix();  // With its dot.

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* FindAddress(const char* name) const;

  void* handle_;
};

}  // namespace ferrite
