#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "core/base/status.h"

namespace ferrite::hlsl {

class ShaderCache;

// The bytecode that a session has used, in a form that a plan can carry. Thread-safe.
class ShaderBundle {
 public:
  // `saved` is empty or from Save.
  explicit ShaderBundle(std::string_view saved = {});

  // Asks `cache` only for a shader that is not here yet.
  StatusOr<std::string> Compile(const ShaderCache& cache, std::string_view source, bool optimise);
  // Adds the shaders that `other` has been asked for.
  void AddUsed(const ShaderBundle& other);
  std::string Save() const;

 private:
  struct Shader {
    std::string bytecode;
    bool used = false;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Shader> by_digest_;
};

}  // namespace ferrite::hlsl
