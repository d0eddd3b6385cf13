#include "providers/d3d12/compiler/bundle.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "core/base/checksum.h"
#include "providers/d3d12/compiler/cache.h"

// Saved, a bundle has a line for each shader: its digest, a space, and its bytecode in base 64.
namespace ferrite::hlsl {

ShaderBundle::ShaderBundle(std::string_view saved) {
  for (const std::string_view line : absl::StrSplit(saved, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string_view> parts = absl::StrSplit(line, ' ');
    Shader shader;
    if (absl::Base64Unescape(parts.second, &shader.bytecode)) by_digest_[parts.first] = shader;
  }
}

StatusOr<std::string> ShaderBundle::Compile(const ShaderCache& cache, std::string_view source,
                                            bool optimise) {
  const std::string digest =
      ferrite::Digest(std::as_bytes(std::span(source))) + (optimise ? "o" : "");
  if (const std::lock_guard lock(mutex_); by_digest_.contains(digest)) {
    Shader& known = by_digest_[digest];
    known.used = true;
    return known.bytecode;
  }
  FERRITE_ASSIGN(std::string bytecode, cache.Compile(source, optimise));
  const std::lock_guard lock(mutex_);
  by_digest_[digest] = {bytecode, true};
  return bytecode;
}

void ShaderBundle::AddUsed(const ShaderBundle& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  for (const auto& entry : other.by_digest_) {
    if (entry.second.used) by_digest_.insert(entry);
  }
}

std::string ShaderBundle::Save() const {
  const std::lock_guard lock(mutex_);
  std::string saved;
  for (const auto& [digest, shader] : by_digest_) {
    absl::StrAppend(&saved, digest, " ", absl::Base64Escape(shader.bytecode), "\n");
  }
  return saved;
}

}  // namespace ferrite::hlsl
