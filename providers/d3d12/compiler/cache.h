#pragma once

#include <string>
#include <string_view>

#include "providers/d3d12/compiler/compiler.h"

namespace ferrite::hlsl {

// Keeps bytecode in a folder, one file for each source and compiler. Threads and processes may
// share a folder. A damaged file is replaced, and a folder that cannot be written only costs time.
class ShaderCache {
 public:
  // `folder` is UTF-8. If it is empty, nothing is kept.
  ShaderCache(Compiler& compiler, std::string folder)
      : compiler_(compiler), folder_(std::move(folder)) {}

  StatusOr<std::string> Compile(std::string_view source, bool optimise) const;

 private:
  Compiler& compiler_;
  std::string folder_;
};

// "shaders" in FERRITE_CACHE, or "ferrite/shaders" in the user's cache folder. Empty if there is
// none.
std::string DefaultCacheFolder();

}  // namespace ferrite::hlsl
